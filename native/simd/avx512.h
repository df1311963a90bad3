// AVX-512 F and DQ. portable.h says what each operation does.
#pragma once

// GCC 12 warns about the deliberately undefined vectors in its own header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace convolt {
namespace {

constexpr int kVectorBytes = 64, kRegisters = 32;
constexpr bool kMultipliesByLane = false;
using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }

// In assembly, or compilers load an operand anew for each use, and loads become the limit.
inline Floats add_product(Floats sum, Floats a, Floats b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
inline Doubles add_product(Doubles sum, Doubles a, Doubles b) {
  asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

inline Floats at_least(Floats x, Floats low) { return _mm512_max_ps(low, x); }
inline Doubles at_least(Doubles x, Doubles low) { return _mm512_max_pd(low, x); }
inline Floats at_most(Floats x, Floats high) { return _mm512_min_ps(high, x); }
inline Doubles at_most(Doubles x, Doubles high) { return _mm512_min_pd(high, x); }
inline Floats square_root(Floats x) { return _mm512_sqrt_ps(x); }
inline Doubles square_root(Doubles x) { return _mm512_sqrt_pd(x); }

inline Floats load(const Half* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
inline void store(Half* to, Floats values) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

inline unsigned first_lanes(Index count) { return (1u << count) - 1; }
inline Floats load_first(const float* from, Index count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
inline Doubles load_first(const double* from, Index count) {
  return _mm512_maskz_loadu_pd(first_lanes(count), from);
}
inline void store_first(float* to, Floats values, Index count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), values);
}
inline void store_first(double* to, Doubles values, Index count) {
  _mm512_mask_storeu_pd(to, first_lanes(count), values);
}

}  // namespace
}  // namespace convolt
