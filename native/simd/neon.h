// 64-bit Arm. portable.h says what each operation does.
#pragma once

#include <arm_neon.h>

#define CONVOLT_NEON

namespace convolt {
namespace {

constexpr int kVectorBytes = 16, kRegisters = 32;
constexpr bool kMultipliesByLane = true;
using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

inline Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }

inline Floats add_product(Floats sum, Floats a, Floats b) { return multiply_add(a, b, sum); }
inline Doubles add_product(Doubles sum, Doubles a, Doubles b) { return multiply_add(a, b, sum); }
// In assembly, or compilers first spread the number with a load that takes a vector pipe.
inline Floats add_product(Floats sum, Floats a, float b) {
  asm volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}
inline Doubles add_product(Doubles sum, Doubles a, double b) {
  asm volatile("fmla %0.2d, %1.2d, %2.d[0]" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}
inline Floats add_product(Floats sum, float a, Floats b) { return add_product(sum, b, a); }
inline Doubles add_product(Doubles sum, double a, Doubles b) { return add_product(sum, b, a); }

inline Floats at_least(Floats x, Floats low) { return vmaxq_f32(x, low); }
inline Doubles at_least(Doubles x, Doubles low) { return vmaxq_f64(x, low); }
inline Floats at_most(Floats x, Floats high) { return vminq_f32(x, high); }
inline Doubles at_most(Doubles x, Doubles high) { return vminq_f64(x, high); }
inline Floats square_root(Floats x) { return vsqrtq_f32(x); }
inline Doubles square_root(Doubles x) { return vsqrtq_f64(x); }

inline Floats load(const Half* from) {
  uint16x4_t bits;
  __builtin_memcpy(&bits, from, sizeof bits);
  return vcvt_f32_f16(vreinterpret_f16_u16(bits));
}
inline void store(Half* to, Floats values) {
  const uint16x4_t bits = vreinterpret_u16_f16(vcvt_f16_f32(values));
  __builtin_memcpy(to, &bits, sizeof bits);
}

}  // namespace
}  // namespace convolt
