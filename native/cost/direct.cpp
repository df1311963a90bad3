// Schedules and prices direct convolution.
#include <cmath>

#include "cost/model.h"

namespace convolt {
namespace {

// Planes that prefetchers follow at once, and that the ways of a cache hold.
constexpr Index kMostStreams = 8;
// Keeps the tables of a block's slots to a few KiB.
constexpr double kMostBlockSlots = 1024;

struct DirectModel : Model {
  DirectSchedule schedule;

  DirectModel(const Model& model, Lanes kind, Index width) : Model(model) {
    schedule.lanes = kind;
    choose_tiles(width);
    choose_windows();
    choose_blocks();
  }

  WindowAxis down() const { return {problem.rows, problem.rows.stride}; }
  WindowAxis across() const { return {problem.columns, schedule.column_step}; }
  Index slot_columns() const { return schedule.lanes == Lanes::pixels ? lanes : 1; }
  double slots_in(double images, Index rows, Index columns) const {
    return images * divide_up(rows, schedule.slot_rows()) * divide_up(columns, slot_columns());
  }

  void choose_tiles(Index width) {
    const Lanes kind = schedule.lanes;
    const Dimension& rows = problem.rows;
    Panels& panels = schedule.panels;
    panels = {problem.filters,
              problem.channels,
              problem.group_filters(),
              problem.group_channels(),
              kind == Lanes::pixels ? 1 : lanes,
              width};
    if (kind == Lanes::channels) panels.group_filters = panels.group_channels = lanes;
    schedule.slides = kind != Lanes::filters && problem.group_filters() == 1 &&
                      rows.outputs() >= kSlidingRows && rows.stride % rows.dilation == 0 &&
                      rows.taps > rows.stride / rows.dilation;

    // Weights stream from the second cache as fast as tiles use them, so a sum is cut only to keep
    // its part of the panel there. Slots that overlap could not add to an earlier part.
    const Index panel_bytes = problem.depth() * panels.panel_filters() * element;
    const Index passes = kind == Lanes::filters ? divide_up(panel_bytes, caches().second / 8) : 1;
    schedule.depth = round_up(divide_up(problem.depth(), passes), kRunLength);

    // Small panels go together, so that a tile's input is used again from the first cache.
    Index per_chunk = caches().first / 2 / panel_bytes;
    if (kind == Lanes::channels) {
      // A KiB of each pixel is long enough to stream, and planes are transposed a line at a time.
      per_chunk = std::min(per_chunk, (planar_input ? 2 * kCacheLine : 1024) / (lanes * element));
    } else if (kind == Lanes::pixels && panels.chunks_span_groups()) {
      // Planes are best taken one by one, unless they are tiny or must be cut out of pixels.
      const Index bytes = rows.size * problem.columns.size * problem.group_channels() * element;
      per_chunk =
          planar_input ? caches().first / 2 / bytes : divide_up(16, problem.group_channels());
    }
    panels.per_chunk = even_share(panels.most_per_chunk(), per_chunk);
  }

  void choose_windows() {
    const Dimension& columns = problem.columns;
    bool readable = !converts;  // in place, but for the padding
    if (schedule.lanes == Lanes::pixels) {
      const bool wide = columns.outputs() >= lanes;
      schedule.planar_window = true;
      schedule.column_step = columns.stride;
      readable &=
          planar_input && wide && columns.stride == 1 && problem.group_channels() <= kMostStreams;
      schedule.writes_in_place = !converts && planar_output && wide;
    } else {
      // A broadcast reads any layout, and a few planes are not worth transposing.
      const bool broadcasts = schedule.lanes == Lanes::filters;
      schedule.planar_window =
          broadcasts && planar_input && schedule.panels.chunk_channels() < kRunLength;
      if (broadcasts && !schedule.planar_window) {
        schedule.run_channels = problem.group_channels() / kRunLength * kRunLength;
      }
      schedule.column_step = window_step(columns);
      readable &= (schedule.planar_window || problem.input_strides.channel == 1) &&
                  (broadcasts || !schedule.panels.padded());
      schedule.writes_in_place = !converts && problem.output_strides.channel == 1;
    }
    schedule.reads_in_place = readable && !problem.rows.reads_padding() && !columns.reads_padding();
    // A copy matters to a few taps, and the edges must be a small share of the row.
    schedule.reads_inside_in_place = readable && !schedule.reads_in_place && schedule.slides &&
                                     problem.depth() <= 25 &&
                                     columns.outputs() >= 24 * slot_columns();
  }

