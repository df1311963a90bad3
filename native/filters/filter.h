// Linear filters of arrays of any rank and dtype, as SciPy has them.
#pragma once

#include <span>
#include <vector>

#include "filters/border.h"
#include "kernels/kernels.h"

namespace convolt {

// Strides are in elements, and may be negative. The last axis holds the channels of a pixel, which
// no pass mixes. The one before it is that of the columns.
struct FilterArray {
  std::byte* data;
  DType dtype;
  bool is_swapped;  // the bytes of each element
  std::vector<Index> shape, strides;
};

// A correlation with one kernel.
struct FilterPass {
  std::vector<Index> shape;
  std::span<const double> weights;  // in C order. Without any, it is a mean along one axis.
};

// Shapes and borders leave out the channels. No two passes have several taps along the same axis.
struct Filter {
  FilterArray input, output;
  std::vector<Border> borders;
  std::vector<Index> origin;  // the input position under the first tap of the first output
  std::vector<FilterPass> passes;
  DType accumulator;
  double fill;            // beyond a constant border, for each pass anew
  double nudge;           // see Kernels::convert
  bool skips_zeros;       // so that a NaN under a zero weight stays out of the sum
  bool rounds_each_pass;  // to the output's dtype
};

// The output is either the input itself, or apart from it. Throws if the filter is malformed.
void run_filter(const Filter&, const InstructionSet&);

}  // namespace convolt
