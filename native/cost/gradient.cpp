// Tiles and prices the weight gradient.
#include <bit>
#include <cmath>

#include "cost/model.h"

namespace convolt {
namespace {

// Enough for a large machine. Each task keeps its own sums until they are added.
constexpr Index kMaxTasks = 64;
// Channels are cut in whole cache lines.
constexpr Index kChannelUnit = 16;
// Vectors per cycle that L2 gives a tile, as measured on Zen 3.
constexpr double kL2Rate = 0.44;

struct GradientModel : Model {
  // What one piece costs over all blocks, and what each of its parts adds to that.
  struct Price {
    double cycles, per_part;
  };

  // Tries the pieces that `panels` allows, as `price(tiling)` prices them.
  template <class Form, class Pricing>
  void search(Form form, Index depth, const char* kernel, const Pricing& price,
              std::optional<GradientCandidate>& best) const {
    Panels& panels = form.panels;
    for (Index max_panels = 1; max_panels < 2 * panels.max_per_chunk() && max_panels <= 16;
         max_panels *= 2) {
      panels.per_chunk = even_share(panels.max_per_chunk(), max_panels);
      for (Index channels = kChannelUnit; channels <= 1024; channels *= 2) {
        GradientTiling tiling{form, Split::into(depth, kChannelUnit, channels), {}};
        // Panels of several groups have no one range of channels to cut.
        if (tiling.channels.parts > 1 && max_panels > 1 && panels.chunks_span_groups()) continue;
        const Price piece = price(tiling);
        const Index pieces = tiling.pieces();
        // A part should take thirty times its own overhead, and some microseconds.
        const Index worthwhile = Index(std::min(piece.cycles / (30 * piece.per_part + 3e4), 1e6));
        const Index wanted = std::min(worthwhile, kMaxTasks / pieces);
        const Index parts =
            std::bit_floor(std::uint64_t(std::max<Index>(wanted, pieces < 2 ? 2 : 1)));
        tiling.blocks.parts = std::min(parts, tiling.blocks.total);
        // The last task leaves the other threads idle.
        const double task = piece.cycles / tiling.blocks.parts + piece.per_part;
        const double cycles = task * (pieces * tiling.blocks.parts + 0.5);
        if (!best || cycles < best->cycles) best = {kernel, tiling, cycles};
        if (tiling.channels.parts == 1) break;
      }
    }
  }

  // Of one piece, against so many outputs or tiles.
  double products(const GradientTiling& tiling, Lanes kind, Index slots, double depth) const {
    const Panels& panels = tiling.panels();
    return product_cycles(panels, kind, slots, Index(std::ceil(depth)), 1) / panels.chunks() +
           kCallCycles;
  }

  // Fetching one piece's share of both arrays, which nothing hides.
  double fetching(const GradientTiling& tiling) const {
    const Panels& panels = tiling.panels();
    const double input = double(elements(problem.input_shape())) * size_of(problem.dtypes.input);
    const double gradient =
        double(elements(problem.output_shape())) * size_of(problem.dtypes.output);
    const double share =
        input / panels.windows() / tiling.channels.parts + gradient / panels.chunks();
    return 0.6 * streaming_cycles(input + gradient, share / (input + gradient));
  }

  // What does not fit L2 goes to the last and back, for every block.
  double spilling(double bytes) const {
    return std::max(0.0, 1 - 0.8 * caches().l2 / bytes) * streaming_cycles(bytes, 1);
  }

  // Keeping a task's sums, and adding them to the others'.
  double keeping(double sums) const { return 3 * kCallCycles + sums * element_bytes / 5; }

