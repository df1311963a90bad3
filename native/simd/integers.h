// Vectors of integers, for every instruction set. The portable form, at the end, says what each
// operation does. CONVOLT_DOT_PRODUCTS stands for VNNI, or for Arm's dot product.
#pragma once

#include "simd/vector.h"

namespace convolt {
namespace {

using Shorts = std::int16_t __attribute__((vector_size(kVectorBytes)));
using Bytes = std::uint8_t __attribute__((vector_size(kVectorBytes)));

// Any vector, from and to any address.
template <class V>
CONVOLT_INLINE V load_as(const void* from) {
  V values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}
template <class V>
CONVOLT_INLINE void store_as(void* to, V values) {
  __builtin_memcpy(to, &values, sizeof values);
}

#if defined(__AVX2__)

#if defined(__AVX512F__)
using Raw = __m512i;
#define CONVOLT_VNNI(name) name
#else
using Raw = __m256i;
#define CONVOLT_VNNI(name) "%{vex%} " name
#endif

constexpr bool kQuadsAreSigned = false;
#if defined(CONVOLT_DOT_PRODUCTS)
constexpr bool kHasQuads = true;
constexpr int kSpareRegisters = 0;

inline Pairs add_product(Pairs sum, Pairs a, Pairs b) {
  asm volatile(CONVOLT_VNNI("vpdpwssd") " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
inline Ints add_product(Ints sum, Ints inputs, Ints weights) {
  asm volatile(CONVOLT_VNNI("vpdpbusd") " %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
  return sum;
}
#else
// The only other way to multiply bytes saturates.
constexpr bool kHasQuads = false;
constexpr int kSpareRegisters = 1;

inline Pairs add_product(Pairs sum, Pairs a, Pairs b) {
  Pairs product;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum), "=&v"(product)
               : "v"(a), "v"(b));
  return sum;
}
#endif

inline Ints nearest(Floats x) { return Ints(CONVOLT_INTRINSIC(cvtps_epi32)(x)); }

#if defined(__AVX512F__)
inline Ints widened(const std::uint8_t* from) {
  return Ints(_mm512_cvtepu8_epi32(load_as<__m128i>(from)));
}
inline Raw in_order_by_halves(Raw x) {
  return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), x);
}
inline Raw in_order_by_quarters(Raw x) {
  return _mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), x);
}
inline Raw repeated_sixteen(const void* from) {
  return _mm512_broadcast_i32x4(load_as<__m128i>(from));
}
#else
inline Ints widened(const std::uint8_t* from) {
  return Ints(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}
// Packing works within 128 bits, and these two put the pieces back in order.
inline Raw in_order_by_halves(Raw x) { return _mm256_permute4x64_epi64(x, 0xD8); }
inline Raw in_order_by_quarters(Raw x) {
  return _mm256_permutevar8x32_epi32(x, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
inline Raw repeated_sixteen(const void* from) {
  return _mm256_broadcastsi128_si256(load_as<__m128i>(from));
}
#endif

inline Raw packed(Ints a, Ints b) { return CONVOLT_INTRINSIC(packs_epi32)(Raw(a), Raw(b)); }
inline Shorts narrowed(Ints a, Ints b) { return Shorts(in_order_by_halves(packed(a, b))); }
CONVOLT_INLINE Bytes saturated(const Floats (&x)[4], Shorts zero_point) {
  // A number too large for int32 would become the smallest.
  const auto whole = [&](int k) CONVOLT_LAMBDA { return nearest(at_most(x[k], broadcast(512.f))); };
  const auto half = [&](int k) CONVOLT_LAMBDA {
    return CONVOLT_INTRINSIC(adds_epi16)(packed(whole(k), whole(k + 1)), Raw(zero_point));
  };
  return Bytes(in_order_by_quarters(CONVOLT_INTRINSIC(packus_epi16)(half(0), half(2))));
}

// A shuffle looks up sixteen entries, and gives zero where the index has its top bit set.
CONVOLT_INLINE Bytes looked_up(const std::uint8_t* table, Bytes indices) {
  Bytes found{};
  unrolled<16>([&](int part) CONVOLT_LAMBDA {
    const Raw own = CONVOLT_INTRINSIC(adds_epu8)(Raw(indices), Raw(Bytes{} + 0x70));
    found |= Bytes(CONVOLT_INTRINSIC(shuffle_epi8)(repeated_sixteen(table + 16 * part), own));
    indices -= 16;
    asm(""
        : "+v"(indices), "+v"(found));  // or each step gets a constant, and a register, of its own
  });
  return found;
}

#elif defined(CONVOLT_NEON)

constexpr bool kQuadsAreSigned = true;
constexpr int kSpareRegisters = 2;

inline Pairs add_product(Pairs sum, Pairs a, Pairs b) {
  const int16x8_t x = int16x8_t(a), y = int16x8_t(b);
  return sum + Pairs(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
#if defined(CONVOLT_DOT_PRODUCTS)
constexpr bool kHasQuads = true;
inline Ints add_product(Ints sum, Ints inputs, Ints weights) {
  return Ints(vdotq_s32(int32x4_t(sum), int8x16_t(inputs), int8x16_t(weights)));
}
#else
constexpr bool kHasQuads = false;
#endif

inline Ints nearest(Floats x) { return Ints(vcvtnq_s32_f32(x)); }
inline Ints widened(const std::uint8_t* from) {
  const uint8x8_t bytes = vcreate_u8(load_as<std::uint32_t>(from));
  return Ints(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
}
inline Shorts narrowed(Ints a, Ints b) { return Shorts(vuzp1q_s16(int16x8_t(a), int16x8_t(b))); }
CONVOLT_INLINE Bytes saturated(const Floats (&x)[4], Shorts zero_point) {
  const auto half = [&](int k) CONVOLT_LAMBDA {
    const int16x8_t both =
        vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(x[k])), vcvtnq_s32_f32(x[k + 1]));
    return vqaddq_s16(both, int16x8_t(zero_point));
  };
  return Bytes(vqmovun_high_s16(vqmovun_s16(half(0)), half(2)));
}
CONVOLT_INLINE Bytes looked_up(const std::uint8_t* table, Bytes indices) {
  Bytes found{};
  unrolled<4>([&](int part) CONVOLT_LAMBDA {
    const Bytes own = indices - std::uint8_t(64 * part);
    found |= Bytes(vqtbl4q_u8(vld1q_u8_x4(table + 64 * part), uint8x16_t(own)));
  });
  return found;
}

#else

// Here quadruples serve only to test the code that other CPUs run.
constexpr bool kHasQuads = true;
constexpr bool kQuadsAreSigned = false;  // the inputs; the weights always are
constexpr int kSpareRegisters = 2;       // that a product needs

// Adds the two products of each lane's signed halves. Sums wrap around.
inline Pairs add_product(Pairs sum, Pairs a, Pairs b) {
  const auto low = [](Pairs x) { return Pairs(Ints(x << 16) >> 16); };
  const auto high = [](Pairs x) { return Pairs(Ints(x) >> 16); };
  return sum + low(a) * low(b) + high(a) * high(b);
}
// Adds the four products of each lane's bytes.
inline Ints add_product(Ints sum, Ints inputs, Ints weights) {
  constexpr std::uint32_t kEven = 0x00FF00FF;
  using Halves = std::uint16_t __attribute__((vector_size(kVectorBytes)));
  const Pairs even = Pairs(Shorts(Halves(weights) << 8) >> 8), odd = Pairs(Shorts(weights) >> 8);
  const Pairs half = add_product(Pairs(sum), Pairs(inputs) & kEven, even);
  return Ints(add_product(half, Pairs(inputs) >> 8 & kEven, odd));
}

// Ties go to the even number. For magnitudes below 2^22.
inline Ints nearest(Floats x) { return Ints(Pairs(x + 0x1.8p23f) - 0x4B400000); }

inline Ints widened(const std::uint8_t* from) {
  Ints values{};
  for (int lane = 0; lane < kLanes<float>; ++lane) values[lane] = from[lane];
  return values;
}

// The lanes of these vectors, which all fit, one after another.
template <class Narrow, class... Wide>
inline Narrow joined(Wide... parts) {
  Narrow values{};
  int lane = 0;
  for (const Ints part : {parts...}) {
    for (int from = 0; from < kLanes<float>; ++from) values[lane++] = part[from];
  }
  return values;
}
inline Shorts narrowed(Ints a, Ints b) { return joined<Shorts>(a, b); }

// The nearest whole numbers with a zero point added, within the range of a byte.
inline Bytes saturated(const Floats (&x)[4], Shorts zero_point) {
  const Floats low = broadcast(float(-zero_point[0]));
  const auto whole = [&](int k) {
    return nearest(at_most(at_least(x[k], low), low + 255)) + int(zero_point[0]);
  };
  return joined<Bytes>(whole(0), whole(1), whole(2), whole(3));
}

// In a table of 256 bytes.
inline Bytes looked_up(const std::uint8_t* table, Bytes indices) {
  for (int lane = 0; lane < kVectorBytes; ++lane) indices[lane] = table[indices[lane]];
  return indices;
}

#endif

}  // namespace
}  // namespace convolt
