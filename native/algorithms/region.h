// Rectangular parts of arrays, in which tasks and instructions say what they write and read.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/view.h"

namespace convolt {

// The positions from `begin` up to, but without, `end`.
struct Range {
  Index begin = 0, end = 0;

  static Range starting_at(Index begin, Index count) { return {begin, begin + count}; }
  bool is_empty() const { return end <= begin; }
};

// One range per axis.
using Region = std::vector<Range>;

inline bool is_empty(const Region& region) { return std::ranges::any_of(region, &Range::is_empty); }

inline Region region_of(const Axes& first, const Axes& shape) {
  return {Range::starting_at(first.image, shape.image),
          Range::starting_at(first.channel, shape.channel),
          Range::starting_at(first.row, shape.row), Range::starting_at(first.column, shape.column)};
}

// Grows a region until it holds another one.
inline void enclose(Region& region, const Region& other) {
  if (is_empty(region)) region = other;
  for (std::size_t axis = 0; axis < region.size(); ++axis) {
    region[axis].begin = std::min(region[axis].begin, other[axis].begin);
    region[axis].end = std::max(region[axis].end, other[axis].end);
  }
}

}  // namespace convolt