  Price price_direct(GradientTiling& tiling) const {
    DirectTiling& form = std::get<DirectTiling>(tiling.form);
    const Index channels = std::min(tiling.piece_channels(), problem.channels);
    const Index filters = form.panels.chunk_filters(),
                slots = tiling.channels.largest() * problem.taps();
    const WindowAxis down{problem.rows, problem.rows.stride},
        across{problem.columns, form.column_step};
    const auto bytes = [&](Index rows, Index columns) {
      const double window = double(down.length(rows)) * across.length(columns) * channels;
      return (window + double(rows) * columns * filters) * element_bytes;
    };

    // A sum of a few hundred terms hides its start and its end, and keeps its digits.
    constexpr Index kMaxPixels = 256;
    const Index all_rows = problem.rows.outputs(), all_columns = problem.columns.outputs();
    const double budget = caches().l2 / 2;
    Index columns = std::min(all_columns, problem.taps() > 1 ? kMaxPixels / 4 : kMaxPixels);
    Index rows = std::min(all_rows, kMaxPixels / columns);
    columns = std::min(all_columns, kMaxPixels / rows);
    while (bytes(rows, columns) > budget && rows * columns > 16) {
      Index& longer = 4 * rows > columns ? rows : columns;
      longer = divide_up(longer, 2);
    }
    form.rows = Split::into(all_rows, 1, rows);
    form.columns = Split::into(all_columns, 1, columns);
    const Index images =
        std::min<Index>(kMaxPixels / (rows * columns), budget / bytes(rows, columns));
    const bool whole = rows == all_rows && columns == all_columns;
    form.images = Split::into(problem.images, 1, whole ? std::max<Index>(1, images) : 1);
    tiling.blocks.total = form.blocks();

    rows = form.rows.largest();
    columns = form.columns.largest();
    const double blocks = form.blocks(), each = double(problem.images) / form.images.parts;
    const Index phases = std::min(across.period(), problem.columns.taps);
    const Index size = form.panels.panel_filters();
    const double copies =
        phases * copy_cycles(channels, down.length(rows), across.length(columns) / phases,
                             input_side(form.column_step), {form.planar_window, channels}) +
        form.panels.per_chunk * copy_cycles(size, rows, columns, output_side(), {false, size});
    const double pixels = double(problem.images) * all_rows * all_columns / blocks;
    const double sums = double(slots) * filters;
    // A tile of few slots uses up panels faster than L2 delivers them beside its strided inputs.
    const double tiles = divide_up(slots, kernels.max_slots[form.panels.width]);
    const double panel_bytes = pixels * filters * element_bytes;
    const double streaming =
        panel_bytes > caches().l1 / 2 ? tiles * pixels * filters / lanes / kL2Rate : 0;
    const double block = std::max(products(tiling, form.lanes, slots, pixels), streaming) +
                         each * (copies + 3 * kCallCycles) +
                         spilling(each * bytes(rows, columns) + sums * element_bytes);
    return {blocks * block + fetching(tiling), keeping(sums) + 2 * slots};
  }

  Price price_winograd(GradientTiling& tiling) const {
    const WinogradTiling& form = std::get<WinogradTiling>(tiling.form);
    tiling.blocks.total = form.tiles.parts;
    const Index area = form.points * form.points, size = form.panels.panel_filters();
    const Index channels = std::min(tiling.piece_channels(), form.panels.channels);
    const Index filters = form.panels.chunk_filters(), depth = tiling.channels.largest();
    const double tiles = form.tiles.total, blocks = form.tiles.parts;
    const double runs = blocks - 1 + tiles / form.columns.tiles;
    const double copy_out =
        form.panels.per_chunk *
        (2 * kCallCycles + copy_cycles(size, form.rows.outputs, tiles / runs * form.columns.outputs,
                                       output_side(problem.columns.dilation), {false, size}));
    const double transform = transform_cycles(form.points), vectors = double(filters) / lanes;
    const double bytes =
        area * (tiles / blocks * (channels + filters) + double(depth) * filters) * element_bytes;
    const double cycles = blocks * (area * products(tiling, Lanes::filters, depth, tiles / blocks) +
                                    spilling(bytes)) +
                          input_transform_cycles(*this, form, channels) + runs * copy_out +
                          tiles * vectors * transform;
    const double sums = double(depth) * filters * form.rows.taps * form.columns.taps;
    return {cycles + fetching(tiling), depth * vectors * transform + keeping(sums)};
  }
};

}  // namespace

GradientCandidate best_direct_gradient(const Model& given, Lanes kind) {
  const GradientModel model{given};
  const Problem& problem = model.problem;
  const bool dense = kind == Lanes::filters;
  DirectTiling form;
  form.lanes = kind;
  form.panels = {problem.filters, problem.channels, dense ? problem.group_filters() : model.lanes,
                 dense ? problem.group_channels() : model.lanes, model.lanes};
  // A broadcast reads any layout, so planes need no transposing.
  form.planar_window = dense && model.planar_input;
  form.column_step = window_step(problem.columns);
  std::optional<GradientCandidate> best;
  const Index units = std::min<Index>(form.panels.units(), kMaxWidth);
  for (form.panels.width = std::min<Index>(units, 2); form.panels.width <= units;
       ++form.panels.width) {
    model.search(
        form, problem.group_channels(), kDirectKernels[int(kind)],
        [&](GradientTiling& tiling) { return model.price_direct(tiling); }, best);
  }
  return *best;
}

GradientCandidate best_winograd_gradient(const Model& given, Index points) {
  const GradientModel model{given};
  std::optional<GradientCandidate> best;
  for (Index width = 2; width <= kMaxWidth; ++width) {
    for (const Index block : {16, 32, 64}) {
      const WinogradTiling form = winograd_tiling(model, points, width, block);
      if (form.panels.width < width && width > 2) break;
      model.search(
          form, form.panels.group_channels, kWinogradKernels[winograd_index(points)],
          [&](GradientTiling& tiling) { return model.price_winograd(tiling); }, best);
      if (form.tiles.parts == 1) break;
    }
  }
  return *best;
}

}  // namespace convolt
