// The outputs that a transform spoiled, which are then computed again directly.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

#include "algorithms/problem.h"

namespace convolt {

// Some outputs of one image. In these axes a channel is a filter.
struct OutputBlock {
  Axes first, shape;
  Index row_step = 1, column_step = 1;

  Region bounds() const {
    return region_of(first, {shape.image, shape.channel, (shape.row - 1) * row_step + 1,
                             (shape.column - 1) * column_step + 1});
  }
};

// A coarse grid over the rows of the batch and the columns, for all filters alike. Any thread may
// mark it. The marks must not depend on the order of the tasks, or the result's bits would.
class RepairMask {
 public:
  // For an algorithm that never marks.
  RepairMask() = default;
  RepairMask(const Problem& problem, bool cuts_rows)
      : image_rows_(problem.rows.outputs()),
        rows_(problem.images * image_rows_),
        columns_(problem.columns.outputs()),
        band_rows_(divide_up(rows_, kMaxBands)),
        strip_columns_(cuts_rows ? round_up(divide_up(columns_, kMaxStrips), kNarrowest)
                                 : columns_),
        bands_(divide_up(rows_, band_rows_)) {}

  void mark(const OutputBlock& block) {
    const auto [first, last] = bands_of(block);
    for (Index band = first; band <= last; ++band) bands_[band] |= strips_of(block);
    any_ = true;
  }

  bool any() const { return any_; }

  // Whether marking the block would change nothing. Then there is no need to compute it either.
  bool covers(const OutputBlock& block) const {
    if (!any_) return false;
    const auto [first, last] = bands_of(block);
    for (Index band = first; band <= last; ++band) {
      if (strips_of(block) & ~bands_[band]) return false;
    }
    return true;
  }

  // Calls body(first output, shape) for rectangles that cover the marks. Whole images go together.
  template <class Body>
  void for_each_rectangle(const Body& body) const {
    for (Index top = 0, bottom; top < rows_; top = bottom) {
      const Strips strips = bands_[top / band_rows_];
      const Index row = top % image_rows_;
      const Index end = row ? top - row + image_rows_ : rows_;
      for (bottom = top + 1; bottom < end && bands_[bottom / band_rows_] == strips;) ++bottom;
      const Index images = std::max<Index>(1, (bottom - top) / image_rows_);
      const Index rows = std::min(bottom - top, image_rows_);
      bottom = top + images * rows;
      for (Index strip = 0, next; strip < kMaxStrips; strip = next + 1) {
        next = strip + std::countr_one(strips >> strip);
        if (next == strip) continue;
        const Index left = strip * strip_columns_;
        const Index right = std::min(next * strip_columns_, columns_);
        body(Axes{top / image_rows_, 0, row, left}, Axes{images, 0, rows, right - left});
      }
    }
  }

 private:
  using Strips = std::uint64_t;  // one bit for each strip of columns

  // A fixed number keeps memory bounded. Only a larger batch is marked more coarsely than by row.
  static constexpr Index kMaxBands = 2048, kMaxStrips = 64;
  // Columns that fill a register tile of the direct kernels.
  static constexpr Index kNarrowest = 32;

  std::pair<Index, Index> bands_of(const OutputBlock& block) const {
    const Index top = block.first.image * image_rows_ + block.first.row;
    return {top / band_rows_, (top + (block.shape.row - 1) * block.row_step) / band_rows_};
  }

  Strips strips_of(const OutputBlock& block) const {
    const Index right = block.first.column + (block.shape.column - 1) * block.column_step;
    const Strips first = Strips{1} << block.first.column / strip_columns_;
    const Strips last = Strips{1} << right / strip_columns_;
    return (last - first) | last;
  }

  Index image_rows_ = 0, rows_ = 0, columns_ = 0, band_rows_ = 0, strip_columns_ = 0;
  std::vector<std::atomic<Strips>> bands_;
  std::atomic<bool> any_ = false;
};

}  // namespace convolt
