// Tiled FFT convolution, by overlap and save. The filters are real, so two tiles travel as the real
// and the imaginary part of one. A dilated filter is spread out with zeros, and a stride picks from
// the outputs.
#include <cmath>
#include <cstring>
#include <numbers>
#include <optional>

#include "algorithms/algorithm.h"
#include "algorithms/guard.h"

namespace convolt {
namespace {

template <class T>
void write_roots(T* roots, Index count) {
  for (Index k = 0; k < count; ++k) {
    const double angle = -2 * std::numbers::pi * double(k) / double(count);
    roots[2 * k] = T(std::cos(angle));
    roots[2 * k + 1] = T(std::sin(angle));
  }
}

class Fourier final : public Algorithm {
 public:
  Fourier(const Problem& problem, const Kernels& kernels, const FourierTiling& tiling,
          double cycles, bool guarded)
      : Algorithm(problem, kernels, cycles),
        tiling_(tiling),
        plane_(tiling.rows * tiling.columns),
        spectrum_bytes_(2 * plane_ * element_bytes_),
        tiles_(problem.images * tiling.tiles_down * tiling.tiles_across) {
    row_roots_ = packed_.add(2 * tiling.rows * element_bytes_);
    column_roots_ = packed_.add(2 * tiling.columns * element_bytes_);
    biases_ = packed_.add(problem.filters * element_bytes_);
    filters_ = packed_.add(problem.filters * problem.group_channels() * spectrum_bytes_);
    const Index line_bytes =
        2 * std::max(tiling.rows, tiling.columns) * kernels.lanes * element_bytes_;
    tile_ = workspace_.add(spectrum_bytes_);
    scratch_ = workspace_.add(spectrum_bytes_ + line_bytes);
    spectra_ = workspace_.add(problem.group_channels() * spectrum_bytes_);
    if (guarded) {
      guard_.emplace(*this, packed_, Guard::Noise{kNoise, problem.group_channels()}, 1);
      reach_ = workspace_.add(spectrum_bytes_);
    }
  }

  Memory pack(const Parameters& parameters, Team& team) const override {
    Memory packed(packed_bytes());
    for (const auto& [offset, count] :
         {std::pair(row_roots_, tiling_.rows), std::pair(column_roots_, tiling_.columns)}) {
      void* roots = packed.data() + offset;
      if (accumulator_ == DType::float64) {
        write_roots(static_cast<double*>(roots), count);
      } else {
        write_roots(static_cast<float*>(roots), count);
      }
    }
    pack_bias(parameters, 0, problem_.filters, array(packed.data(), biases_), problem_.filters);
    if (guard_) guard_->classify(parameters, packed, team);

    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    const Index channels = problem_.group_channels();
    const TaskSet spectra =
        task_set(problem_.filters * channels, double(packed_bytes()) / 2, spectra_);
    team.run(spectra, [&](Index task, Workspace& workspace) {
      const View taps = tile(workspace.data() + tile_);
      // Every filter fills the same elements of the tile, so the others are cleared only once.
      bool& is_cleared = workspace.state<bool>(false);
      if (!is_cleared) std::memset(taps.data, 0, spectrum_bytes_);
      is_cleared = true;
      move_weights(Direction::packing, parameters.weight,
                   {{task / channels, task % channels}, {1, 1, rows.taps, columns.taps}},
                   taps.every(rows.dilation, columns.dilation));
      kernels_.to_spectrum(job(packed, workspace.data()), taps.data,
                           packed.data() + filters_ + task * spectrum_bytes_);
    });
    return packed;
  }

  // A task is one filter on one pair of tiles.
  Index task_count() const override { return problem_.filters * pairs_; }

  void run_task(const Operands& operands, Index number, Workspace& workspace) const override {
    const Task task = locate(number);
    if (awaits_repair(task.pair, operands.repairs)) return;
    Pair& held = workspace.state<Pair>();
    if (held.group != task.group || held.index != task.pair) {
      held = {task.group, task.pair};
      transform_input(operands.sources, held, workspace.data());
    }
    correlate(operands, task.filter, held, workspace.data());
  }

  Region output_region(Index number, Index) const override {
    const Task task = locate(number);
    Region region(4);
    for_each_piece(task.pair, [&](OutputBlock block, const Axes&) {
      block.first.channel = task.filter;
      enclose(region, block.bounds());
    });
    return region;
  }

  std::string packing_key() const override { return describe() + (guard_ ? ", guarded" : ""); }

