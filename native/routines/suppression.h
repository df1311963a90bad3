// Non-maximum suppression.
#pragma once

#include <optional>

#include "program/operand.h"

namespace convolt {

// Each image's boxes are suppressed once for each class. All arrays are dense.
struct Suppression {
  DType dtype;  // of the boxes and the scores: float32 or float64
  Index images, classes, count;
  Buffer boxes;   // (images, count, 4): the low end on both axes, and then the high end
  Buffer scores;  // (images, classes, count)
  Index max_kept;
  double max_overlap;                    // as intersection over union
  std::optional<double> min_score;       // which a score must exceed
  std::optional<double> distance_power;  // with which distance lessens an overlap, if at all
  Buffer kept;                           // (images, classes, max_kept) indices, the best first
  Buffer kept_counts;                    // (images, classes)
};

// Of equal scores the first is the better. A NaN score is dropped, and a box that is empty or not
// finite overlaps nothing. Throws if an array is too small.
void suppress(const Suppression&);

}  // namespace convolt
