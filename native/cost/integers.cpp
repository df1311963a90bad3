// Tiles and prices the algorithms on integers.
#include <cmath>

#include "algorithms/quantizer.h"
#include "cost/model.h"
#include "kernels/instruction_sets.h"

namespace convolt {
namespace {

// For each vector of sums, and what a table adds to that.
constexpr double kRequantizeCycles = 3, kLookupCycles = 5;
// The threads share the worst noise, and one of them then looks for a large output. That
// is a cache miss for each plane.
constexpr double kReviewCycles = 1e4, kPlaneCycles = 200;
// Packing goes weight by weight.
constexpr double kPackingCyclesPerByte = 4;

// The float kernels' table, with the integer tiles' shapes.
Kernels with_integer_tiles(Kernels kernels, const IntegerKernels& integers) {
  std::ranges::copy(integers.max_slots, kernels.max_slots);
  return kernels;
}

double requantizing_cycles(const Model& model) {
  const Problem& problem = model.problem;
  const double outputs =
      double(problem.images) * problem.rows.outputs() * problem.columns.outputs();
  const double each =
      kRequantizeCycles + kLookupCycles * problem.quantization->requantization.has_table;
  return outputs * divide_up(problem.filters, model.lanes) * each;
}

}  // namespace

const char* quantized_obstacle(const Model& model, Index per_word) {
  const Problem& problem = model.problem;
  if (per_word == 1) {
    const bool is_exact = problem.quantization->largest_sum < 1 << 24;
    return is_exact ? nullptr : "its sums are too large to be exact as floats";
  }
  if (problem.groups > 1 && problem.group_channels() % per_word) {
    return "its groups do not fill whole words";
  }
  const bool has_bytes = size_of(problem.dtypes.input) == 1 && size_of(problem.dtypes.weight) == 1;
  const bool has_quads = integers_beside(model.kernels).multiply_quads && has_bytes;
  return per_word == 2 || has_quads ? nullptr : "it needs bytes, and a CPU with dot products";
}

Candidate best_quantized(const Model& model, Index per_word) {
  const IntegerKernels& integers = integers_beside(model.kernels);
  const Problem words = in_words(model.problem, per_word);
  const Kernels kernels =
      per_word == 1 ? model.kernels : with_integer_tiles(model.kernels, integers);
  const double cost = per_word == 1 ? 1 : per_word == 2 ? integers.pair_cost : integers.quad_cost;
  const bool is_depthwise = per_word == 1 && words.depthwise() && words.groups > 1;
  // A task writes whole cache lines of bytes.
  const Candidate direct =
      best_direct({words, kernels, false, cost, {.min_chunk_vectors = kCacheLine / model.lanes}},
                  is_depthwise ? Lanes::channels : Lanes::filters);
  const QuantizedTiling tiling{std::get<DirectTiling>(direct.tiling), per_word};
  const double weights = model.weight_bytes(tiling.words.panels, words.depth());
  const char* name = is_depthwise ? direct.kernel : kQuantizedKernels[per_word / 2];
  return {"direct", name, tiling, direct.cycles + requantizing_cycles(model),
          kPackingCyclesPerByte * weights};
}

const char* quantized_winograd_obstacle(const Problem& problem, Index points) {
  for (const Dimension& axis : {problem.rows, problem.columns}) {
    if (axis.taps != 3 || axis.stride != 1 || axis.dilation != 1 || problem.groups != 1) {
      return "in integers it needs a plain 3x3 kernel, and one group";
    }
  }
  const bool fits = points == 4 ? problem.quantization->largest_sum < 1 << 29
                                : problem.quantization->largest_sum < 1 << 25 &&
                                      problem.dtypes.weight == DType::int8;
  return fits ? nullptr : "its sums or its weights are too large to stay exact";
}

Candidate best_quantized_winograd(const Model& given, Index points) {
  const IntegerKernels& integers = integers_beside(given.kernels);
  const Problem words = in_words(given.problem, 2);
  const Kernels kernels = with_integer_tiles(given.kernels, integers);
  const Model model{words, kernels, false, integers.pair_cost};
  const Index side = points - 2, area = points * points, lanes = model.lanes;
  const Index tiles = words.images * divide_up(words.rows.outputs(), side) *
                      divide_up(words.columns.outputs(), side);

  // The widest tile that keeps six slots, and four vectors of filters in a chunk.
  Panels panels{words.filters, words.channels, words.filters, words.channels, lanes};
  panels.width = std::min<Index>(panels.units(), integers.max_slots[4] >= 6 ? 4 : 2);
  panels.per_chunk = even_share(panels.max_per_chunk(), 4 / panels.width);
  const double weights = model.weight_bytes(panels, area * words.channels);

  // A block's inputs and products share half of L2, unless the weights must serve more tiles.
  const Index tile_bytes = area * (words.channels + panels.chunk_filters()) * model.element_bytes;
  const Index fewest = weights > caches().l2 / 4 ? 24 : 12,
              slots = integers.max_slots[panels.width];
  const Index block = std::clamp<Index>(caches().l2 / 2 / tile_bytes, fewest, 48) / slots * slots;
  const Split split = Split::into(tiles, 1, block).evened();

  const double products =
      area *
      model.product_cycles(panels, Lanes::filters, double(tiles) / split.parts, words.channels, 1);
  const double calls = panels.chunks() * (area + 3 * side) * kCallCycles;
  // Threads that share a block each transform it.
  const double inputs =
      std::max<double>(tiles, 2 * split.largest()) * divide_up(words.channels, lanes);
  const double transforms = (inputs + tiles * panels.units()) * transform_cycles(points) * 0.7;
  const double cycles =
      overlapped(split.parts * products, model.weight_cycles(weights, split.parts)) +
      split.parts * calls + transforms + requantizing_cycles(given) + model.traffic_cycles();
  return {"winograd", kQuantizedWinogradKernels[winograd_index(points)],
          QuantizedWinogradTiling{points, panels, split}, cycles, kPackingCyclesPerByte * weights};
}

const char* scaled_obstacle(const Problem& problem) {
  const bool has_dead_taps =
      problem.rows.stored_taps() * problem.columns.stored_taps() != problem.taps();
  const bool has_adjacent_outputs =
      problem.output_strides.channel == 1 || problem.output_strides.column == 1;
  const bool serves = problem.dtypes.input == DType::float32 && problem.groups == 1 &&
                      !has_dead_taps && has_adjacent_outputs;
  return serves ? nullptr : "it needs float32, one group, and a kernel that fits the image";
}

Candidate best_scaled(const Model& model) {
  const Problem& problem = model.problem;
  const IntegerKernels& integers = integers_beside(model.kernels);
  const Problem words = problem.as_pairs();
  const Kernels kernels = with_integer_tiles(model.kernels, integers);
  const DirectLimits limits{.max_depth = kMaxScaledLength / 2, .scales_sums = true};
  const Candidate direct =
      best_direct({words, kernels, false, integers.pair_cost, limits}, Lanes::filters);
  const ScaledTiling tiling{std::get<DirectTiling>(direct.tiling)};

  // Beyond the copy that the direct model has counted: two passes, a root for each segment, and the
  // noise. The first pass has no products to hide its loads behind, least of all with gaps between
  // its pixels. These are fitted to `benchmarks/cost_model.py --high`.
  const double vector_cycles = problem.taps() == 1 && problem.columns.stride > 1 ? 8 : 4.2;
  double each = 30 + 14.0 * divide_up(words.channels, tiling.words.depth) +
                vector_cycles * divide_up(problem.depth(), model.lanes) +
                divide_up(problem.filters, model.lanes);
  if (!problem.has_patches_in_place()) {
    const Index run = std::min<Index>(32, problem.columns.outputs());
    const double copy =
        model.copy_cycles(problem.channels, 1, run, model.input_side(problem.columns.stride),
                          {false, problem.depth() + 1});
    each += problem.taps() * (copy + kCallCycles) / run;
  }
  // Threads that share a block each round it.
  const double blocks = std::max<double>(1, 2.0 / tiling.words.blocks());
  const double patches =
      blocks * problem.images * problem.rows.outputs() * problem.columns.outputs();
  const double weights = model.weight_bytes(tiling.words.panels, words.depth());
  const double review = kReviewCycles + (model.planar_output ? kPlaneCycles * problem.filters : 0);
  return {"direct", kScaledKernel, tiling, direct.cycles + patches * each + review,
          kPackingCyclesPerByte * weights};
}

}  // namespace convolt
