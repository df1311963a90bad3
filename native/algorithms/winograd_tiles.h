// How Winograd's tiles cover the outputs, and the transform of the input under them. The forward
// pass and the weight gradient share it.
#pragma once

#include <functional>

#include "algorithms/driver.h"

namespace convolt {

class WinogradTiles {
 public:
  // Makes room in the driver's workspace for a block of so many channels.
  WinogradTiles(Driver&, const WinogradTiling&, Index channels);

  // Tiles that lie side by side. `row` and `column` are those of the first output, the others
  // follow a dilation apart, and `rows` and `columns` of them exist.
  struct Run {
    Index slot, tiles, image, row, column, rows, columns;
  };

  // A block is a range of tiles. Returns how many of them have outputs.
  template <class Body>
  Index for_each_run(const Range& block, const Body& body) const {
    const TileAxis &down = tiling_.rows, &across = tiling_.columns;
    const Index first = block.begin, end = block.end;
    const Index row_dilation = problem_.rows.dilation, column_dilation = problem_.columns.dilation;
    Index slot = 0;
    for (Index tile = first, tiles; tile < end; tile += tiles) {
      Index rest = tile;
      const auto digit = [&](Index base) { return std::exchange(rest, rest / base) % base; };
      const Index tile_column = digit(across.tiles), column_phase = digit(across.dilation_phases);
      const Index tile_row = digit(down.tiles), row_phase = digit(down.dilation_phases);
      tiles = std::min(across.tiles - tile_column, end - tile);
      const Index row = row_phase + tile_row * down.outputs * row_dilation;
      const Index column = column_phase + tile_column * across.outputs * column_dilation;
      // A later phase may be an element shorter, and so lack its last tile.
      if (row >= output_rows_ || column >= output_columns_) continue;
      const Index rows = std::min(down.outputs, divide_up(output_rows_ - row, row_dilation));
      const Index columns =
          std::min(tiles * across.outputs, divide_up(output_columns_ - column, column_dilation));
      const Run run{slot, divide_up(columns, across.outputs), rest, row, column, rows, columns};
      body(run);
      slot += run.tiles;
    }
    return slot;
  }

  // Sees the input under a run while it is in cache, for some channels from a chunk's `channel` on.
  using Observer =
      std::function<void(const Run&, Index channel, const View& window, const Axes& shape)>;

  // Transforms the chunk's channels. Each of its panels will read `depth` of them.
  void transform(const View& input, const Range& block, const Chunk&, Index depth,
                 std::byte* workspace, const Observer& = {}) const;
  // By tile, `tile_step()` apart, and by channel.
  View transformed(std::byte* workspace, Index point) const {
    return driver_.array(workspace, inputs_).shifted(point * point_step_);
  }
  Index tile_step() const { return tile_step_; }
  // The most outputs along a run.
  Index run_columns() const { return run_columns_; }

  // Moves the taps of some filters and channels. A filter has none for the channels of the other
  // groups that were merged with its own, and later stride phases may lack their last.
  void move_taps(Direction, const void* weights, Index first_filter, Index filters,
                 Index first_channel, Index channels, const View& taps) const;

 private:
  // Channels are numbered stride phase by stride phase. Calls body(first tap's row, its column, the
  // input's channel, offset, count) for each phase's share of `count` channels.
  template <class Body>
  void for_each_stride_phase(Index first, Index count, const Body& body) const {
    const Index channels = problem_.channels, across = tiling_.columns.stride_phases;
    for (Index offset = 0, share; offset < count; offset += share) {
      const Index phase = (first + offset) / channels, channel = (first + offset) % channels;
      share = std::min(count - offset, channels - channel);
      body(phase / across, phase % across, channel, offset, share);
    }
  }

  const Driver& driver_;
  const Problem& problem_;
  const WinogradTiling tiling_;
  const Index output_rows_ = problem_.rows.outputs(), output_columns_ = problem_.columns.outputs();
  Index tile_step_, point_step_, run_columns_, window_channels_;
  Axes window_strides_;
  Index inputs_, window_;  // byte offsets into a workspace
};

}  // namespace convolt
