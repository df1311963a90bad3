// Converts runs of elements between the accumulator and any other dtype but float16.
#pragma once

#include "kernels/kernels.h"
#include "simd/vector.h"

namespace convolt {
namespace {

// NaN becomes `low`.
template <class T>
CONVOLT_INLINE T clamped(T value, T low, T high) {
  value = value > low ? value : low;
  return value < high ? value : high;
}

// A float is truncated towards zero, and wraps around if it is too large for `To`.
template <class To, class From>
CONVOLT_INLINE To converted(From value, From nudge) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    value += clamped<From>(value * nudge, -0.25, 0.25);
    if constexpr (std::is_same_v<To, std::uint64_t>) {
      if (value >= 0x1p63 && value < 0x1p64) return To(value);
    }
    constexpr From kLargest = From(0x1p63 * (sizeof(From) == 4 ? 1 - 0x1p-24 : 1 - 0x1p-53));
    return To(std::int64_t(clamped<From>(value, -0x1p63, kLargest)));
  } else {
    return To(value);
  }
}

// Compilers make better code of this loop of fixed length than of their own vector conversions.
template <class From, class To>
__attribute__((noinline)) void convert_run(const From* __restrict from, Index from_step,
                                           To* __restrict to, Index to_step, Index length,
                                           From nudge) {
  constexpr Index kCount = kVectorBytes / smaller(sizeof(From), sizeof(To));
  if (from_step != 1 || to_step != 1 || length < kCount) {
    for (Index i = 0; i < length; ++i) to[i * to_step] = converted<To>(from[i * from_step], nudge);
    return;
  }
  for (Index next = 0; next < length; next += kCount) {
    const Index start = smaller(next, length - kCount);
    if constexpr (std::is_same_v<From, To>) {
      store(to + start, load(from + start));
    } else if constexpr (std::is_same_v<From, float> && sizeof(To) < 4) {
      // Every CPU converts vectors to 32 bits. Only a sum far too large for `To` overflows those.
      std::int32_t words[kCount];
      unrolled<kCount / kLanes<float>>([&](auto part) CONVOLT_LAMBDA {
        const Floats sums = load(from + start + part * kLanes<float>);
        const auto whole = __builtin_convertvector(sums + sums * nudge, Bits<Floats>);
        __builtin_memcpy(words + part * kLanes<float>, &whole, sizeof whole);
      });
      for (Index i = 0; i < kCount; ++i) to[start + i] = To(words[i]);
    } else {
      for (Index i = 0; i < kCount; ++i) to[start + i] = converted<To>(from[start + i], nudge);
    }
  }
}

template <class T>
void convert(const Run& from, const Run& to, Index length, double nudge) {
  const bool reads_other = to.dtype == (std::is_same_v<T, float> ? DType::float32 : DType::float64);
  const auto with = [&]<class Other>(Other) CONVOLT_LAMBDA {
    if (reads_other) {
      convert_run(static_cast<const Other*>(from.data), from.step, static_cast<T*>(to.data),
                  to.step, length, Other{});
    } else {
      convert_run(static_cast<const T*>(from.data), from.step, static_cast<Other*>(to.data),
                  to.step, length, T(nudge));
    }
  };
  switch (reads_other ? from.dtype : to.dtype) {
    case DType::float32:
      return with(float{});
    case DType::float64:
      return with(double{});
    case DType::uint8:
      return with(std::uint8_t{});
    case DType::int8:
      return with(std::int8_t{});
    case DType::uint16:
      return with(std::uint16_t{});
    case DType::int16:
      return with(std::int16_t{});
    case DType::uint32:
      return with(std::uint32_t{});
    case DType::int32:
      return with(std::int32_t{});
    case DType::uint64:
      return with(std::uint64_t{});
    case DType::int64:
      return with(std::int64_t{});
    case DType::float16:
      return;
  }
}

}  // namespace
}  // namespace convolt