  std::string describe() const override {
    return "tiles of " + std::to_string(tiling_.rows) + " x " + std::to_string(tiling_.columns);
  }

 private:
  // Twice the most that was measured, which was for a filter of one tap on inputs of random signs.
  static constexpr double kNoise = 32;

  struct Task {
    Index group, pair, filter;
  };

  // The filters of a group are neighbours, since they share the spectra of a pair.
  Task locate(Index number) const {
    const Index group_filters = problem_.group_filters();
    const Index group = number / group_filters / pairs_;
    return {group, number / group_filters % pairs_, group * group_filters + number % group_filters};
  }

  // The two tiles whose spectra a thread holds.
  struct Pair {
    Index group = -1, index = -1;
    TileInputs inputs{};
    bool may_be_quiet = false, knows_reach = false;
  };

  FourierJob job(const Memory& packed, std::byte* workspace) const {
    return {tiling_.rows,
            tiling_.columns,
            packed.data() + row_roots_,
            packed.data() + column_roots_,
            workspace + scratch_,
            kept_rows_,
            kept_columns_};
  }

  View tile(std::byte* planes) const { return array(planes, 0, {0, plane_, tiling_.columns, 1}); }

  // Calls body(outputs, position in the tile) for each piece of the image that a pair of tiles
  // holds: the real and the imaginary plane, or each of their rows if a signal is folded.
  template <class Body>
  void for_each_piece(Index pair, const Body& body) const {
    const Index pieces = tiling_.folds ? tiling_.rows : 1;
    for (Index index = 2 * pair; index < std::min(2 * pair + 2, tiles_); ++index) {
      const Index band = index / tiling_.tiles_across;
      Axes first{band / tiling_.tiles_down, 0, band % tiling_.tiles_down * tiling_.output_rows,
                 index % tiling_.tiles_across * pieces * tiling_.output_columns};
      for (Index piece = 0; piece < pieces && first.column < output_columns_; ++piece) {
        const Axes shape{1, 1, std::min(tiling_.output_rows, output_rows_ - first.row),
                         std::min(tiling_.output_columns, output_columns_ - first.column)};
        body(OutputBlock{first, shape}, Axes{0, index % 2, piece});
        first.column += tiling_.output_columns;
      }
    }
  }

  bool awaits_repair(Index pair, const RepairMask& repairs) const {
    if (!repairs.any()) return false;
    bool covered = true;
    for_each_piece(
        pair, [&](const OutputBlock& block, const Axes&) { covered &= repairs.covers(block); });
    return covered;
  }

  // Calls body(channel) with each of the group's channels in `planes`.
  template <class Body>
  void for_each_channel(const View& input, const Pair& pair, const View& planes,
                        const Body& body) const {
    const Index channels = problem_.group_channels();
    const Axes shape{1, 1, tiling_.folds ? 1 : tiling_.rows, tiling_.columns};
    const bool has_gaps = tiling_.folds || 2 * pair.index + 1 == tiles_;
    if (has_gaps) std::memset(planes.data, 0, spectrum_bytes_);
    for (Index channel = 0; channel < channels; ++channel) {
      for_each_piece(pair.index, [&](const OutputBlock& block, const Axes& in_tile) {
        load_window(input.at({block.first.image, pair.group * channels + channel}),
                    {problem_.rows.origin(block.first.row), 1},
                    {problem_.columns.origin(block.first.column), 1}, planes.at(in_tile), shape,
                    has_gaps || channel > 0);
      });
      body(channel);
    }
  }

  void transform_input(const Sources& sources, Pair& pair, std::byte* workspace) const {
    const View planes = tile(workspace + tile_);
    TileInputs& inputs = pair.inputs;
    inputs.whole = guard_ && guard_->bank(sources.packed).whole;
    for_each_channel(sources.input, pair, planes, [&](Index channel) {
      inputs.whole =
          inputs.whole && kernels_.all_integers(planes, {1, 2, tiling_.rows, tiling_.columns});
      const double largest = kernels_.to_spectrum(job(sources.packed, workspace), planes.data,
                                                  workspace + spectra_ + channel * spectrum_bytes_);
      inputs.largest = std::max(inputs.largest, largest);
    });
    if (!guard_) return;
    inputs.mixed = guard_->bank(sources.packed).one_signed;
    for_each_piece(pair.index, [&](const OutputBlock& block, const Axes&) {
      pair.may_be_quiet =
          pair.may_be_quiet || guard_->may_be_quiet(sources.input, block, pair.group, inputs);
      inputs.mixed = inputs.mixed && guard_->is_mixed(sources.input, block, pair.group);
    });
  }

