// Schedules and prices Winograd convolution.
#include "cost/model.h"

namespace convolt {
namespace {

WinogradSchedule schedule_winograd(const Model& model, Index points, Index width, Index block) {
  const Problem& problem = model.problem;
  // Small groups are merged until their filters fill a vector.
  const Index merged = std::clamp<Index>(model.lanes / problem.group_filters(), 1, problem.groups);
  Panels panels{problem.filters, problem.channels, merged * problem.group_filters(),
                merged * problem.group_channels(), model.lanes};
  panels.width = std::min(width, panels.units());
  // A chunk writes two cache lines of each pixel, if its panels are narrower than that.
  panels.per_chunk =
      even_share(panels.most_per_chunk(), 2 * kCacheLine / model.element / panels.panel_filters());

  const TileAxis rows = TileAxis::of(problem.rows, points);
  const TileAxis columns = TileAxis::of(problem.columns, points);
  const Index tiles = problem.images * rows.phases * rows.tiles * columns.phases * columns.tiles;
  // In whole register tiles, as long as that leaves the blocks about equal.
  const Index slots = model.kernels.most_slots[panels.width];
  return {points, panels, rows, columns, Split::into(tiles, tiles > 4 * block ? slots : 1, block)};
}

Candidate price_winograd(const Model& model, const WinogradSchedule& schedule) {
  const Problem& problem = model.problem;
  const Panels& panels = schedule.panels;
  const Index points = schedule.points, area = points * points, step = problem.columns.dilation;
  const double tiles = schedule.tiles.total, blocks = schedule.tiles.parts;
  const double runs = blocks - 1 + tiles / schedule.columns.tiles;
  const double run_columns = tiles / runs * schedule.columns.outputs;
  const Index channels = std::min(panels.chunk_channels(), problem.channels);
  const Index filters = std::min(panels.chunk_filters(), problem.filters);

  const double products =
      blocks * area *
      (model.product_cycles(panels, Lanes::filters, tiles / blocks, panels.group_channels, 1) +
       panels.chunks() * kCallCycles);

  // Per point and vector, a transform is two loads, two stores and some arithmetic.
  const double transform = area * (2.2 + points / 5.0);
  const double copy_in = model.copy_cycles(channels, points, run_columns + problem.columns.taps - 1,
                                           model.input_side(step), {false, channels});
  const double inward = panels.windows() * (runs * (copy_in + 3 * kCallCycles) +
                                            tiles * divide_up(channels, model.lanes) * transform);

  const bool in_place = problem.output_strides.channel == 1 && !model.converts && !panels.padded();
  const double copy_out =
      in_place ? 0
               : model.copy_cycles(filters, schedule.rows.outputs, run_columns,
                                   {false, panels.chunk_filters()}, model.output_side(step));
  const double outward =
      runs * panels.chunks() * (copy_out + 2 * kCallCycles) +
      tiles * panels.groups() * panels.units() * transform * 1.2;  // stores scatter

  // Every block streams all weights, but a large block outgrows the second cache. Then transformed
  // tiles go to the last cache and back, and every chunk reads them from there.
  const double weights = model.weight_bytes(panels, area * panels.group_channels);
  const double transformed = tiles / blocks * area * (channels + filters) * model.element;
  const double excess = std::max(0.0, 1 - 0.7 * caches().second / transformed);
  const double spilled = excess * streaming_cycles(transformed, blocks * panels.windows());
  const double cycles = overlapped(products, streaming_cycles(weights, blocks)) + inward + outward +
                        spilled * (1.5 + 0.25 * panels.chunks() / panels.windows());
  // Threads that share a block each transform it, and the last task leaves the others idle.
  const double sharing = inward / (blocks * panels.windows()) + cycles / (blocks * panels.chunks());
  return {"winograd", kWinogradKernels[points / 2 - 2], schedule,
          cycles + 0.5 * sharing + model.traffic_cycles(), packing_cycles(weights)};
}

}  // namespace

const char* winograd_obstacle(const Problem& problem, Index points) {
  const auto [fewest, most] = std::minmax(problem.rows.taps, problem.columns.taps);
  if (problem.rows.stride > 1 || problem.columns.stride > 1) return "it needs a stride of 1";
  if (fewest < 2 || most > 5) return "it needs 2 to 5 taps along each axis";
  if (most >= points) return "the kernel is as large as the tile";
  // The error grows with the points and the root of the channels. Here it is half the promised.
  if (points == 8 && problem.type != Type::float64 && problem.group_channels() > 128) {
    return "eight points are too inexact beyond 128 channels";
  }
  return nullptr;
}

Candidate best_winograd(const Model& model, Index points) {
  std::optional<Candidate> best;
  for (Index width = 2; width <= kMostWidth; ++width) {
    for (const Index block : {12, 24, 48, 96}) {  // multiples of most register tiles
      const WinogradSchedule schedule = schedule_winograd(model, points, width, block);
      if (schedule.panels.width < width && width > 2) break;
      const Candidate other = price_winograd(model, schedule);
      if (!best || other.cycles < best->cycles) best = other;
      if (schedule.tiles.parts == 1) break;
    }
  }
  return *best;
}

}  // namespace convolt
