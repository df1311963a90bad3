// Strided four-dimensional arrays.
#pragma once

#include "kernels/dtype.h"

namespace convolt {

// One number per axis: a shape, a position, or strides in elements.
struct Axes {
  Index image = 0, channel = 0, row = 0, column = 0;

  bool operator==(const Axes&) const = default;
};

constexpr Index elements(const Axes& shape) {
  return shape.image * shape.channel * shape.row * shape.column;
}

constexpr Index offset_of(const Axes& position, const Axes& strides) {
  return position.image * strides.image + position.channel * strides.channel +
         position.row * strides.row + position.column * strides.column;
}

constexpr Axes planar_strides(const Axes& shape) {
  const Index plane = shape.row * shape.column;
  return {shape.channel * plane, plane, shape.column, 1};
}

constexpr Axes interleaved_strides(const Axes& shape) {
  const Index row = shape.column * shape.channel;
  return {shape.row * row, 1, row, shape.channel};
}

// Layout is nothing but strides, so NCHW, NHWC and a slice of either are all views.
struct View {
  void* data = nullptr;
  DType dtype = DType::float32;
  Axes strides;

  View shifted(Index elements) const {
    return {static_cast<std::byte*>(data) + elements * size_of(dtype), dtype, strides};
  }
  View at(const Axes& position) const { return shifted(offset_of(position, strides)); }
  View every(Index rows, Index columns) const {
    return {data,
            dtype,
            {strides.image, strides.channel, strides.row * rows, strides.column * columns}};
  }
};

}  // namespace convolt
