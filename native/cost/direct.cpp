// Tiles and prices direct convolution.
#include <cmath>

#include "cost/model.h"

namespace convolt {
namespace {

// Planes that prefetchers follow at once, and that the ways of a cache hold.
constexpr Index kMaxStreams = 8;
// Keeps the tables of a block's slots to a few KiB.
constexpr double kMaxBlockSlots = 1024;

struct DirectModel : Model {
  DirectTiling tiling;

  DirectModel(const Model& model, Lanes kind, Index width) : Model(model) {
    tiling.lanes = kind;
    choose_tiles(width);
    choose_windows();
    choose_blocks();
  }

  WindowAxis down() const { return {problem.rows, problem.rows.stride}; }
  WindowAxis across() const { return {problem.columns, tiling.column_step}; }
  Index slot_columns() const { return tiling.lanes == Lanes::pixels ? lanes : 1; }
  double slots_in(double images, Index rows, Index columns) const {
    return images * divide_up(rows, tiling.slot_rows()) * divide_up(columns, slot_columns());
  }

  void choose_tiles(Index width) {
    const Lanes kind = tiling.lanes;
    const Dimension& rows = problem.rows;
    Panels& panels = tiling.panels;
    panels = {problem.filters,
              problem.channels,
              problem.group_filters(),
              problem.group_channels(),
              kind == Lanes::pixels ? 1 : lanes,
              width};
    if (kind == Lanes::channels) panels.group_filters = panels.group_channels = lanes;
    tiling.slides = kind != Lanes::filters && problem.group_filters() == 1 &&
                    rows.outputs() >= kSlidingRows && rows.stride % rows.dilation == 0 &&
                    rows.taps > rows.stride / rows.dilation;

    // Weights stream from L2 as fast as tiles use them, so a sum is cut only to keep
    // its part of the panel there. Slots that overlap could not add to an earlier part.
    const Index panel_bytes = problem.depth() * panels.panel_filters() * element_bytes;
    const Index min_panels =
        std::min(panels.max_per_chunk(), divide_up(limits.min_chunk_vectors, width));
    Index passes =
        kind == Lanes::filters ? divide_up(min_panels * panel_bytes, caches().l2 / 8) : 1;
    if (limits.max_depth) passes = divide_up(problem.depth(), limits.max_depth);
    constexpr Index kWidestVector = 16;
    tiling.depth =
        round_up(divide_up(problem.depth(), passes), limits.max_depth ? kWidestVector : kRunLength);

    // Small panels go together, so that a tile's input is used again from L1.
    Index per_chunk = caches().l1 / 2 / panel_bytes;
    if (kind == Lanes::channels) {
      // A KiB of each pixel is long enough to stream, and planes are transposed a line at a time.
      per_chunk =
          std::min(per_chunk, (planar_input ? 2 * kCacheLine : 1024) / (lanes * element_bytes));
    } else if (kind == Lanes::pixels && panels.chunks_span_groups()) {
      // Planes are best taken one by one, unless they are tiny or must be cut out of pixels.
      const Index bytes =
          rows.size * problem.columns.size * problem.group_channels() * element_bytes;
      per_chunk = planar_input ? caches().l1 / 2 / bytes : divide_up(16, problem.group_channels());
    }
    // Whole multiples of the fewest panels, but for the last chunk.
    const Index shares =
        even_share(divide_up(panels.max_per_chunk(), min_panels), per_chunk / min_panels);
    panels.per_chunk = std::min(panels.max_per_chunk(), shares * min_panels);
  }

