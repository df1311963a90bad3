#include "algorithms/winograd_tiles.h"

#include <cstring>

#include "platform/cpu.h"

namespace convolt {

WinogradTiles::WinogradTiles(Driver& driver, const WinogradTiling& tiling, Index channels)
    : driver_(driver), problem_(driver.problem_), tiling_(tiling) {
  const Index tiles = tiling.tiles.largest(), points = tiling.points,
              element = driver.element_bytes_;
  channels = round_up(channels, driver.kernels_.lanes);
  tile_step_ = channels * element % 1024 ? channels : driver.spread(channels);
  point_step_ = driver.spread(tiles * tile_step_);
  inputs_ = driver.workspace_.add(checked_product({points, points, point_step_, element}));

  // The window is read once, right after it is written, so it should stay in L1.
  run_columns_ = std::min(tiles, tiling.columns.tiles) * tiling.columns.outputs;
  const Index columns = run_columns_ + tiling.columns.taps - 1, line = kCacheLine / element;
  const Index fitting = caches().l1 / 2 / (points * columns * element);
  window_channels_ = std::min(channels, std::max(line, fitting / line * line));
  window_strides_ = {0, 1, driver.spread(columns * window_channels_), window_channels_};
  window_ = driver.workspace_.add(points * window_strides_.row * element);
}

void WinogradTiles::transform(const View& input, const Range& block, const Chunk& chunk,
                              Index depth, std::byte* workspace, const Observer& observe) const {
  const Dimension &rows = problem_.rows, &columns = problem_.columns;
  const View window = driver_.array(workspace, window_, window_strides_);
  const View inputs = transformed(workspace, 0);
  const Index points = tiling_.points;
  // Where the last merged group is short, its missing channels must be finite.
  if (chunk.channels % depth) {
    std::memset(inputs.data, 0, points * points * point_step_ * driver_.element_bytes_);
    std::memset(window.data, 0, points * window_strides_.row * driver_.element_bytes_);
  }
  for_each_run(block, [&](const Run& run) {
    const Index length = run.tiles * tiling_.columns.outputs + tiling_.columns.taps - 1;
    for (Index channel = 0; channel < chunk.channels; channel += window_channels_) {
      const Index channels = std::min(window_channels_, chunk.channels - channel);
      for_each_stride_phase(
          chunk.first_channel + channel, channels,
          [&](Index row, Index column, Index source, Index offset, Index count) {
            driver_.load_window(
                input.at({run.image, source}),
                {rows.origin(run.row) + row, rows.dilation * rows.stride},
                {columns.origin(run.column) + column, columns.dilation * columns.stride},
                window.at({0, offset}), {1, count, points, length},
                channel > 0 && tiling_.stride_phases() == 1);
          });
      if (observe) observe(run, channel, window, {1, channels, points, length});
      driver_.kernels_.winograd[winograd_index(points)].input(
          {.space = window.data,
           .row_step = window.strides.row,
           .column_step = window.strides.column,
           .transformed = inputs.shifted(run.slot * tile_step_ + channel).data,
           .point_step = point_step_,
           .tile_step = tile_step_,
           .tiles = run.tiles,
           .channels = channels,
           .tile_columns = tiling_.columns.outputs});
    }
  });
}

void WinogradTiles::move_taps(Direction direction, const void* weights, Index first_filter,
                              Index filters, Index first_channel, Index channels,
                              const View& taps) const {
  const Dimension &rows = problem_.rows, &columns = problem_.columns;
  const Index group_filters = problem_.group_filters();
  const Index group_channels = tiling_.stride_phases() * problem_.group_channels();
  for (Index filter = first_filter, end; filter < first_filter + filters; filter = end) {
    const Index group = filter / group_filters, group_start = group * group_channels;
    end = std::min(first_filter + filters, (group + 1) * group_filters);
    const Index low = std::max(first_channel, group_start);
    const Index high = std::min(first_channel + channels, group_start + group_channels);
    const View first = taps.at({0, low - first_channel}).shifted(filter - first_filter);
    for_each_stride_phase(
        low, high - low, [&](Index row, Index column, Index source, Index offset, Index count) {
          const Axes shape{end - filter, count, divide_up(rows.taps - row, rows.stride),
                           divide_up(columns.taps - column, columns.stride)};
          driver_.move_weights(
              direction, weights,
              {{filter, source - group_start, row, column}, shape, rows.stride, columns.stride},
              first.at({0, offset}));
        });
  }
}

}  // namespace convolt
