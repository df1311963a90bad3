// Tiled FFT convolution, by overlap and save. The filters are real, so two tiles travel as the real
// and the imaginary part of one. A dilated filter is spread out with zeros, and a stride picks from
// the outputs.
#include <cmath>
#include <cstring>
#include <numbers>

#include "algorithms/algorithm.h"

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
          double cycles)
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

    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    with_workspaces(problem_.filters * problem_.group_channels(), double(packed_bytes()) / 2,
                    spectra_, [&](Tasks& tasks, std::byte* workspace) {
                      const View taps = tile(workspace);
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

  void run(const Parameters&, const Memory& packed, const View& input, const Output& output,
           SuspectRows& suspects) const override {
    const Index pairs = divide_up(tiles_, 2), group_filters = problem_.group_filters();
    with_workspaces(problem_.filters * pairs, cycles_, workspace_bytes(),
                    [&](Tasks& tasks, std::byte* workspace) {
                      Index transformed = -1;
                      for (Index task; tasks.next(task);) {
                        const Index window = task / group_filters;
                        const Index group = window / pairs, pair = window % pairs;
                        if (std::exchange(transformed, window) != window) {
                          transform_input(packed, input, group, pair, workspace);
                        }
                        correlate(packed, output, group * group_filters + task % group_filters,
                                  pair, workspace, suspects);
                      }
                    });
  }

  std::string packing() const override { return describe(); }

  std::string describe() const override {
    return "tiles of " + std::to_string(schedule_.rows) + " x " + std::to_string(schedule_.columns);
  }

 private:
  FourierJob job(const Memory& packed, std::byte* workspace) const {
    return {schedule_.rows, schedule_.columns, packed.data() + row_roots_,
            packed.data() + column_roots_, workspace + scratch_};
  }

  View tile(std::byte* workspace) const {
    return array(workspace, tile_, {0, plane_, schedule_.columns, 1});
  }

  // Calls body(first output, place in the tile, rows) for each piece of the image that a pair of
  // tiles holds: the real and the imaginary plane, or each of their rows if a signal is folded.
  template <class Body>
  void for_each_piece(Index pair, std::byte* workspace, const Body& body) const {
    const Index pieces = schedule_.folds ? schedule_.rows : 1;
    for (Index index = 2 * pair; index < std::min(2 * pair + 2, tiles_); ++index) {
      const Index band = index / schedule_.tiles_across;
      Axes first{band / schedule_.tiles_down, 0,
                 band % schedule_.tiles_down * schedule_.output_rows,
                 index % schedule_.tiles_across * pieces * schedule_.output_columns};
      for (Index piece = 0; piece < pieces && first.column < problem_.columns.outputs(); ++piece) {
        body(first, tile(workspace).at({0, index % 2, piece}), schedule_.rows / pieces);
        first.column += schedule_.output_columns;
      }
    }
  }

  void transform_input(const Memory& packed, const View& input, Index group, Index pair,
                       std::byte* workspace) const {
    const Index channels = problem_.group_channels();
    const bool has_gaps = schedule_.folds || 2 * pair + 1 == tiles_;
    if (has_gaps) std::memset(tile(workspace).data, 0, spectrum_bytes_);
    for (Index channel = 0; channel < channels; ++channel) {
      for_each_piece(pair, workspace, [&](const Axes& first, const View& place, Index rows) {
        load_window(input.at({first.image, group * channels + channel}),
                    {problem_.rows.origin(first.row), 1},
                    {problem_.columns.origin(first.column), 1}, place,
                    {1, 1, rows, schedule_.columns}, has_gaps || channel > 0);
      });
      kernels_.to_spectrum(job(packed, workspace), tile(workspace).data,
                           workspace + spectra_ + channel * spectrum_bytes_);
    }
  }

  void correlate(const Memory& packed, const Output& output, Index filter, Index pair,
                 std::byte* workspace, SuspectRows& suspects) const {
    const Index channels = problem_.group_channels();
    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    const bool finite = kernels_.correlate_spectra(
        job(packed, workspace), workspace + spectra_,
        packed.data() + filters_ + filter * channels * spectrum_bytes_, channels,
        packed.data() + biases_ + filter * element_, tile(workspace).data);
    for_each_piece(pair, workspace, [&](const Axes& first, const View& sums, Index) {
      const Axes shape{1, 1, std::min(schedule_.output_rows, rows.outputs() - first.row),
                       std::min(schedule_.output_columns, columns.outputs() - first.column)};
      kernels_.activate(sums.every(rows.stride, 1),
                        {1, 1, shape.row, (shape.column - 1) * columns.stride + 1},
                        problem_.activation, nullptr);
      kernels_.copy(sums.every(rows.stride, columns.stride),
                    output.view.at({first.image, filter, first.row, first.column}), shape);
      const Index first_row = first.image * rows.outputs() + first.row;
      if (!finite) suspects.mark(first_row, first_row + shape.row);
    });
  }

  const FourierSchedule schedule_;
  const Index plane_, spectrum_bytes_, tiles_;
  // Byte offsets into the packed weights, and into a workspace.
  Index row_roots_, column_roots_, biases_, filters_;
  Index tile_, scratch_, spectra_;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const FourierSchedule& schedule, double cycles) {
  return std::make_unique<Fourier>(problem, kernels, schedule, cycles);
}

}  // namespace convolt
