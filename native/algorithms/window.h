// The input under a block of outputs, copied to where a cache holds it. That copy settles padding,
// layout and float16, and leaves the register tiles no edge case.
#pragma once

#include <vector>

#include "algorithms/driver.h"

namespace convolt {

class Window {
 public:
  // For the tiling's largest block, with so many channels.
  Window(const Driver&, const DirectTiling&, Index channels);

  const Axes& strides() const { return strides_; }
  Index rows() const { return rows_.length; }
  Index bytes() const;
  // Between the inputs of neighbouring outputs.
  Axes output_steps() const;
  // From an output's first input to that of each tap.
  std::vector<Index> tap_offsets() const;

  // `corner` and `shape` are the outputs', but with the input's channels.
  void load(const View& input, const Axes& corner, const Axes& shape, const View& window,
            bool has_zeros = false) const;

 private:
  // Where the elements of one axis lie.
  struct AxisLayout {
    struct Segment {
      Index source, position, length;
    };
    std::vector<Segment> segments;
    std::vector<Index> tap_positions;
    Index step, advance, outputs, length = 0;

    AxisLayout(const WindowAxis&, Index block);
    Index length_for(const Segment& segment, Index block) const {
      return segment.length - (outputs - block) * advance;
    }
  };

  const Driver& driver_;
  const Index images_;
  const AxisLayout rows_, columns_;
  Axes strides_;
};

// Lists an offset for every so many rows and columns of a block, and returns their number. A slot
// that would overhang the block moves back, and covers some outputs a second time.
Index list_slots(const Axes& shape, const Axes& strides, Index slot_rows, Index slot_columns,
                 Index* table);

}  // namespace convolt