  void choose_windows() {
    const Dimension& columns = problem.columns;
    bool readable = !converts_input;  // in place, but for the padding
    if (tiling.lanes == Lanes::pixels) {
      const bool wide = columns.outputs() >= lanes;
      tiling.planar_window = true;
      tiling.column_step = columns.stride;
      readable &=
          planar_input && wide && columns.stride == 1 && problem.group_channels() <= kMaxStreams;
      tiling.writes_in_place = !converts_output && planar_output && wide;
    } else {
      // A broadcast reads any layout, and a few planes are not worth transposing.
      const bool broadcasts = tiling.lanes == Lanes::filters;
      tiling.planar_window =
          broadcasts && planar_input && tiling.panels.chunk_channels() < kRunLength;
      if (broadcasts && !tiling.planar_window) {
        tiling.run_channels = problem.group_channels() / kRunLength * kRunLength;
      }
      tiling.column_step = window_step(columns);
      readable &= (tiling.planar_window || problem.input_strides.channel == 1) &&
                  (broadcasts || !tiling.panels.padded());
      tiling.writes_in_place = !converts_output && problem.output_strides.channel == 1;
    }
    tiling.reads_in_place = readable && !problem.rows.reads_padding() && !columns.reads_padding();
    // A copy matters to a few taps, and the edges must be a small share of the row.
    tiling.reads_inside_in_place = readable && !tiling.reads_in_place && tiling.slides &&
                                   problem.depth() <= 25 &&
                                   columns.outputs() >= 24 * slot_columns();
  }

  // Starts from a whole image and shrinks it, rows first: long rows stream best.
  void choose_blocks() {
    const Panels& panels = tiling.panels;
    const Index all_rows = problem.rows.outputs(), all_columns = problem.columns.outputs();
    const Index row_unit = tiling.slot_rows(), column_unit = slot_columns();

    // Tasks should be plenty, but from 3 to 70 microseconds long.
    const double slot_cycles = tile_cycles(96) / 96;
    const double all_cycles = slot_cycles * slots_in(problem.images, all_rows, all_columns);
    const double task_cycles = std::clamp(all_cycles / 16, 8e3, 2e5);
    const double max_block_slots =
        std::min(kMaxBlockSlots, task_cycles / slot_cycles * panels.chunks());
    // Every block streams all weights, so with many of them it may outgrow the cache.
    const double min_block_slots =
        tiling.lanes == Lanes::filters
            ? 2 * min_slots(weight_bytes(panels, problem.depth()) + problem.other_weight_bytes)
            : 2 * kMaxSlots;
    // A window that one chunk reads once may fill more of the cache than one that all return to.
    const double budget = caches().l2 / (panels.per_group() == 1 ? 2 : 4) / element_bytes;
    const bool keeps_sums = !tiling.writes_in_place || tiling.depth < problem.depth();
    const auto fullness = [&](Index rows, Index columns) {
      const double slots = slots_in(1, rows, columns);
      const double window = double(down().length(rows)) * across().length(columns);
      const double sums = keeps_sums ? double(rows) * columns * panels.chunk_filters() : 0;
      const double elements = window * panels.chunk_channels() + sums;
      return std::min(slots / min_block_slots,
                      std::max(slots / max_block_slots, elements / budget));
    };

    // With fewer rows, over a third of a window is rows that the next block copies again.
    const Index shared_rows = tiling.reads_in_place ? 0 : down().length(1) - 1;
    const Index min_rows = round_up(std::max<Index>(1, 2 * shared_rows), row_unit);
    Index rows = all_rows, columns = all_columns;
    for (double excess; (excess = fullness(rows, columns)) > 1;) {
      const auto shrink = [&](Index size, Index unit) {
        return std::max(unit, Index((size - 1) / std::min(excess, 2.0)) / unit * unit);
      };
      if (rows > min_rows) {
        rows = std::max(min_rows, shrink(rows, row_unit));
      } else if (rows > row_unit && columns <= std::max(rows, column_unit)) {
        rows = shrink(rows, row_unit);
      } else {
        columns = shrink(columns, column_unit);
      }
    }
    tiling.rows = Split::into(all_rows, row_unit, rows);
    tiling.columns = Split::into(all_columns, column_unit, columns);
    // Then each thread also keeps its part of the image from one layer to the next.
    if (tiling.rows.parts * tiling.columns.parts % 2) {
      Split& outer = tiling.rows.parts > 1 ? tiling.rows : tiling.columns;
      outer = outer.evened();
    }
    // Tasks that each take their own planes of one image go through memory in order, and each can
    // fetch the input of the next.
    const bool by_plane =
        tiling.slides && tiling.planar_window && planar_input && panels.windows() > 1;
    const Index images = by_plane ? 1 : std::max<Index>(1, 1 / fullness(all_rows, all_columns));
    tiling.images = Split::into(problem.images, 1, images);
  }