  // Starts from a whole image and shrinks it, rows first: long rows stream best.
  void choose_blocks() {
    const Panels& panels = schedule.panels;
    const Index all_rows = problem.rows.outputs(), all_columns = problem.columns.outputs();
    const Index row_unit = schedule.slot_rows(), column_unit = slot_columns();

    // Tasks should be plenty, but from 3 to 70 microseconds long.
    const double slot_cycles = tile_cycles(96) / 96;
    const double all_cycles = slot_cycles * slots_in(problem.images, all_rows, all_columns);
    const double task_cycles = std::clamp(all_cycles / 16, 8e3, 2e5);
    const double most = std::min(kMostBlockSlots, task_cycles / slot_cycles * panels.chunks());
    // Every block streams all weights, so with many of them it may outgrow the cache.
    const double fewest =
        schedule.lanes == Lanes::filters
            ? 2 * fewest_slots(weight_bytes(panels, problem.depth()) + problem.rival_bytes)
            : 2 * kMostSlots;
    // A window that one chunk reads once may fill more of the cache than one that all return to.
    const double budget = caches().second / (panels.per_group() == 1 ? 2 : 4) / element;
    const bool keeps_sums = !schedule.writes_in_place || schedule.depth < problem.depth();
    const auto fullness = [&](Index rows, Index columns) {
      const double slots = slots_in(1, rows, columns);
      const double window = double(down().length(rows)) * across().length(columns);
      const double sums = keeps_sums ? double(rows) * columns * panels.chunk_filters() : 0;
      const double elements = window * panels.chunk_channels() + sums;
      return std::min(slots / fewest, std::max(slots / most, elements / budget));
    };

    // With fewer rows, over a third of a window is rows that the next block copies again.
    const Index shared_rows = schedule.reads_in_place ? 0 : down().length(1) - 1;
    const Index fewest_rows = round_up(std::max<Index>(1, 2 * shared_rows), row_unit);
    Index rows = all_rows, columns = all_columns;
    for (double excess; (excess = fullness(rows, columns)) > 1;) {
      const auto shrink = [&](Index size, Index unit) {
        return std::max(unit, Index((size - 1) / std::min(excess, 2.0)) / unit * unit);
      };
      if (rows > fewest_rows) {
        rows = std::max(fewest_rows, shrink(rows, row_unit));
      } else if (rows > row_unit && columns <= std::max(rows, column_unit)) {
        rows = shrink(rows, row_unit);
      } else {
        columns = shrink(columns, column_unit);
      }
    }
    schedule.rows = Split::into(all_rows, row_unit, rows);
    schedule.columns = Split::into(all_columns, column_unit, columns);
    // Then each thread also keeps its part of the image from one layer to the next.
    if (schedule.rows.parts * schedule.columns.parts % 2) {
      Split& outer = schedule.rows.parts > 1 ? schedule.rows : schedule.columns;
      outer = outer.evened();
    }
    // Tasks that each take their own planes of one image go through memory in order, and each can
    // fetch the input of the next.
    const bool by_plane =
        schedule.slides && schedule.planar_window && planar_input && panels.windows() > 1;
    const Index images = by_plane ? 1 : std::max<Index>(1, 1 / fullness(all_rows, all_columns));
    schedule.images = Split::into(problem.images, 1, images);
  }

