// Floats as 16-bit integers, each row with a scale of its own.
#pragma once

#include "kernels/integers.h"
#include "simd/integers.h"

namespace convolt {
namespace {

// The sum of a row's squares, spread over the lanes. `bits` collects those of its elements.
CONVOLT_INLINE Floats squares_of(const float* row, Index length, Ints& bits) {
  constexpr Index kCount = kLanes<float>;
  Floats even{}, odd{};
  const auto add = [&](Floats& sum, Floats x) CONVOLT_LAMBDA {
    sum = multiply_add(x, x, sum);
    bits |= Ints(x);
  };
  Index at = 0;
  for (; at + 2 * kCount <= length; at += 2 * kCount) {
    add(even, load(row + at));
    add(odd, load(row + at + kCount));
  }
  for (; at < length; at += kCount) add(even, load(row + at, smaller(kCount, length - at)));
  return even + odd;
}

CONVOLT_INLINE void round_row(const float* row, Index length, float factor, std::uint32_t* words) {
  constexpr Index kCount = kLanes<float>;
  Index at = 0;
  for (; at + 2 * kCount <= length; at += 2 * kCount, words += kCount) {
    const Floats first = load(row + at), second = load(row + at + kCount);
    store_as(words, narrowed(nearest(first * factor), nearest(second * factor)));
  }
  if (at == length) return;
  const Floats first = load(row + at, smaller(kCount, length - at));
  const Floats second =
      length - at > kCount ? load(row + at + kCount, length - at - kCount) : Floats{};
  store_as(words, narrowed(nearest(first * factor), nearest(second * factor)));
}

// As many rows go together as a vector has lanes, so that they share a root and a division.
void scale(const ScaleJob& given) {
  constexpr int kCount = kLanes<float>;
  // Within these, no square that matters has been flushed to zero, and no scale is near overflow.
  constexpr float kLeast = 1e-24f, kMost = 1e30f;
  const ScaleJob job = given;
  for (Index top = 0; top < job.rows; top += kCount) {
    const Index rows = smaller(kCount, job.rows - top);
    Floats squares[kCount] = {};
    for (Index row = 0; row < rows; ++row) {
      Ints bits{};
      const Floats sum = squares_of(job.input + (top + row) * job.input_step, job.length, bits);
      // A row is then zero only if all its elements are.
      squares[row] = (bits & 0x7FFFFFFF) != 0 ? sum + 1e-36f : sum;
    }
    transpose(squares);
    Floats total = squares[0];
    unrolled<kCount - 1>([&](int lane) CONVOLT_LAMBDA { total += squares[lane + 1]; });
    const Ints is_usual = (total > kLeast) & (total < kMost);
    const Floats steps = square_root(total) * float(1 / kInputLength);
    const Floats factors = is_usual ? 1 / steps : Floats{};
    const Floats scales = (is_usual | (total == 0)) ? steps : broadcast(__builtin_nanf(""));
    for (Index row = top; row < top + rows; ++row) {
      round_row(job.input + row * job.input_step, job.length, factors[row - top],
                job.words + row * job.step);
      job.scales[row * job.step] = scales[row - top];
    }
  }
}

}  // namespace
}  // namespace convolt