  // All panels against so many slots.
  double tile_cycles(double slots) const {
    const Index depth = problem.depth();
    if (!tiling.slides) {
      return product_cycles(tiling.panels, tiling.lanes, slots, depth,
                            divide_up(depth, tiling.depth));
    }
    const double tiles = std::ceil(slots / kernels.max_slots[kSlidingRows]), each = slots / tiles;
    const Index phases = problem.rows.stride / problem.rows.dilation;
    const double stacks = phases * divide_up(divide_up(problem.rows.taps, phases), kTallestStack);
    const double taps = problem.rows.taps / stacks, sums = each * kSlidingRows;
    const double stack =
        step_cycles(tiling.lanes, sums * taps, each * (kSlidingRows - 1 + taps), taps);
    return tiling.panels.count() * tiles * (depth / taps * (stack + 2) + kTileCycles + sums);
  }

  double cycles() const {
    const Panels& panels = tiling.panels;
    const double blocks = tiling.blocks();
    const double images = double(problem.images) / tiling.images.parts;
    const Index rows = divide_up(tiling.rows.total, tiling.rows.parts);
    const Index columns = divide_up(tiling.columns.total, tiling.columns.parts);
    const Index channels = std::min(panels.chunk_channels(), problem.channels);
    const Index filters = std::min(panels.chunk_filters(), problem.filters);

    double work =
        tile_cycles(slots_in(problem.images, tiling.rows.total, tiling.columns.total) / blocks);
    // Along the row, a tile reads a few lines of every plane. Prefetchers cannot follow so many.
    const Index lines = 3 * problem.group_channels() * problem.rows.taps;
    if (tiling.lanes == Lanes::pixels && lines * kCacheLine > caches().l1) work *= 1.3;

    double moves = panels.chunks() * 3 * kCallCycles;
    if (!tiling.reads_in_place) {
      const Index phases = std::min(across().period(), problem.columns.taps);
      const double copy =
          copy_cycles(channels, down().length(rows), across().length(columns) / phases,
                      input_side(tiling.column_step), {tiling.planar_window, channels});
      const double share = tiling.reads_inside_in_place ? 0.3 : 1;  // top, bottom and edges
      moves += share * panels.windows() * phases * (images * copy + kCallCycles);
    }
    if (!tiling.writes_in_place || panels.padded()) {
      const Index chunks = tiling.writes_in_place
                               ? divide_up(panels.chunks(), panels.max_per_chunk())
                               : panels.chunks();
      const bool planar = tiling.lanes == Lanes::pixels;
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
  double best_cycles = 0;
  for (const Lanes kind : {Lanes::filters, Lanes::channels, Lanes::pixels}) {
    const bool can_serve = kind != Lanes::channels || single.depthwise();
    const bool is_wanted = !forced || kind == *forced;
    if (!can_serve || !is_wanted) continue;
    const Index units = divide_up(single.group_filters(), kind == Lanes::pixels ? 1 : model.lanes);
    for (Index width = std::min<Index>(units, 2); width <= std::min<Index>(units, kMaxWidth);
         ++width) {
      const double cycles =
          DirectModel({single, model.kernels, false, model.multiply_cost, model.limits}, kind,
                      width)
              .cycles();
      if (best_width == 0 || cycles < best_cycles) {
        best_kind = kind;
        best_width = width;
        best_cycles = cycles;
      }
    }
  }
  const DirectModel best(model, best_kind, best_width);
  const double weights = model.weight_bytes(best.tiling.panels, single.depth());
  return {"direct", kDirectKernels[int(best_kind)], best.tiling, best.cycles(),
          packing_cycles(weights)};
}

}  // namespace convolt