  // All panels against so many slots.
  double tile_cycles(double slots) const {
    const Index depth = problem.depth();
    if (!schedule.slides) {
      return product_cycles(schedule.panels, schedule.lanes, slots, depth,
                            divide_up(depth, schedule.depth));
    }
    const double tiles = std::ceil(slots / kernels.most_slots[kSlidingRows]), each = slots / tiles;
    const Index phases = problem.rows.stride / problem.rows.dilation;
    const double stacks = phases * divide_up(divide_up(problem.rows.taps, phases), kTallestStack);
    const double taps = problem.rows.taps / stacks, sums = each * kSlidingRows;
    const double stack =
        step_cycles(schedule.lanes, sums * taps, each * (kSlidingRows - 1 + taps), taps);
    return schedule.panels.count() * tiles * (depth / taps * (stack + 2) + kTileCycles + sums);
  }

  double cycles() const {
    const Panels& panels = schedule.panels;
    const double blocks = schedule.blocks();
    const double images = double(problem.images) / schedule.images.parts;
    const Index rows = divide_up(schedule.rows.total, schedule.rows.parts);
    const Index columns = divide_up(schedule.columns.total, schedule.columns.parts);
    const Index channels = std::min(panels.chunk_channels(), problem.channels);
    const Index filters = std::min(panels.chunk_filters(), problem.filters);

    double work =
        tile_cycles(slots_in(problem.images, schedule.rows.total, schedule.columns.total) / blocks);
    // Along the row, a tile reads a few lines of every plane. Prefetchers cannot follow so many.
    const Index lines = 3 * problem.group_channels() * problem.rows.taps;
    if (schedule.lanes == Lanes::pixels && lines * kCacheLine > caches().first) work *= 1.3;

    double moves = panels.chunks() * 3 * kCallCycles;
    if (!schedule.reads_in_place) {
      const Index phases = std::min(across().period(), problem.columns.taps);
      const double copy =
          copy_cycles(channels, down().length(rows), across().length(columns) / phases,
                      input_side(schedule.column_step), {schedule.planar_window, channels});
      const double share = schedule.reads_inside_in_place ? 0.3 : 1;  // top, bottom and edges
      moves += share * panels.windows() * phases * (images * copy + kCallCycles);
    }
    if (!schedule.writes_in_place || panels.padded()) {
      const Index chunks = schedule.writes_in_place
                               ? divide_up(panels.chunks(), panels.most_per_chunk())
                               : panels.chunks();
      const bool planar = schedule.lanes == Lanes::pixels;
      moves +=
          images * chunks *
          copy_cycles(filters, 1, rows * columns, {planar, panels.chunk_filters()}, output_side());
    }
    const double weights = weight_bytes(panels, problem.depth());
    return overlapped(blocks * work, weight_cycles(weights, blocks)) + blocks * moves +
           traffic_cycles();
  }
};

}  // namespace

Candidate best_direct(const Model& model, std::optional<Lanes> forced) {
  // Lanes and width set the order of the sums. They are chosen for one image, so that the batch
  // never changes the bits.
  Problem single = model.problem;
  single.images = 1;
  Lanes best_kind = Lanes::filters;
  Index best_width = 0;
  double least = 0;
  for (const Lanes kind : {Lanes::filters, Lanes::channels, Lanes::pixels}) {
    if (forced ? kind != *forced : kind == Lanes::channels && !single.depthwise()) continue;
    const Index units = divide_up(single.group_filters(), kind == Lanes::pixels ? 1 : model.lanes);
    for (Index width = std::min<Index>(units, 2); width <= std::min<Index>(units, kMostWidth);
         ++width) {
      const double cycles = DirectModel({single, model.kernels, false}, kind, width).cycles();
      if (!best_width || cycles < least) best_kind = kind, best_width = width, least = cycles;
    }
  }
  const DirectModel best(model, best_kind, best_width);
  const double weights = model.weight_bytes(best.schedule.panels, single.depth());
  return {"direct", kDirectKernels[int(best_kind)], best.schedule, best.cycles(),
          packing_cycles(weights)};
}

}  // namespace convolt
