// How a filter's output is cut into blocks, and how the window of one block lies in memory.
#pragma once

#include <array>

#include "algorithms/tiling.h"
#include "filters/filter.h"

namespace convolt {

constexpr int kMaxFilterRank = 32;
using Position = std::array<Index, kMaxFilterRank>;

// A block is done in strips, each through all passes, so that what lies between those stays in L1.
// The window and the results of the passes all have the same strides. None of it follows the
// threads.
struct FilterBlocks {
  static constexpr int kNoAxis = -1;

  FilterBlocks(const Filter&, Index lanes);

  // Calls body(position, offset) for each row of a region. Along `tiled_axis` it takes only the
  // first of every kSlidingRows, and the last of those tiles moves back to end with the region.
  template <class Body>
  void for_each_row(const Position& extents, int tiled_axis, const Body& body) const {
    Position position{};
    const auto visit = [&](const auto& self, int axis, Index offset) -> void {
      if (axis == column_axis) return body(position, offset);
      const Index step = axis == tiled_axis ? kSlidingRows : 1;
      for (Index next = 0; next < extents[axis]; next += step) {
        position[axis] = std::min(next, extents[axis] - step);
        self(self, axis + 1, offset + position[axis] * strides[axis]);
      }
    };
    visit(visit, 0, 0);
  }

  // The strips of a block that is so long on the strip axis.
  Split strips(Index length) const;

  const int column_axis;
  const Index channels;
  Position halo{};  // the inputs that a window has beyond one for each output
  std::array<Split, kMaxFilterRank> splits;
  Index count = 1;
  Position strides{};
  int strip_axis = 0;
  bool has_strips = false;
  Index row_elements, window_elements, strip_elements;  // each with room for whole tiles

 private:
  void cut(const Filter&, bool is_in_place);
};

}  // namespace convolt
