#include "filters/blocks.h"

#include "platform/cpu.h"

namespace convolt {
namespace {

// A row costs as much to start as so many more elements would: its calls, and a cold prefetcher.
constexpr double kRowOverhead = 256;
// Narrower rows do not fill a register tile.
constexpr Index kMinRowElements = 48;
// Under a long kernel only a few rows of a window are in use at a time. So up to this size a window
// may outgrow L2, if cutting it would add more than this share to the work.
constexpr double kRoomyWindowBytes = 2 << 20, kMaxAddedWork = 0.1;

}  // namespace

FilterBlocks::FilterBlocks(const Filter& filter, Index lanes)
    : column_axis(int(filter.borders.size()) - 1), channels(filter.input.shape.back()) {
  for (const FilterPass& pass : filter.passes) {
    for (int axis = 0; axis <= column_axis; ++axis) halo[axis] += pass.shape[axis] - 1;
  }
  const bool is_in_place = filter.input.data == filter.output.data;
  cut(filter, is_in_place);
  const auto window = [&](int axis) { return splits[axis].largest() + halo[axis]; };

  // An odd number of cache lines, so that the rows under a tall kernel use every set of a cache.
  const Index tile = kSlidingRows * lanes, line = kCacheLine / size_of(filter.accumulator);
  const Index row = round_up(checked_product({window(column_axis), channels}), tile);
  row_elements = (divide_up(row, line) | 1) * line;
  strides[column_axis] = channels;
  window_elements = row_elements;
  for (int axis = column_axis - 1; axis >= 0; --axis) {
    strides[axis] = window_elements;
    window_elements = checked_product({window_elements, window(axis)});
  }

  while (strip_axis < column_axis && window(strip_axis) == 1) ++strip_axis;
  // Neighbouring strips share their halo, so only the first pass may read it, and none change it.
  const auto can_share_halo = [&] {
    const FilterPass& first = filter.passes.front();
    return !is_in_place && !first.weights.empty() && first.shape[strip_axis] > 1;
  };
  has_strips = strip_axis < column_axis && (halo[strip_axis] == 0 || can_share_halo());
  const Index longest_strip = std::min<Index>(2 * kSlidingRows - 1, splits[strip_axis].largest());
  strip_elements = (has_strips ? longest_strip * strides[strip_axis] : window_elements) + tile;
  window_elements += tile;
}

// Halves the axis that adds the least work, until the window is small enough.
void FilterBlocks::cut(const Filter& filter, bool is_in_place) {
  for (int axis = 0; axis <= column_axis; ++axis) splits[axis] = {filter.output.shape[axis]};
  for (;;) {
    double bytes = double(channels) * size_of(filter.accumulator), least_added = 1;
    int best = kNoAxis;
    for (int axis = 0; axis <= column_axis; ++axis) {
      const Index length = splits[axis].total / splits[axis].parts;
      bytes *= double(splits[axis].largest() + halo[axis]);
      const bool is_row = axis == column_axis;
      const Index shortest = is_row       ? divide_up(kMinRowElements, channels)
                             : halo[axis] ? kSlidingRows
                                          : 1;
      const bool would_overwrite_halo = is_in_place && halo[axis];
      if (length < std::max(2 * shortest, halo[axis]) || would_overwrite_halo) continue;
      const double overhead = halo[axis] + (is_row ? kRowOverhead / channels : 0);
      const double added = overhead / (length + overhead);
      if (added >= least_added) continue;
      least_added = added;
      best = axis;
    }
    const bool fits = bytes <= caches().l2 / 2;
    const bool is_roomy = bytes <= kRoomyWindowBytes && least_added > kMaxAddedWork;
    if (fits || is_roomy || best == kNoAxis) return;
    splits[best].parts *= 2;
    count *= 2;
  }
}

Split FilterBlocks::strips(Index length) const {
  return has_strips ? Split::into(length, kSlidingRows, kSlidingRows) : Split{length};
}

}  // namespace convolt
