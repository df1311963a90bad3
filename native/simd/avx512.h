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

}  // namespace
}  // namespace convolt

#define CONVOLT_INTRINSIC(name) _mm512_##name
#include "simd/x86.h"

namespace convolt {
namespace {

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
