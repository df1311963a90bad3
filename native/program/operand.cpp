#include "program/operand.h"

#include <string>

namespace convolt {
namespace {

Sizes sizes(const Axes& axes) { return {axes.image, axes.channel, axes.row, axes.column}; }

}  // namespace

void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

void Requirement::check(const Buffer& buffer) const {
  if (buffer.bytes < bytes) {
    throw std::invalid_argument("an array has " + std::to_string(buffer.bytes) +
                                " bytes, expected at least " + std::to_string(bytes));
  }
  const bool is_aligned = (std::uintptr_t(buffer.data) & (alignment - 1)) == 0;
  require(is_aligned, "an array is not aligned to the size of its elements");
  require(access == Access::read || buffer.is_writable, "an output array is read-only");
}

Requirement ArrayLayout::requirement(Access access, Index offset) const {
  require(shape.size() == strides.size(), "an operand does not have one stride for each axis");
  require(offset >= 0, "an operand starts before its buffer");
  Index last = checked_product({offset});
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    require(shape[axis] >= 1 && strides[axis] >= 0, "an operand is empty or runs backwards");
    last = checked_product({last + checked_product({shape[axis] - 1, strides[axis]})});
  }
  return {checked_product({last + 1, size_of(dtype)}), size_of(dtype), access};
}

void check_dense(const Buffer& buffer, DType dtype, const Sizes& shape, Access access) {
  Index bytes = size_of(dtype);
  for (const Index size : shape) {
    require(size >= 1, "an array is empty");
    bytes = checked_product({bytes, size});
  }
  Requirement{bytes, size_of(dtype), access}.check(buffer);
}

ArrayLayout input_layout(const Problem& problem) {
  return {problem.dtypes.input, sizes(problem.input_shape()), sizes(problem.input_strides)};
}

ArrayLayout output_layout(const Problem& problem) {
  return {problem.dtypes.output, sizes(problem.output_shape()), sizes(problem.output_strides)};
}

ArrayLayout weight_layout(const Problem& problem) {
  const Axes& strides = problem.weight_strides;
  return {problem.dtypes.weight,
          {problem.groups, problem.group_filters(), problem.group_channels(),
           problem.rows.stored_taps(), problem.columns.stored_taps()},
          {problem.group_stride, strides.image, strides.channel, strides.row, strides.column}};
}

ArrayLayout bias_layout(const Problem& problem) {
  static_assert(sizeof(QuantizedBias) == size_of(DType::int64));
  return {problem.quantization ? DType::int64 : problem.dtypes.weight, {problem.filters}, {1}};
}

}  // namespace convolt
