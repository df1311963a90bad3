// AVX2 with FMA and F16C. portable.h says what each operation does.
#pragma once

#include <immintrin.h>

namespace convolt {
namespace {

constexpr int kVectorBytes = 32, kRegisters = 16;
constexpr bool kMultipliesByLane = false;
using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }

// In assembly, or compilers load an operand anew for each use, and loads become the limit.
inline Floats add_product(Floats sum, Floats a, Floats b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
inline Doubles add_product(Doubles sum, Doubles a, Doubles b) {
  asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

inline Floats at_least(Floats x, Floats low) { return _mm256_max_ps(low, x); }
inline Doubles at_least(Doubles x, Doubles low) { return _mm256_max_pd(low, x); }
inline Floats at_most(Floats x, Floats high) { return _mm256_min_ps(high, x); }
inline Doubles at_most(Doubles x, Doubles high) { return _mm256_min_pd(high, x); }
inline Floats square_root(Floats x) { return _mm256_sqrt_ps(x); }
inline Doubles square_root(Doubles x) { return _mm256_sqrt_pd(x); }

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
