// What a convolution computes, apart from how.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "algorithms/region.h"
#include "kernels/integers.h"

namespace convolt {

// The geometry along the rows or along the columns.
struct Dimension {
  Index size = 1, taps = 1, stride = 1, dilation = 1;
  Index before = 0, after = 0;  // zero padding; negative padding crops
  // Further taps of the weights, before and after these, that meet nothing but padding.
  Index dead_before = 0, dead_after = 0;

  Index reach() const { return (taps - 1) * dilation + 1; }
  Index outputs() const { return (size + before + after - reach()) / stride + 1; }
  // The input position under the first tap of an output.
  Index origin(Index output) const { return output * stride - before; }
  bool reads_padding() const { return before > 0 || origin(outputs() - 1) + reach() > size; }
  // The same input, of which only these outputs are wanted.
  Dimension part(Index first, Index count) const {
    const Index end = origin(first + count - 1) + reach();
    return {size, taps, stride, dilation, -origin(first), end - size, dead_before, dead_after};
  }
  Index stored_taps() const { return dead_before + taps + dead_after; }
  // The same outputs from fewer taps. At least one stays.
  Dimension without_dead_taps() const;
  // The inputs that some outputs read, without the padding.
  Range inputs_of(const Range& outputs) const {
    return {std::clamp<Index>(origin(outputs.begin), 0, size),
            std::clamp<Index>(origin(outputs.end - 1) + reach(), 0, size)};
  }
};

// The bias has the weights' dtype, unless those are integers. A residual has the output's.
struct DTypes {
  DType input, weight, accumulator, output;

  // Finds the accumulator. Throws if no kernel serves the combination.
  static DTypes of(DType input, DType weight, DType output);

  // Whether the input, or the output, must go through a copy that converts it.
  bool converts_input() const { return input != accumulator; }
  bool converts_output() const { return output != accumulator; }
};

// What a layer of integers has in place of a filter's bias.
struct QuantizedBias {
  std::int32_t offset = 0;
  float scale = 1;
};

// A layer of integers needs adjacent channels on both sides, and has no activation.
struct Quantization {
  int zero_point = 0;     // of the input. Without it, an input's magnitude is at most 255.
  Index largest_sum = 0;  // a bound on the magnitude of any sum of a filter's products
  Requantization requantization;
};

struct Problem {
  Index images = 1, channels = 1, filters = 1, groups = 1;
  Dimension rows, columns;
  DTypes dtypes{DType::float32, DType::float32, DType::float32, DType::float32};
  Axes input_strides, output_strides;
  // The weights' strides, with filters as images, within a group. Taps may be taken in reverse,
  // which makes a transposed convolution's weights a view of the forward ones.
  Axes weight_strides;
  Index group_stride = 0;
  bool reverses_taps = false;
  Activation activation;
  // The weights of the other layers, which pass through the caches between two runs of this one.
  Index other_weight_bytes = 0;
  std::shared_ptr<const Quantization> quantization{};  // exactly if the weights are integers

  Axes input_shape() const { return {images, channels, rows.size, columns.size}; }
  Axes output_shape() const { return {images, filters, rows.outputs(), columns.outputs()}; }
  Index group_channels() const { return channels / groups; }
  Index group_filters() const { return filters / groups; }
  bool depthwise() const { return groups == channels && groups == filters; }
  Index taps() const { return rows.taps * columns.taps; }
  // Whether it is more than 3x3. The taps of a phase of a transposed convolution are only some of
  // its kernel's, whose width then shows in the step between their rows.
  bool has_large_kernel() const {
    const auto [near, far] = std::minmax(weight_strides.row, weight_strides.column);
    return rows.stored_taps() * columns.stored_taps() > 9 || (reverses_taps && far > 3 * near);
  }
  // The number of products in one output.
  Index depth() const { return group_channels() * taps(); }
  double multiplies() const {
    return double(images) * rows.outputs() * columns.outputs() * filters * depth();
  }

  View input_view(const void* data) const {
    return {const_cast<void*>(data), dtypes.input, input_strides};
  }
  View output_view(const void* data) const {
    return {const_cast<void*>(data), dtypes.output, output_strides};
  }

  // The memory of the inputs under a block of outputs, or none unless they are most of one range.
  std::span<const std::byte> inputs_under(const View& input, const Axes& corner,
                                          const Axes& shape) const;

  // Whether the inputs under each output are adjacent as they lie.
  bool has_patches_in_place() const {
    return taps() == 1 && input_strides.channel == 1 && rows.before == 0 && columns.before == 0 &&
           !rows.reads_padding() && !columns.reads_padding();
  }
  // A 1x1 convolution with the same outputs, and with a channel for each pair of products.
  Problem as_pairs() const;

  // Leaves out the taps that meet only padding, as those of a large dilation may.
  Problem without_dead_taps() const;

  // From one filter, channel or tap to the next.
  Axes tap_strides() const;
  Index weight_offset(const Axes& position) const;

  // The inputs that some outputs read. Both have the axes (image, channel, row, column).
  Region input_region(const Region& outputs) const;

  // Throws unless the geometry is sound and every size can be addressed.
  void validate() const;
  // Validates, and makes all arrays C-contiguous, with the images in NCHW or NHWC.
  void make_contiguous(bool channels_last);
};

// The same convolution on the same memory, in the form that the kernels serve best.
class SimplifiedProblem : public Problem {
 public:
  // Throws unless the original is valid.
  explicit SimplifiedProblem(const Problem& original);

  // The smallest region of the original's output that holds a region of this one's.
  Region original_region(Region outputs) const;

 private:
  enum class Change { none, swaps_axes, joins_rows };

  Change change_ = Change::none;
  Index original_columns_;
};

// The caller's own arrays.
struct Parameters {
  const void* weight = nullptr;  // filters x group channels x row taps x column taps
  const void* bias = nullptr;    // one per filter, or null
};

}  // namespace convolt
