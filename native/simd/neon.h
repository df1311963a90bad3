// 64-bit Arm. portable.h says what each operation does.
#pragma once

#include <arm_neon.h>

namespace convolt {
namespace {

constexpr int kVectorBytes = 16, kRegisters = 32;
using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

inline Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }

template <class V>
inline V add_product(V sum, V a, V b) {
  return multiply_add(a, b, sum);
}

inline Floats at_least(Floats x, Floats low) { return vmaxq_f32(x, low); }
inline Doubles at_least(Doubles x, Doubles low) { return vmaxq_f64(x, low); }
inline Floats at_most(Floats x, Floats high) { return vminq_f32(x, high); }
inline Doubles at_most(Doubles x, Doubles high) { return vminq_f64(x, high); }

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
