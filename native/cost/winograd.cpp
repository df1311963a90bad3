// Schedules and prices Winograd convolution.
#include "cost/model.h"

namespace convolt {

WinogradSchedule schedule_winograd(const Model& model, Index points, Index width, Index block) {
  const Problem& problem = model.problem;
  const TileAxis rows = TileAxis::of(problem.rows, points);
  const TileAxis columns = TileAxis::of(problem.columns, points);
  const Index strands = rows.strands * columns.strands;
  // Small groups are merged until their filters fill a vector.
  const Index merged = std::clamp<Index>(model.lanes / problem.group_filters(), 1, problem.groups);
  Panels panels{problem.filters, strands * problem.channels, merged * problem.group_filters(),
                strands * merged * problem.group_channels(), model.lanes};
  panels.width = std::min(width, panels.units());
  // A chunk writes two cache lines of each pixel, if its panels are narrower than that.
  panels.per_chunk =
      even_share(panels.most_per_chunk(), 2 * kCacheLine / model.element / panels.panel_filters());

  const Index tiles = problem.images * rows.phases * rows.tiles * columns.phases * columns.tiles;
  // In whole register tiles, as long as that leaves the blocks about equal.
  const Index slots = model.kernels.most_slots[panels.width];
  const Split blocks = Split::into(tiles, tiles > 4 * block ? slots : 1, block);
  return {points, panels, rows, columns, blocks.evened()};
}

double inward_cycles(const Model& model, const WinogradSchedule& schedule, Index channels) {
  const Dimension& columns = model.problem.columns;
  const double tiles = schedule.tiles.total;
  const double runs = schedule.tiles.parts - 1 + tiles / schedule.columns.tiles;
  const double length = tiles / runs * schedule.columns.outputs + schedule.columns.taps - 1;
  const Index strands = std::min(schedule.strands(), divide_up(channels, model.problem.channels));
  const double copy =
      strands *
      (kCallCycles + model.copy_cycles(channels / strands, schedule.points, length,
                                       model.input_side(columns.dilation * columns.stride),
                                       {false, channels}));
  return runs * (copy + 2 * kCallCycles) +
         tiles * divide_up(channels, model.lanes) * transform_cycles(schedule.points);
}

namespace {

Candidate price_winograd(const Model& model, WinogradSchedule schedule) {
  const Problem& problem = model.problem;
  const Panels& panels = schedule.panels;
  const Index points = schedule.points, area = points * points, step = problem.columns.dilation;
  const double tiles = schedule.tiles.total, blocks = schedule.tiles.parts,
               chunks = panels.chunks();
  const double runs = blocks - 1 + tiles / schedule.columns.tiles;
  const double run_columns = tiles / runs * schedule.columns.outputs;
  const Index channels = std::min(panels.chunk_channels(), panels.channels);
  const Index filters = std::min(panels.chunk_filters(), problem.filters);

  const double products =
      blocks * area *
      (model.product_cycles(panels, Lanes::filters, tiles / blocks, panels.group_channels, 1) +
       chunks * kCallCycles);

  const double transform = transform_cycles(points);
  const double inward = panels.windows() * inward_cycles(model, schedule, channels);

  const bool in_place = problem.output_strides.channel == 1 && !model.converts && !panels.padded();
  const double copy_out =
      in_place ? 0
               : model.copy_cycles(filters, schedule.rows.outputs, run_columns,
                                   {false, panels.chunk_filters()}, model.output_side(step));
  const double outward =
      runs * chunks * (copy_out + 2 * kCallCycles) +
      tiles * panels.groups() * panels.units() * transform * 1.2;  // stores scatter

  const double weights = model.weight_bytes(panels, area * panels.group_channels);
  // Weights that serve one block of one call need not go to memory and back: a task packs its own.
  // Those that fit the last cache gain nothing by it.
  schedule.packs_late = model.packs_each_call && blocks == 1 && !fits_last_cache(weights);
  const double fetching = schedule.packs_late ? streaming_cycles(weights / chunks, chunks)
                                              : model.weight_cycles(weights, blocks);
  const double packing =
      schedule.packs_late ? chunks * packing_cycles(weights / chunks) : packing_cycles(weights);

  // Every block streams all weights, but a large block outgrows the second cache. Then transformed
  // tiles go to the last cache and back, and every chunk reads them from there.
  const double transformed = tiles / blocks * area * (channels + filters) * model.element;
  const double excess = std::max(0.0, 1 - 0.7 * caches().second / transformed);
  const double spilled = excess * streaming_cycles(transformed, blocks * panels.windows());
  const double cycles = overlapped(products, fetching) + inward + outward +
                        spilled * (1.5 + 0.25 * chunks / panels.windows());
  // Threads that share a block each transform it, and the last task leaves the others idle.
  const double sharing = inward / (blocks * panels.windows()) + cycles / (blocks * chunks);
  // Strided taps are picked one by one.
  const double gathering = schedule.strands() > 1 ? 6.0 * problem.filters * problem.depth() : 0;
  return {"winograd", kWinogradKernels[points / 2 - 2], schedule,
          cycles + 0.5 * sharing + model.traffic_cycles(), packing + gathering};
}

}  // namespace

const char* winograd_shape_obstacle(const Problem& problem, Index points) {
  const TileAxis rows = TileAxis::of(problem.rows, points);
  const TileAxis columns = TileAxis::of(problem.columns, points);
  const Index strands = rows.strands * columns.strands;
  if (strands > 1 && (problem.groups > 1 || problem.rows.dilation * problem.columns.dilation > 1)) {
    return "with a stride, it needs one group and no dilation";
  }
  const auto [fewest, most] = std::minmax(rows.taps, columns.taps);
  if (fewest < 2 || most > 5) return "along each axis, taps over stride must round up to 2 to 5";
  if (most >= points) return "the kernel is as large as the tile";
  return nullptr;
}

const char* winograd_obstacle(const Problem& problem, Index points) {
  if (const char* obstacle = winograd_shape_obstacle(problem, points)) return obstacle;
  const TileAxis rows = TileAxis::of(problem.rows, points);
  const TileAxis columns = TileAxis::of(problem.columns, points);
  const Index strands = rows.strands * columns.strands, fewest = std::min(rows.taps, columns.taps);
  // The error grows with the points and the root of the channels, and is larger for two taps and
  // for strands. At these limits it is about half of float32's promise.
  const Index exact_enough =
      (points == 8 ? 128 : 8192) / (fewest == 2 ? 4 : 1) / (strands > 1 ? 2 : 1);
  if (points > 4 && problem.type != Type::float64 &&
      strands * problem.group_channels() > exact_enough) {
    return "it would be too inexact with so many channels";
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
      if (!best || model.total(other) < model.total(*best)) best = other;
      if (schedule.tiles.parts == 1) break;
    }
  }
  return *best;
}

}  // namespace convolt
