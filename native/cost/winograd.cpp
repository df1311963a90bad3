// Tiles and prices Winograd convolution.
#include "cost/model.h"

namespace convolt {

WinogradTiling winograd_tiling(const Model& model, Index points, Index width, Index block) {
  const Problem& problem = model.problem;
  const TileAxis rows = TileAxis::of(problem.rows, points);
  const TileAxis columns = TileAxis::of(problem.columns, points);
  const Index stride_phases = rows.stride_phases * columns.stride_phases;
  // Small groups are merged until their filters fill a vector.
  const Index merged = std::clamp<Index>(model.lanes / problem.group_filters(), 1, problem.groups);
  Panels panels{problem.filters, stride_phases * problem.channels, merged * problem.group_filters(),
                stride_phases * merged * problem.group_channels(), model.lanes};
  panels.width = std::min(width, panels.units());
  // A chunk writes two cache lines of each pixel, if its panels are narrower than that.
  panels.per_chunk = even_share(panels.max_per_chunk(),
                                2 * kCacheLine / model.element_bytes / panels.panel_filters());

  const Index tiles =
      problem.images * rows.dilation_phases * rows.tiles * columns.dilation_phases * columns.tiles;
  // In whole register tiles, as long as that leaves the blocks about equal.
  const Index slots = model.kernels.max_slots[panels.width];
  const Split blocks = Split::into(tiles, tiles > 4 * block ? slots : 1, block);
  return {points, panels, rows, columns, blocks.evened()};
}

double input_transform_cycles(const Model& model, const WinogradTiling& tiling, Index channels) {
  const Dimension& columns = model.problem.columns;
  const double tiles = tiling.tiles.total;
  const double runs = tiling.tiles.parts - 1 + tiles / tiling.columns.tiles;
  const double length = tiles / runs * tiling.columns.outputs + tiling.columns.taps - 1;
  const Index stride_phases =
      std::min(tiling.stride_phases(), divide_up(channels, model.problem.channels));
  const double copy =
      stride_phases *
      (kCallCycles + model.copy_cycles(channels / stride_phases, tiling.points, length,
                                       model.input_side(columns.dilation * columns.stride),
                                       {false, channels}));
  return runs * (copy + 2 * kCallCycles) +
         tiles * divide_up(channels, model.lanes) * transform_cycles(tiling.points);
}

namespace {

Candidate price_winograd(const Model& model, WinogradTiling tiling) {
  const Problem& problem = model.problem;
  const Panels& panels = tiling.panels;
  const Index points = tiling.points, area = points * points, step = problem.columns.dilation;
  const double tiles = tiling.tiles.total, blocks = tiling.tiles.parts, chunks = panels.chunks();
  const double runs = blocks - 1 + tiles / tiling.columns.tiles;
  const double run_columns = tiles / runs * tiling.columns.outputs;
  const Index channels = std::min(panels.chunk_channels(), panels.channels);
  const Index filters = std::min(panels.chunk_filters(), problem.filters);

  // The points lie inside, on the last column, on the last row, or in the corner.
  const Index inner = points - 1;
  const Index mean_depth =
      (inner * inner * panels.group_channels + inner * tiling.live_channels(inner) +
       inner * tiling.live_channels(inner * points) + tiling.live_channels(area - 1)) /
      area;
  const double products =
      blocks * area *
      (model.product_cycles(panels, Lanes::filters, tiles / blocks, mean_depth, 1) +
       chunks * kCallCycles);

  const double transform = transform_cycles(points);
  const double input_cycles = panels.windows() * input_transform_cycles(model, tiling, channels);

  const bool in_place =
      problem.output_strides.channel == 1 && !model.converts_output && !panels.padded();
  const double copy_out =
      in_place ? 0
               : model.copy_cycles(filters, tiling.rows.outputs, run_columns,
                                   {false, panels.chunk_filters()}, model.output_side(step));
  const double output_cycles =
      runs * chunks * (copy_out + 2 * kCallCycles) +
      tiles * panels.groups() * panels.units() * transform * 1.2;  // stores scatter

  const double weights = model.weight_bytes(panels, area * panels.group_channels);
  // Weights that serve one block of one call need not go to memory and back: a task packs its own.
  // Those that fit the last-level cache gain nothing by it.
  tiling.packs_late = model.packs_each_call && blocks == 1 && !fits_last_cache(weights);
  const double fetching = tiling.packs_late ? streaming_cycles(weights / chunks, chunks)
                                            : model.weight_cycles(weights, blocks);
  const double packing =
      tiling.packs_late ? chunks * packing_cycles(weights / chunks) : packing_cycles(weights);

  // Every block streams all weights, but a large block outgrows L2. Then transformed
  // tiles go to the last-level cache and back, and every chunk reads them from there.
  const double transformed = tiles / blocks * area * (channels + filters) * model.element_bytes;
  const double excess = std::max(0.0, 1 - 0.7 * caches().l2 / transformed);
  const double spilled = excess * streaming_cycles(transformed, blocks * panels.windows());
  const double cycles = overlapped(products, fetching) + input_cycles + output_cycles +
                        spilled * (1.5 + 0.25 * chunks / panels.windows());
  // Threads that share a block each transform it, and the last task leaves the others idle.
  const double sharing = input_cycles / (blocks * panels.windows()) + cycles / (blocks * chunks);
  // Strided taps are picked one by one.
  const double gathering = tiling.stride_phases() > 1 ? 6.0 * problem.filters * problem.depth() : 0;
  return {"winograd", kWinogradKernels[winograd_index(points)], tiling,
          cycles + 0.5 * sharing + model.traffic_cycles(), packing + gathering};
}

}  // namespace

const char* winograd_shape_obstacle(const Problem& problem, Index points) {
  const TileAxis rows = TileAxis::of(problem.rows, points);
  const TileAxis columns = TileAxis::of(problem.columns, points);
  const Index stride_phases = rows.stride_phases * columns.stride_phases;
  if (stride_phases > 1 &&
      (problem.groups > 1 || problem.rows.dilation * problem.columns.dilation > 1)) {
    return "with a stride, it needs one group and no dilation";
  }
  const auto [min_taps, max_taps] = std::minmax(rows.taps, columns.taps);
  if (min_taps < 2 || max_taps > 5)
    return "along each axis, taps over stride must round up to 2 to 5";
  if (max_taps >= points) return "the kernel is as large as the tile";
  return nullptr;
}

const char* winograd_obstacle(const Problem& problem, Index points) {
  if (const char* obstacle = winograd_shape_obstacle(problem, points)) return obstacle;
  const TileAxis rows = TileAxis::of(problem.rows, points);
  const TileAxis columns = TileAxis::of(problem.columns, points);
  const Index stride_phases = rows.stride_phases * columns.stride_phases,
              min_taps = std::min(rows.taps, columns.taps);
  // The error grows with the points and the root of the channels, and is larger for two taps and
  // for strides. At these limits it is about half of float32's promise.
  Index max_channels = points == 8 ? 128 : 8192;
  if (min_taps == 2) max_channels /= 4;
  if (stride_phases > 1) max_channels /= 2;
  if (points > 4 && problem.dtypes.accumulator != DType::float64 &&
      stride_phases * problem.group_channels() > max_channels) {
    return "it would be too inexact with so many channels";
  }
  return nullptr;
}

Candidate best_winograd(const Model& model, Index points) {
  std::optional<Candidate> best;
  for (Index width = 2; width <= kMaxWidth; ++width) {
    for (const Index block : {12, 24, 48, 96}) {  // multiples of most register tiles
      const WinogradTiling tiling = winograd_tiling(model, points, width, block);
      if (tiling.panels.width < width && width > 2) break;
      const Candidate other = price_winograd(model, tiling);
      if (!best || model.total(other) < model.total(*best)) best = other;
      if (tiling.tiles.parts == 1) break;
    }
  }
  return *best;
}

}  // namespace convolt