  // Finds the largest magnitude among the inputs of each output, at that output's position.
  void measure_reach(const View& input, const Pair& pair, std::byte* workspace) const {
    const Index size = 2 * plane_;
    const Rows reach{workspace + reach_, 0, false}, values{workspace + scratch_, 0, false};
    for_each_channel(input, pair, tile(workspace + scratch_), [&](Index channel) {
      kernels_.map({Function::absolute, values, values, channel ? values : reach, 1, size});
      if (channel) kernels_.map({Function::maximum, reach, values, reach, 1, size});
    });
    // Each pass doubles the taps that an element stands for.
    const auto widen = [&](const Dimension& dimension, Index step) {
      for (Index covered = 1, more; covered < dimension.taps; covered += more) {
        more = std::min(covered, dimension.taps - covered);
        const Index distance = more * dimension.dilation * step;
        const Rows ahead{workspace + reach_ + distance * element_bytes_, 0, false};
        kernels_.map({Function::maximum, reach, ahead, reach, 1, size - distance});
      }
    };
    widen(problem_.rows, tiling_.columns);
    widen(problem_.columns, 1);
  }

  void correlate(const Operands& operands, Index filter, Pair& pair, std::byte* workspace) const {
    const Sources& sources = operands.sources;
    const Index channels = problem_.group_channels();
    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    const std::byte* bias = sources.packed.data() + biases_ + filter * element_bytes_;
    const Correlation found = kernels_.correlate_spectra(
        job(sources.packed, workspace), workspace + spectra_,
        sources.packed.data() + filters_ + filter * channels * spectrum_bytes_, channels, bias,
        workspace + tile_);
    const bool needs_reach =
        found.finite && pair.may_be_quiet && !guard_->is_exact(sources.packed, filter, pair.inputs);
    if (needs_reach && !std::exchange(pair.knows_reach, true)) {
      measure_reach(sources.input, pair, workspace);
    }
    const bool corrects =
        needs_reach || (guard_ && !guard_->needs_no_correction(sources.packed, filter, pair.inputs,
                                                               found.smallest, bias));

    for_each_piece(pair.index, [&](OutputBlock block, const Axes& in_tile) {
      block.first.channel = filter;
      const View sums = tile(workspace + tile_).at(in_tile).every(rows.stride, 1);
      const Index length = (block.shape.column - 1) * columns.stride + 1;
      const auto correct = [&] {
        return guard_->correct(
            sources, block, &pair.inputs,
            {.sums = sums.data,
             .rows = block.shape.row,
             .row_step = sums.strides.row,
             .runs = 1,
             .run_step = 0,
             .length = length,
             .is_one_filter = true,
             .biases = bias,
             .limits = nullptr,
             .reach = needs_reach ? tile(workspace + reach_).at(in_tile).data : nullptr,
             .quiet = pair.inputs.quiet()},
            workspace);
      };
      if (!found.finite || (corrects && !correct())) return operands.repairs.mark(block);
      // The sums are adjacent only before the stride picks from them, so the epilogue comes first.
      const Output& output = operands.output;
      kernels_.apply_epilogue(sums, {1, 1, block.shape.row, length}, output.epilogue);
      kernels_.copy(sums.every(1, columns.stride), output.view.at(block.first), block.shape);
    });
  }

  // Of a tile, as far as it holds outputs.
  static Index kept(const Dimension& dimension, Index outputs) {
    return (std::min(outputs, dimension.outputs()) - 1) * dimension.stride + 1;
  }

  const FourierTiling tiling_;
  const Index plane_, spectrum_bytes_, tiles_;
  const Index pairs_ = divide_up(tiles_, 2);
  const Index output_rows_ = problem_.rows.outputs(), output_columns_ = problem_.columns.outputs();
  const Index kept_rows_ = tiling_.folds ? tiling_.rows : kept(problem_.rows, tiling_.output_rows);
  const Index kept_columns_ = kept(problem_.columns, tiling_.output_columns);
  std::optional<Guard> guard_;
  // Byte offsets into the packed weights, and into a workspace.
  Index row_roots_, column_roots_, biases_, filters_;
  Index tile_, scratch_, spectra_, reach_ = 0;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const FourierTiling& tiling, double cycles, bool guarded) {
  return std::make_unique<Fourier>(problem, kernels, tiling, cycles, guarded);
}

}  // namespace convolt
