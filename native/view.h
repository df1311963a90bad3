// Strided four-dimensional arrays, and the arithmetic on their sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>

namespace convolt {

using Index = std::int64_t;

constexpr Index kCacheLine = 64;

// Each value is the size of an element in bytes.
enum class Type { float16 = 2, float32 = 4, float64 = 8 };

constexpr Index size_of(Type type) { return static_cast<Index>(type); }

// The type that sums are kept in.
constexpr Type arithmetic_type(Type type) { return type == Type::float16 ? Type::float32 : type; }

constexpr Index divide_up(Index value, Index unit) { return (value + unit - 1) / unit; }
constexpr Index round_up(Index value, Index unit) { return divide_up(value, unit) * unit; }

// A product of sizes that leaves room to add a few more without overflow.
inline Index checked_product(std::initializer_list<Index> factors) {
  Index product = 1;
  for (const Index factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product) || product > Index{1} << 58) {
      throw std::length_error("an array of this convolution is too large to address");
    }
  }
  return product;
}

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
  Type type = Type::float32;
  Axes strides;

  View shifted(Index elements) const {
    return {static_cast<std::byte*>(data) + elements * size_of(type), type, strides};
  }
  View at(const Axes& position) const { return shifted(offset_of(position, strides)); }
  View every(Index rows, Index columns) const {
    return {
        data, type, {strides.image, strides.channel, strides.row * rows, strides.column * columns}};
  }
};

}  // namespace convolt
