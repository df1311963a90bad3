// The cost model. It prices the few things that all algorithms are made of (register tiles, copies
// and streams of memory) in cycles of one idealised core, and each algorithm adds up its own.
// benchmarks/cost_model.py compares the estimates with the clock.
#pragma once

#include <optional>

#include "cost/rank.h"
#include "platform/cpu.h"

namespace convolt {

// One call into the kernels, with its set-up and its mispredicted branches.
constexpr double kCallCycles = 90;
// Finding a tile's pointers and leaving its loop.
constexpr double kTileCycles = 18;

// What integer kernels ask of a direct tiling.
struct DirectLimits {
  Index min_chunk_vectors = 1;
  Index max_depth = 0;  // of a pass, if it is limited; then a multiple of any vector's lanes
  bool scales_sums = false;
};

struct Model {
  const Problem& problem;
  const Kernels& kernels;
  const bool packs_each_call;
  const double multiply_cost = 1;  // beside that of floats
  const DirectLimits limits{};

  const Index lanes = kernels.lanes, element_bytes = size_of(problem.dtypes.accumulator);
  const bool converts_input = problem.dtypes.converts_input();
  const bool converts_output = problem.dtypes.converts_output();
  const bool planar_input = problem.input_strides.column == 1;
  const bool planar_output = problem.output_strides.column == 1;

  double total(const Candidate& candidate) const {
    return candidate.cycles + (packs_each_call ? candidate.packing_cycles : 0);
  }

  // One step of a register tile, which is bound by its multiply-adds, its loads or their sum.
  double step_cycles(Lanes, double sums, double input_loads, double weight_loads) const;
  // All panels against one block of slots, with the depth cut into `passes`.
  double product_cycles(const Panels&, Lanes, double slots, Index depth, Index passes) const;

  // One side of a copy: planes, or pixels of `pitch` channels.
  struct Side {
    bool planar;
    Index pitch;
    Index step = 1;  // between the columns that are copied
  };
  double copy_cycles(double channels, double rows, double columns, Side from, Side to) const;
  Side input_side(Index step) const { return {planar_input, problem.channels, step}; }
  Side output_side(Index step = 1) const { return {planar_output, problem.filters, step}; }

  double weight_bytes(const Panels&, Index depth) const;
  // Reading the weights so many times in one run. The first finds them where the other layers left
  // them.
  double weight_cycles(double bytes, double times) const;
  // Reading the input and writing the output, as far as that is not hidden behind other work.
  double traffic_cycles() const;
};

// Reading so many bytes so many times, from wherever they fit.
double streaming_cycles(double bytes, double times);
bool fits_last_cache(double bytes);
// Work and prefetched streams overlap, but never perfectly.
double overlapped(double work, double streaming);
// Writing packed weights that are then read once.
double packing_cycles(double bytes);
// The slots over which streamed weights must be used to hide their fetching.
Index min_slots(double weight_bytes);
// The size of the fewest equal parts that are no larger than `max_size`.
Index even_share(Index count, Index max_size);

// Whole rows copy fastest, unless most of a row is never read.
inline Index window_step(const Dimension& columns) {
  return columns.stride > std::max<Index>(2, columns.taps) ? columns.stride : 1;
}

// Per tile and vector, a transform is two loads, two stores and some arithmetic for each point.
inline double transform_cycles(Index points) { return points * points * (2.2 + points / 5.0); }
WinogradTiling winograd_tiling(const Model&, Index points, Index width, Index block);
// Copying and transforming so many channels of all tiles.
double input_transform_cycles(const Model&, const WinogradTiling&, Index channels);

// The best tiling of each algorithm, or why there is none.
Candidate best_direct(const Model&, std::optional<Lanes> forced);
const char* winograd_shape_obstacle(const Problem&, Index points);
const char* winograd_obstacle(const Problem&, Index points);
Candidate best_winograd(const Model&, Index points);
std::optional<Candidate> best_fourier(const Model&);
const char* quantized_obstacle(const Model&, Index per_word);
Candidate best_quantized(const Model&, Index per_word);
const char* quantized_winograd_obstacle(const Problem&, Index points);
Candidate best_quantized_winograd(const Model&, Index points);
const char* scaled_obstacle(const Problem&);
Candidate best_scaled(const Model&);
GradientCandidate best_direct_gradient(const Model&, Lanes);
GradientCandidate best_winograd_gradient(const Model&, Index points);

}  // namespace convolt
