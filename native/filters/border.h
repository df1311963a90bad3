// What lies beyond the ends of an axis.
#pragma once

#include <limits>

#include "platform/sizes.h"

namespace convolt {

// Under SciPy's names. For a b c, `reflect` goes on with c b a, and `mirror` with b a.
enum class Border { constant, nearest, reflect, mirror, wrap };

// Neighbouring positions of an extended axis, which repeat source, source + step and so on.
struct Segment {
  static constexpr Index kConstant = -1;

  Index source, step, length;
};

// The longest segment that starts at a position, which may lie outside an axis of this size.
inline Segment segment_at(Index position, Index size, Border border) {
  if (position >= 0 && position < size) return {position, 1, size - position};
  const Index outside = position < 0 ? -position : std::numeric_limits<Index>::max();
  if (border == Border::constant) return {Segment::kConstant, 0, outside};
  if (border == Border::nearest || size == 1) return {position < 0 ? 0 : size - 1, 0, outside};
  const bool repeats_ends = border == Border::reflect;
  const Index period = border == Border::wrap ? size : 2 * (repeats_ends ? size : size - 1);
  const Index phase = (position % period + period) % period;
  if (phase < size) return {phase, 1, size - phase};
  return {period - phase - repeats_ends, -1, period - phase};
}

}  // namespace convolt
