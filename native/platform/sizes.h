// The integer type of sizes and offsets, and the arithmetic on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>

namespace convolt {

using Index = std::int64_t;

constexpr Index kCacheLine = 64;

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

}  // namespace convolt
