// Winograd's algorithm for a quantized 3x3 layer, on 16-bit integers. It is exact, so it needs no
// guard. A task is one block of tiles by one chunk of filters.
#include <cstring>
#include <span>
#include <vector>

#include "algorithms/quantizer.h"
#include "kernels/instruction_sets.h"

namespace convolt {
namespace {

// The weights' transforms, scaled as kernels/integer_winograd.h expects.
constexpr int kWeightTransforms[2][6][3] = {
    {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}},
    {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};

class QuantizedWinograd final : public Algorithm {
 public:
  QuantizedWinograd(const Problem& problem, const Kernels& kernels,
                    const QuantizedWinogradTiling& tiling, double cycles)
      : Algorithm(in_words(problem, 2), kernels, cycles),
        tiling_(tiling),
        quantizer_(problem, integers_beside(kernels), 2, packed_) {
    weights_ = packed_.add(checked_product({panels_.count(), panel_size_, element_bytes_}));
    const Index run = std::min(block_, across_), filters = panels_.chunk_filters();
    window_strides_ = {0, 1, spread((run * side_ + 2) * pixel_), pixel_};
    sums_strides_ = {0, 1, run * side_ * filters, filters};
    input_point_step_ = spread(block_ * pixel_);
    product_point_step_ = spread(block_ * filters);
    window_ = workspace_.add(tiling.points * window_strides_.row * element_bytes_);
    inputs_ = workspace_.add(points_ * input_point_step_ * element_bytes_);
    products_ = workspace_.add(points_ * product_point_step_ * element_bytes_);
    sums_ = workspace_.add(side_ * sums_strides_.row * element_bytes_);
    for (Index tile = 0; tile < block_; ++tile) {
      input_slots_.push_back(tile * pixel_);
      product_slots_.push_back(tile * filters);
    }
    for (Index word = 0; word < words_; word += word + kRunLength <= words_ ? kRunLength : 1) {
      offsets_.push_back(word);
    }
  }

  Memory pack(const Parameters& parameters, Team& team) const override {
    Memory packed(packed_bytes());
    quantizer_.clear_tables(packed);
    team.run(task_set(chunks_, 3.0 * packed_bytes(), 0), [&](Index chunk, Workspace&) {
      pack_chunk(parameters, panels_.chunk(chunk), packed);
    });
    return packed;
  }

  Index task_count() const override { return tiling_.tiles.parts * chunks_; }

  void run_task(const Operands& operands, Index task, Workspace& workspace) const override {
    struct Held {
      Index block = -1;
    };
    const Range tiles = tiling_.tiles.range(task / chunks_);
    if (std::exchange(workspace.state<Held>().block, task / chunks_) != task / chunks_) {
      transform_inputs(operands.sources.input, tiles, workspace.data());
    }
    const Chunk chunk = panels_.chunk(task % chunks_);
    multiply(operands.sources.packed, chunk, tiles.end - tiles.begin, workspace.data());
    transform_outputs(operands, chunk, tiles, workspace.data());
  }

  Region output_region(Index task, Index) const override {
    const Range tiles = tiling_.tiles.range(task / chunks_);
    const Chunk chunk = panels_.chunk(task % chunks_);
    const Axes first = corner_of(tiles.begin), last = corner_of(tiles.end - 1);
    Region region = region_of({}, problem_.output_shape());
    region[0] = {first.image, last.image + 1};
    region[1] = Range::starting_at(chunk.first_filter, chunk.filters);
    if (first.image != last.image) return region;
    region[2] = {first.row, std::min(last.row + side_, region[2].end)};
    if (first.row == last.row)
      region[3] = {first.column, std::min(last.column + side_, region[3].end)};
    return region;
  }

  std::string packing_key() const override {
    return "integer tiles of " + std::to_string(points_) + " points, chunks of " +
           std::to_string(panels_.per_chunk) + " x " + std::to_string(panels_.panel_filters());
  }

  std::string describe() const override {
    return "tiles of " + std::to_string(side_) + " x " + std::to_string(side_) +
           " outputs, blocks of " + std::to_string(block_) + " tiles by " +
           std::to_string(panels_.chunk_filters()) + " filters";
  }

 private:
  void copy_to_window(const View& input, const View& window, const Axes& shape) const override {
    quantizer_.copy(input, window, shape);
  }

  Axes corner_of(Index tile) const {
    return {tile / across_ / down_, 0, tile / across_ % down_ * side_, tile % across_ * side_};
  }

  // Calls body(first output, place in the block, tiles) for each run of tiles within one row.
  template <class Body>
  void for_each_run(const Range& tiles, const Body& body) const {
    for (Index tile = tiles.begin, count; tile < tiles.end; tile += count) {
      count = std::min(tiles.end - tile, across_ - tile % across_);
      body(corner_of(tile), tile - tiles.begin, count);
    }
  }

  // A chunk's weights go by point, then panel, then word, in the order in which they are read.
  View chunk_weights(const Memory& packed, const Chunk& chunk) const {
    const Index size = chunk.width * panels_.unit;
    return array(packed.data(), weights_, {chunk.panels * words_ * size, words_ * size, size, 1})
        .shifted(chunk.first_panel * panel_size_);
  }

