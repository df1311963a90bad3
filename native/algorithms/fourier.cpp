// Tiled FFT convolution, by overlap and save. The filters are real, so two tiles travel as the real
// and the imaginary part of one. A dilated filter is spread out with zeros, and a stride picks from
// the outputs.
#include <cmath>
#include <cstring>
#include <numbers>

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
  Fourier(const Problem& problem, const Kernels& kernels, const FourierSchedule& schedule,
          double cycles, bool guarded)
      : Algorithm(problem, kernels, cycles),
        schedule_(schedule),
        plane_(schedule.rows * schedule.columns),
        spectrum_bytes_(2 * plane_ * element_),
        tiles_(problem.images * schedule.tiles_down * schedule.tiles_across) {
    row_roots_ = packed_.add(2 * schedule.rows * element_);
    column_roots_ = packed_.add(2 * schedule.columns * element_);
    biases_ = packed_.add(problem.filters * element_);
    filters_ = packed_.add(problem.filters * problem.group_channels() * spectrum_bytes_);
    const Index line_bytes =
        2 * std::max(schedule.rows, schedule.columns) * kernels.lanes * element_;
    tile_ = workspace_.add(spectrum_bytes_);
    scratch_ = workspace_.add(spectrum_bytes_ + line_bytes);
    spectra_ = workspace_.add(problem.group_channels() * spectrum_bytes_);
    if (guarded) {
      guard_.emplace(*this, packed_, Guard::Noise{kNoise, problem.group_channels()}, 1);
      reach_ = workspace_.add(spectrum_bytes_);
    }
  }

  Memory pack(const Parameters& parameters) const override {
    Memory packed(packed_bytes());
    for (const auto& [offset, count] :
         {std::pair(row_roots_, schedule_.rows), std::pair(column_roots_, schedule_.columns)}) {
      void* roots = packed.data() + offset;
      type_ == Type::float64 ? write_roots(static_cast<double*>(roots), count)
                             : write_roots(static_cast<float*>(roots), count);
    }
    pack_bias(parameters, 0, problem_.filters, array(packed.data(), biases_), problem_.filters);
    if (guard_) guard_->classify(parameters, packed);

    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    with_workspaces(problem_.filters * problem_.group_channels(), double(packed_bytes()) / 2,
                    spectra_, [&](Tasks& tasks, std::byte* workspace) {
                      const View taps = tile(workspace + tile_);
                      std::memset(taps.data, 0, spectrum_bytes_);
                      for (Index task; tasks.next(task);) {
                        const Index channels = problem_.group_channels();
                        move_weights(
                            Direction::packing, parameters.weight,
                            {{task / channels, task % channels}, {1, 1, rows.taps, columns.taps}},
                            taps.every(rows.dilation, columns.dilation));
                        kernels_.to_spectrum(job(packed, workspace), taps.data,
                                             packed.data() + filters_ + task * spectrum_bytes_);
                      }
                    });
    return packed;
  }

  void run(const Parameters& parameters, const Memory& packed, const View& input,
           const Output& output, Suspects& suspects) const override {
    const Index pairs = divide_up(tiles_, 2), group_filters = problem_.group_filters();
    const Guard::Sources sources{parameters, packed, input};
    with_workspaces(problem_.filters * pairs, cycles_, workspace_bytes(),
                    [&](Tasks& tasks, std::byte* workspace) {
                      Pair pair;
                      for (Index task; tasks.next(task);) {
                        const Index group = task / group_filters / pairs;
                        const Index index = task / group_filters % pairs;
                        if (is_given_up(index, suspects)) continue;
                        if (pair.group != group || pair.index != index) {
                          pair = {group, index};
                          transform_input(sources, pair, workspace);
                        }
                        correlate(sources, output, group * group_filters + task % group_filters,
                                  pair, workspace, suspects);
                      }
                    });
  }

  std::string packing() const override { return describe() + (guard_ ? ", guarded" : ""); }

  std::string describe() const override {
    return "tiles of " + std::to_string(schedule_.rows) + " x " + std::to_string(schedule_.columns);
  }

 private:
  // Twice the most that was measured, which was for a filter of one tap on inputs of random signs.
  static constexpr double kNoise = 32;

  // The two tiles whose spectra a thread holds.
  struct Pair {
    Index group = -1, index = -1;
    TileInputs inputs{};
    bool may_be_quiet = false, knows_reach = false;
  };

  FourierJob job(const Memory& packed, std::byte* workspace) const {
    return {schedule_.rows,
            schedule_.columns,
            packed.data() + row_roots_,
            packed.data() + column_roots_,
            workspace + scratch_,
            kept_rows_,
            kept_columns_};
  }

  View tile(std::byte* planes) const { return array(planes, 0, {0, plane_, schedule_.columns, 1}); }

  // Calls body(outputs, place in the tile) for each piece of the image that a pair of tiles holds:
  // the real and the imaginary plane, or each of their rows if a signal is folded.
  template <class Body>
  void for_each_piece(Index pair, const Body& body) const {
    const Index pieces = schedule_.folds ? schedule_.rows : 1;
    for (Index index = 2 * pair; index < std::min(2 * pair + 2, tiles_); ++index) {
      const Index band = index / schedule_.tiles_across;
      Axes first{band / schedule_.tiles_down, 0,
                 band % schedule_.tiles_down * schedule_.output_rows,
                 index % schedule_.tiles_across * pieces * schedule_.output_columns};
      for (Index piece = 0; piece < pieces && first.column < output_columns_; ++piece) {
        const Axes shape{1, 1, std::min(schedule_.output_rows, output_rows_ - first.row),
                         std::min(schedule_.output_columns, output_columns_ - first.column)};
        body(OutputBlock{first, shape}, Axes{0, index % 2, piece});
        first.column += schedule_.output_columns;
      }
    }
  }

  bool is_given_up(Index pair, const Suspects& suspects) const {
    if (!suspects.any()) return false;
    bool covered = true;
    for_each_piece(
        pair, [&](const OutputBlock& block, const Axes&) { covered &= suspects.covers(block); });
    return covered;
  }

  // Calls body(channel) with each of the group's channels in `planes`.
  template <class Body>
  void for_each_channel(const View& input, const Pair& pair, const View& planes,
                        const Body& body) const {
    const Index channels = problem_.group_channels();
    const Axes shape{1, 1, schedule_.folds ? 1 : schedule_.rows, schedule_.columns};
    const bool has_gaps = schedule_.folds || 2 * pair.index + 1 == tiles_;
    if (has_gaps) std::memset(planes.data, 0, spectrum_bytes_);
    for (Index channel = 0; channel < channels; ++channel) {
      for_each_piece(pair.index, [&](const OutputBlock& block, const Axes& place) {
        load_window(input.at({block.first.image, pair.group * channels + channel}),
                    {problem_.rows.origin(block.first.row), 1},
                    {problem_.columns.origin(block.first.column), 1}, planes.at(place), shape,
                    has_gaps || channel > 0);
      });
      body(channel);
    }
  }

  void transform_input(const Guard::Sources& sources, Pair& pair, std::byte* workspace) const {
    const View planes = tile(workspace + tile_);
    TileInputs& inputs = pair.inputs;
    inputs.whole = guard_ && guard_->bank(sources.packed).whole;
    for_each_channel(sources.input, pair, planes, [&](Index channel) {
      inputs.whole =
          inputs.whole && kernels_.all_whole(planes, {1, 2, schedule_.rows, schedule_.columns});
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

  // Finds the largest magnitude among the inputs of each output, in the place of that output.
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
        const Rows ahead{workspace + reach_ + distance * element_, 0, false};
        kernels_.map({Function::maximum, reach, ahead, reach, 1, size - distance});
      }
    };
    widen(problem_.rows, schedule_.columns);
    widen(problem_.columns, 1);
  }

  void correlate(const Guard::Sources& sources, const Output& output, Index filter, Pair& pair,
                 std::byte* workspace, Suspects& suspects) const {
    const Index channels = problem_.group_channels();
    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    const std::byte* bias = sources.packed.data() + biases_ + filter * element_;
    const Correlation found = kernels_.correlate_spectra(
        job(sources.packed, workspace), workspace + spectra_,
        sources.packed.data() + filters_ + filter * channels * spectrum_bytes_, channels, bias,
        workspace + tile_);
    const bool needs_reach =
        found.finite && pair.may_be_quiet && !guard_->is_exact(sources.packed, filter, pair.inputs);
    if (needs_reach && !std::exchange(pair.knows_reach, true)) {
      measure_reach(sources.input, pair, workspace);
    }
    const bool settles =
        needs_reach ||
        (guard_ && !guard_->is_settled(sources.packed, filter, pair.inputs, found.smallest, bias));

    for_each_piece(pair.index, [&](OutputBlock block, const Axes& place) {
      block.first.channel = filter;
      const View sums = tile(workspace + tile_).at(place).every(rows.stride, 1);
      const Index length = (block.shape.column - 1) * columns.stride + 1;
      const auto settle = [&] {
        return guard_->settle(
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
             .reach = needs_reach ? tile(workspace + reach_).at(place).data : nullptr,
             .quiet = pair.inputs.quiet()},
            workspace);
      };
      if (!found.finite || (settles && !settle())) return suspects.mark(block);
      kernels_.activate(sums, {1, 1, block.shape.row, length}, problem_.activation, nullptr);
      kernels_.copy(sums.every(1, columns.stride), output.view.at(block.first), block.shape);
    });
  }

  // Of a tile, as far as it holds outputs.
  static Index kept(const Dimension& dimension, Index outputs) {
    return (std::min(outputs, dimension.outputs()) - 1) * dimension.stride + 1;
  }

  const FourierSchedule schedule_;
  const Index plane_, spectrum_bytes_, tiles_;
  const Index output_rows_ = problem_.rows.outputs(), output_columns_ = problem_.columns.outputs();
  const Index kept_rows_ =
      schedule_.folds ? schedule_.rows : kept(problem_.rows, schedule_.output_rows);
  const Index kept_columns_ = kept(problem_.columns, schedule_.output_columns);
  std::optional<Guard> guard_;
  // Byte offsets into the packed weights, and into a workspace.
  Index row_roots_, column_roots_, biases_, filters_;
  Index tile_, scratch_, spectra_, reach_ = 0;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const FourierSchedule& schedule, double cycles, bool guarded) {
  return std::make_unique<Fourier>(problem, kernels, schedule, cycles, guarded);
}

}  // namespace convolt
