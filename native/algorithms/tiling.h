// How a convolution is cut into tasks. A task is one block of outputs by one chunk of filters.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <variant>

#include "algorithms/problem.h"
#include "kernels/kernels.h"

namespace convolt {

// Cuts a range into nearly equal parts, each whole units but for the last, which takes the rest.
// So no part is shorter than a unit, unless the whole is.
struct Split {
  Index total = 1, unit = 1, parts = 1;

  static Split into(Index total, Index unit, Index wanted_size) {
    return {total, unit, std::max<Index>(1, divide_up(total / unit, divide_up(wanted_size, unit)))};
  }
  // With a number of parts that two threads can share equally, if that keeps them about equal.
  Split evened() const {
    if (parts == 1 || parts % 2 == 0) return *this;
    if (parts < total / unit) return {total, unit, parts + 1};
    return {total, unit, parts == 3 ? 2 : parts};
  }
  Index start(Index part) const {
    const Index units = total / unit;
    return part == parts ? total : unit * (part * (units / parts) + std::min(part, units % parts));
  }
  Index size(Index part) const { return start(part + 1) - start(part); }
  Range range(Index part) const { return {start(part), start(part + 1)}; }
  Index largest() const { return parts == 1 ? total : std::max(size(0), size(parts - 1)); }
};

// Panels of one width that a task computes together, and the input channels that they read.
struct Chunk {
  Index first_panel, panels, width;
  Index first_filter, filters;
  Index first_channel, channels, channels_per_panel;
};

// Cuts each group's filters into panels, as wide as a register tile, and gathers those in chunks.
// The last group may be short.
struct Panels {
  Index filters = 1, channels = 1, group_filters = 1, group_channels = 1;
  Index unit = 1;   // filters per register
  Index width = 1;  // registers per panel
  Index per_chunk = 1;

  Index groups() const { return divide_up(filters, group_filters); }
  Index units() const { return divide_up(group_filters, unit); }
  Index per_group() const { return divide_up(units(), width); }
  Index count() const { return groups() * per_group(); }
  Index panel_filters() const { return width * unit; }
  // Whether some lanes hold no filter.
  bool padded() const { return group_filters % unit || filters % unit; }
  bool chunks_span_groups() const { return per_group() == 1 && group_filters % unit == 0; }
  Index max_per_chunk() const { return chunks_span_groups() ? groups() : units() / width; }
  Index chunks_per_group() const {
    const Index narrow_panels = units() % width ? 1 : 0;
    return divide_up(units() / width, per_chunk) + narrow_panels;
  }
  Index chunks() const {
    return chunks_span_groups() ? divide_up(groups(), per_chunk) : groups() * chunks_per_group();
  }
  Index chunk_filters() const { return per_chunk * panel_filters(); }
  Index chunk_channels() const { return (chunks_span_groups() ? per_chunk : 1) * group_channels; }
  // How many chunks read different channels.
  Index windows() const { return chunks_span_groups() ? chunks() : groups(); }

  Chunk chunk(Index index) const;
};

// Along one axis, a block's window holds the input elements that the block reads, `step` apart.
// With a step of the stride, every tap sees neighbouring outputs in neighbouring elements. Taps
// whose elements do not touch get segments of their own, so no stride or dilation inflates a
// window.
struct WindowAxis {
  Dimension dimension;
  Index step = 1;

  // Elements between two outputs.
  Index advance() const { return dimension.stride / step; }
  // Taps this far apart read the same phase of the input.
  Index period() const { return step / std::gcd(step, dimension.dilation); }
  Index length(Index outputs) const {
    const Index span = (outputs - 1) * advance() + 1, phases = std::min(period(), dimension.taps);
    const Index gap = dimension.dilation * period() / step;
    return phases * span + (dimension.taps - phases) * std::min(gap, span);
  }
};

struct DirectTiling {
  Lanes lanes = Lanes::filters;
  bool slides = false;
  Panels panels;
  Index run_channels = 0;  // of each group, those that are read in runs
  Index depth = 1;         // products that a tile sums in one go
  Split images, rows, columns;
  Index column_step = 1;       // of the window
  bool planar_window = false;  // or else channels last
  bool reads_in_place = false, writes_in_place = false;
  // With padding: only the edges of a block go through the window.
  bool reads_inside_in_place = false;

