// What AVX2 and AVX-512 spell alike but for the prefix of their intrinsics. The header that
// includes this defines kVectorBytes and CONVOLT_INTRINSIC. portable.h says what each operation
// does.
#pragma once

namespace convolt {
namespace {

constexpr bool kMultipliesByLane = false;
using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

inline Floats multiply_add(Floats a, Floats b, Floats c) {
  return CONVOLT_INTRINSIC(fmadd_ps)(a, b, c);
}
inline Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
  return CONVOLT_INTRINSIC(fmadd_pd)(a, b, c);
}

// In assembly, or compilers load an operand anew for each use, and loads become the limit.
inline Floats add_product(Floats sum, Floats a, Floats b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
inline Doubles add_product(Doubles sum, Doubles a, Doubles b) {
  asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

inline Floats at_least(Floats x, Floats low) { return CONVOLT_INTRINSIC(max_ps)(low, x); }
inline Doubles at_least(Doubles x, Doubles low) { return CONVOLT_INTRINSIC(max_pd)(low, x); }
inline Floats at_most(Floats x, Floats high) { return CONVOLT_INTRINSIC(min_ps)(high, x); }
inline Doubles at_most(Doubles x, Doubles high) { return CONVOLT_INTRINSIC(min_pd)(high, x); }
inline Floats square_root(Floats x) { return CONVOLT_INTRINSIC(sqrt_ps)(x); }
inline Doubles square_root(Doubles x) { return CONVOLT_INTRINSIC(sqrt_pd)(x); }

}  // namespace
}  // namespace convolt