  void pack_chunk(const Parameters& parameters, const Chunk& chunk, const Memory& packed) const {
    const Problem& problem = quantizer_.problem;
    const auto& transform = kWeightTransforms[winograd_index(tiling_.points)];
    const View weights = chunk_weights(packed, chunk);
    const Index size = weights.strides.row, point_step = 2 * weights.strides.image;
    const Axes steps = problem.tap_strides();
    std::memset(weights.data, 0, points_ * weights.strides.image * element_bytes_);
    // By channel first, so that the lines which one filter writes serve the next.
    for (Index channel = 0; channel < problem.channels; ++channel) {
      for (Index number = 0; number < chunk.filters; ++number) {
        const Index first = problem.weight_offset({chunk.first_filter + number, channel});
        int across[3][6] = {};
        for (Index tap = 0; tap < 9; ++tap) {
          const int value =
              quantizer_.weight(parameters, first + tap / 3 * steps.row + tap % 3 * steps.column);
          for (Index point = 0; point < 6; ++point) {
            across[tap / 3][point] += transform[point][tap % 3] * value;
          }
        }
        const View word = weights.at({0, number / size, channel / 2, number % size});
        auto* to = static_cast<std::int16_t*>(word.data) + channel % 2;
        for (const auto& down : std::span(transform, tiling_.points)) {
          for (Index column = 0; column < tiling_.points; ++column, to += point_step) {
            *to = std::int16_t(down[0] * across[0][column] + down[1] * across[1][column] +
                               down[2] * across[2][column]);
          }
        }
      }
    }
    for (Index number = 0; number < chunk.filters; ++number) {
      quantizer_.pack_filter(parameters, chunk.first_filter + number, 0, packed);
    }
  }

  void transform_inputs(const View& input, const Range& tiles, std::byte* workspace) const {
    const View window = array(workspace, window_, window_strides_);
    for_each_run(tiles, [&](const Axes& corner, Index place, Index count) {
      load_window(input.at({corner.image}), {problem_.rows.origin(corner.row), 1},
                  {problem_.columns.origin(corner.column), 1}, window,
                  {1, words_, tiling_.points, count * side_ + 2});
      transforms_.input({window.data, window.strides.row, pixel_,
                         array(workspace, inputs_).shifted(place * pixel_).data, input_point_step_,
                         pixel_, count, words_});
    });
  }

  void multiply(const Memory& packed, const Chunk& chunk, Index tiles, std::byte* workspace) const {
    const View weights = chunk_weights(packed, chunk);
    const Index ahead = weights_stay_in_l2(2) ? 0 : weights.strides.image;
    for (Index point = 0; point < points_; ++point) {
      quantizer_.kernels.multiply_pairs(
          {.input = array(workspace, inputs_).shifted(point * input_point_step_).data,
           .weights = weights.at({point}).data,
           .output = array(workspace, products_).shifted(point * product_point_step_).data,
           .input_slots = input_slots_.data(),
           .output_slots = product_slots_.data(),
           .offsets = offsets_.data(),
           .runs = words_ / kRunLength,
           .singles = words_ % kRunLength,
           .slots = tiles,
           .width = chunk.width,
           .output_step = 1,
           .panels = chunk.panels,
           .input_panel_step = 0,
           .weight_panel_step = weights.strides.channel,
           .bias_panel_step = 0,
           .output_panel_step = weights.strides.row,
           .upcoming = weights.at({point}).shifted(ahead).data,
           .upcoming_bytes = ahead * element_bytes_});
    }
  }

  void transform_outputs(const Operands& operands, const Chunk& chunk, const Range& tiles,
                         std::byte* workspace) const {
    const View sums = array(workspace, sums_, sums_strides_);
    const Index filters = sums_strides_.column;
    for_each_run(tiles, [&](Axes corner, Index place, Index count) {
      transforms_.output({sums.data, sums.strides.row, filters,
                          array(workspace, products_).shifted(place * filters).data,
                          product_point_step_, filters, count, chunk.filters});
      corner.channel = chunk.first_filter;
      const Axes shape{1, chunk.filters, std::min(side_, problem_.rows.outputs() - corner.row),
                       std::min(count * side_, problem_.columns.outputs() - corner.column)};
      quantizer_.store(sums, operands.output.at(corner), shape, chunk.first_filter,
                       operands.sources.packed);
    });
  }

  const QuantizedWinogradTiling tiling_;
  const Quantizer quantizer_;
  const IntegerKernels::Winograd& transforms_ =
      quantizer_.kernels.winograd[winograd_index(tiling_.points)];
  const Panels& panels_ = tiling_.panels;
  const Index chunks_ = panels_.chunks(), block_ = tiling_.tiles.largest();
  const Index side_ = tiling_.points - 2, points_ = tiling_.points * tiling_.points;
  const Index down_ = divide_up(problem_.rows.outputs(), side_);
  const Index across_ = divide_up(problem_.columns.outputs(), side_);
  const Index words_ = problem_.channels;
  // A power of two between tiles would put a whole register tile in one set of the cache.
  const Index pixel_ = words_ % 128 ? round_up(words_, kernels_.lanes) : spread(words_);
  const Index panel_size_ = checked_product({points_, words_, panels_.panel_filters()});
  Axes window_strides_, sums_strides_;
  Index input_point_step_ = 0, product_point_step_ = 0;
  std::vector<Index> input_slots_, product_slots_, offsets_;
  // Byte offsets into the packed weights, and into a workspace.
  Index weights_ = 0;
  Index window_ = 0, inputs_ = 0, products_ = 0, sums_ = 0;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const QuantizedWinogradTiling& tiling, double cycles, bool) {
  return std::make_unique<QuantizedWinograd>(problem, kernels, tiling, cycles);
}

}  // namespace convolt
