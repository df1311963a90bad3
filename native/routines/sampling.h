// Interpolation at places that only a run knows. It makes taps, and the resampling kernel sums
// them. All arrays are dense. Both functions throw if one is too small.
#pragma once

#include "filters/border.h"
#include "kernels/kernels.h"
#include "program/operand.h"

namespace convolt {

enum class Interpolation { nearest, linear, cubic };

struct PointSampling {
  DType dtype;  // of all arrays: float32 or float64
  Index images, channels, points;
  Sizes sizes;  // of one to three spatial axes
  Interpolation interpolation;
  Border border;
  Buffer input;        // (images, sizes..., channels)
  Buffer coordinates;  // (images, axes, points), where 0 is the centre of the first element
  Buffer weights;      // (images, points), or without data
  Buffer output;       // (images, points, channels)
};

void sample_points(const PointSampling&, const InstructionSet&);

// Cuts each region into bins, and averages bilinear samples within each.
struct RoiAlignment {
  DType dtype;  // of all arrays but the indices: float32 or float64
  Index images, height, width, channels, regions, rows, columns;
  Index samples;         // along each side of a bin, or zero for about one in each pixel
  Buffer input;          // (images, height, width, channels)
  Buffer boxes;          // (regions, 4): left, top, width and height, in the input's coordinates
  Buffer image_indices;  // (regions) int64
  Buffer output;         // (regions, channels, rows, columns)
};

void align_regions(const RoiAlignment&, const InstructionSet&);

}  // namespace convolt
