// Plain vector extensions, for any CPU. Every instruction set's header has these operations, and
// may also overload load_first and store_first of vector.h.
#pragma once

#include <cstdint>

namespace convolt {
namespace {

#if defined(CONVOLT_PORTABLE_AS_AVX512)  // to test those tiles and shuffles on any CPU
constexpr int kVectorBytes = 64, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif
constexpr bool kMultipliesByLane = false;  // whether add_product takes a plain number
using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

// a * b + c, rounded once where the CPU can.
template <class V>
inline V multiply_add(V a, V b, V c) {
  return a * b + c;
}

// sum + a * b, in a register tile.
inline Floats add_product(Floats sum, Floats a, Floats b) { return multiply_add(a, b, sum); }
inline Doubles add_product(Doubles sum, Doubles a, Doubles b) { return multiply_add(a, b, sum); }

// Both keep a NaN in x.
template <class V>
inline V at_least(V x, V low) {
  return low > x ? low : x;
}
template <class V>
inline V at_most(V x, V high) {
  return high < x ? high : x;
}

template <class V>
inline V square_root(V x) {
  for (unsigned lane = 0; lane < sizeof x / sizeof x[0]; ++lane) x[lane] = __builtin_sqrt(x[lane]);
  return x;
}

using Words = std::uint32_t __attribute__((vector_size(kVectorBytes)));
using HalfWords = std::uint16_t __attribute__((vector_size(kVectorBytes / 2)));

constexpr std::uint32_t kRebias = (127 - 15) << 23;  // between the two exponent biases
constexpr int kDroppedBits = 23 - 10;

// Widens float16. No step makes a subnormal float, since those are flushed.
inline Floats load(const Half* from) {
  HalfWords narrow;
  __builtin_memcpy(&narrow, from, sizeof narrow);
  const Words bits = __builtin_convertvector(narrow, Words), magnitude = bits & 0x7fff;
  const Words normal = (magnitude << kDroppedBits) + kRebias;
  const Words subnormal = Words(Floats(normal + (1 << 23)) - 0x1p-14f);
  const Words finite = magnitude < 0x400 ? subnormal : normal;
  const Words wide = magnitude >= 0x7c00 ? normal + kRebias : finite;
  return Floats(wide | (bits & 0x8000) << 16);
}

// Narrows to the nearest float16, ties to even.
inline void store(Half* to, Floats values) {
  const Words magnitude = Words(values) & 0x7fffffff;
  const Floats size = Floats(magnitude), one_half = Floats{} + 0.5f;
  const Words odd = magnitude >> kDroppedBits & 1;
  const Words normal = (magnitude - kRebias + 0xfff + odd) >> kDroppedBits;
  // Floats near a half are spaced like float16 subnormals, so the addition does the rounding.
  const Words subnormal = Words(size + one_half) - Words(one_half);
  const Words special = size == size ? Words{} + 0x7c00 : Words{} + 0x7e00;
  const Words large = size < 0x1p16f ? normal : special;
  const Words bits = size < 0x1p-14f ? subnormal : large;
  const HalfWords narrow =
      __builtin_convertvector(bits | (Words(values) >> 16 & 0x8000), HalfWords);
  __builtin_memcpy(to, &narrow, sizeof narrow);
}

}  // namespace
}  // namespace convolt