  Index slot_rows() const { return slides ? kSlidingRows : 1; }
  Index blocks() const { return images.parts * rows.parts * columns.parts; }
  // The first output and the shape, without channels.
  std::pair<Axes, Axes> block(Index index) const {
    const Index column = index % columns.parts, row = index / columns.parts % rows.parts;
    const Index image = index / columns.parts / rows.parts;
    return {{images.start(image), 0, rows.start(row), columns.start(column)},
            {images.size(image), 0, rows.size(row), columns.size(column)}};
  }
};

// A quantized layer, whose channels go so many to a word.
struct QuantizedTiling {
  DirectTiling words;
  Index per_word = 1;
};

// A float layer on pairs. Each `depth` of them has its own scales.
struct ScaledTiling {
  DirectTiling words;
};

struct QuantizedWinogradTiling {
  Index points = 4;
  Panels panels;
  Split tiles;  // of all images, row by row
};

// Along one axis, Winograd needs neither dilation nor stride. Dilation splits the image into
// phases, each covered by tiles. A stride splits the input and the taps into phases too, which then
// count as channels of a convolution with fewer taps.
struct TileAxis {
  Index stride_phases = 1, taps = 1;
  Index outputs = 1;  // per tile
  Index dilation_phases = 1, tiles = 1;
  Index full_phases = 1;  // the first stride phases, which have all of `taps`

  static TileAxis of(const Dimension& dimension, Index points) {
    const Index taps = divide_up(dimension.taps, dimension.stride);
    const Index outputs = std::max<Index>(1, points - taps + 1);
    return {dimension.stride,
            taps,
            outputs,
            std::min(dimension.dilation, dimension.outputs()),
            divide_up(divide_up(dimension.outputs(), dimension.dilation), outputs),
            dimension.taps - (taps - 1) * dimension.stride};
  }
};

struct WinogradTiling {
  Index points = 4;
  Panels panels;  // a group here may be several of the problem's, merged to fill a vector
  TileAxis rows, columns;
  Split tiles;
  // Whether each task packs its own weights just before it uses them, and none are kept.
  bool packs_late = false;

  Index stride_phases() const { return rows.stride_phases * columns.stride_phases; }
  // An axis's last point takes only the last tap, which later stride phases lack. At such a point,
  // the weights are zero after so many channels.
  Index live_channels(Index point) const {
    const auto phases = [&](const TileAxis& axis, Index position) {
      return position == points - 1 ? axis.full_phases : axis.stride_phases;
    };
    const Index live = (phases(rows, point / points) - 1) * columns.stride_phases +
                       phases(columns, point % points);
    return panels.group_channels / stride_phases() * live;
  }
};

struct FourierTiling {
  Index rows = 1, columns = 1;  // of a tile
  // An image of one row is a signal. It is folded, so that each row of a tile is a piece of it.
  bool folds = false;
  // Outputs that a tile yields, and tiles per image.
  Index output_rows = 1, output_columns = 1, tiles_down = 1, tiles_across = 1;
};

// The weight gradient has the forward pass's blocks and panels, and cuts two more things.
struct GradientTiling {
  std::variant<DirectTiling, WinogradTiling> form;
  Split channels;  // of a group
  Split blocks;

  const Panels& panels() const {
    return std::visit([](const auto& one) -> const Panels& { return one.panels; }, form);
  }
  Index pieces() const { return panels().chunks() * channels.parts; }
  // The largest number of channels that a piece reads.
  Index piece_channels() const {
    return channels.parts > 1 ? channels.largest() : panels().chunk_channels();
  }
};

}  // namespace convolt
