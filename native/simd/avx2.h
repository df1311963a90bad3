// AVX2 with FMA and F16C. portable.h says what each operation does.
#pragma once

#include <immintrin.h>

namespace convolt {
namespace {

constexpr int kVectorBytes = 32, kRegisters = 16;

}  // namespace
}  // namespace convolt

#define CONVOLT_INTRINSIC(name) _mm256_##name
#include "simd/x86.h"

namespace convolt {
namespace {

inline Floats load(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
inline void store(Half* to, Floats values) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

// Masked stores are left out: they take a dozen cycles on AMD.
inline __m256i first_words(Index count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(int(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
inline Floats load_first(const float* from, Index count) {
  return _mm256_maskload_ps(from, first_words(count));
}
inline Doubles load_first(const double* from, Index count) {
  return _mm256_maskload_pd(from, first_words(2 * count));
}

}  // namespace
}  // namespace convolt
