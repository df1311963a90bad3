// The vector type that kernels are written over. Everything here and in kernels/ has internal
// linkage: the linker must never pick a copy compiled for a wider instruction set than the CPU's.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "platform/sizes.h"

#define CONVOLT_INLINE inline __attribute__((always_inline))
#define CONVOLT_LAMBDA __attribute__((always_inline))

namespace convolt {
namespace {
enum class Half : std::uint16_t {};  // the bits of a float16
}
}  // namespace convolt

#include CONVOLT_SIMD_HEADER

namespace convolt {
namespace {

// A lane of two 16-bit integers, or of four bytes. The sums of either are in a lane of the same
// type.
using Pair = std::uint32_t;
using Quad = std::int32_t;
using Pairs = Pair __attribute__((vector_size(kVectorBytes)));
using Ints = Quad __attribute__((vector_size(kVectorBytes)));

// The vector that elements of type T are computed in.
template <class T>
using Vector = std::conditional_t<
    std::is_same_v<T, double>, Doubles,
    std::conditional_t<std::is_same_v<T, Pair>, Pairs,
                       std::conditional_t<std::is_same_v<T, Quad>, Ints, Floats>>>;
template <class V>
using Element = std::remove_cvref_t<decltype(V{}[0])>;
// Integers as wide as the elements, as a comparison yields them.
template <class V>
using Bits = decltype(V{} < V{});
template <class T>
constexpr int kLanes = std::is_same_v<T, double> ? kVectorBytes / 8 : kVectorBytes / 4;

CONVOLT_INLINE constexpr Index smaller(Index a, Index b) { return a < b ? a : b; }

template <int Value>
using Number = std::integral_constant<int, Value>;

// Calls body(0) ... body(Count - 1) with compile-time constants, so that arrays stay in registers.
template <int Count, class Body>
CONVOLT_INLINE void unrolled(const Body& body) {
  [&]<int... I>(std::integer_sequence<int, I...>)
      CONVOLT_LAMBDA { (body(Number<I>{}), ...); }(std::make_integer_sequence<int, Count>{});
}

template <class T>
CONVOLT_INLINE Vector<T> broadcast(T value) {
  return value - Vector<T>{};  // unlike adding zero, this is no operation at all
}

// Unlike memcpy, a store of this type tells the compiler that it changes no pointer or count.
using UnalignedFloats __attribute__((aligned(4))) = Floats;
using UnalignedDoubles __attribute__((aligned(8))) = Doubles;

CONVOLT_INLINE Floats load(const float* from) {
  return *reinterpret_cast<const UnalignedFloats*>(from);
}
CONVOLT_INLINE Doubles load(const double* from) {
  return *reinterpret_cast<const UnalignedDoubles*>(from);
}
CONVOLT_INLINE void store(float* to, Floats values) {
  *reinterpret_cast<UnalignedFloats*>(to) = values;
}
CONVOLT_INLINE void store(double* to, Doubles values) {
  *reinterpret_cast<UnalignedDoubles*>(to) = values;
}

using UnalignedPairs __attribute__((aligned(4))) = Pairs;
using UnalignedInts __attribute__((aligned(4))) = Ints;

CONVOLT_INLINE Pairs load(const Pair* from) {
  return *reinterpret_cast<const UnalignedPairs*>(from);
}
CONVOLT_INLINE Ints load(const Quad* from) { return *reinterpret_cast<const UnalignedInts*>(from); }
CONVOLT_INLINE void store(Pair* to, Pairs values) {
  *reinterpret_cast<UnalignedPairs*>(to) = values;
}
CONVOLT_INLINE void store(Quad* to, Ints values) { *reinterpret_cast<UnalignedInts*>(to) = values; }

// An aligned store past the caches, which spares reading the line first. Other threads see it only
// after end_streams(). Arm's cores notice such runs of stores by themselves.
template <class T>
CONVOLT_INLINE void stream(T* to, Vector<T> values) {
#if defined(__AVX2__)
  asm volatile("vmovntps %1, %0" : "=m"(*reinterpret_cast<Vector<T>*>(to)) : "v"(values));
#else
  store(to, values);
#endif
}
CONVOLT_INLINE void end_streams() {
#if defined(__AVX2__)
  asm volatile("sfence" ::: "memory");
#endif
}

CONVOLT_INLINE void prefetch_for_writing(const void* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(line));  // which Haswell takes as no operation
#else
  __builtin_prefetch(line, 1);
#endif
}

// Copies fewer elements than a vector has, in pieces of fixed size.
template <class T, int Piece = kLanes<T> / 2>
CONVOLT_INLINE void copy_few(const T* from, T* to, Index count) {
  if (count & Piece) __builtin_memcpy(to, from, Piece * sizeof(T));
  if constexpr (Piece > 1) {
    copy_few<T, Piece / 2>(from + (count & Piece), to + (count & Piece), count);
  }
}

// These two touch only the first `count` elements, fewer than a vector's.
template <class T>
CONVOLT_INLINE Vector<T> load_first(const T* from, Index count) {
  T lanes[kLanes<T>] = {};
  copy_few(from, lanes, count);
  return load(lanes);
}
template <class T>
CONVOLT_INLINE void store_first(T* to, Vector<T> values, Index count) {
  T lanes[kLanes<T>];
  store(lanes, values);
  copy_few(lanes, to, count);
}

// These two touch the first `count` elements, which may be a whole vector.
template <class T>
CONVOLT_INLINE Vector<T> load(const T* from, Index count) {
  return count == kLanes<T> ? load(from) : load_first(from, count);
}
template <class T>
CONVOLT_INLINE void store(T* to, Vector<T> values, Index count) {
  if (count == kLanes<T>) {
    store(to, values);
  } else {
    store_first(to, values, count);
  }
}

// Lane i of the result is lane source(i) of a and b laid end to end. `Source` captures nothing.
template <class V, class Source>
CONVOLT_INLINE V shuffle(V a, V b, Source) {
  return [&]<int... I>(std::integer_sequence<int, I...>) CONVOLT_LAMBDA {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Source{}(I)...);
#else
    return __builtin_shuffle(a, b, Bits<V>{std::integral_constant<int, Source{}(I)>::value...});
#endif
  }(std::make_integer_sequence<int, kLanes<Element<V>>>{});
}

// Transposes a square of vectors in log2(lanes) rounds. Shuffles are cheapest within 128 bits, so
// the first rounds zip there, and the rest exchange whole pieces.
template <class V, int Lanes, int Distance = 1>
CONVOLT_INLINE void transpose(V (&rows)[Lanes]) {
  static constexpr int kPiece = 16 / sizeof(Element<V>);
  constexpr int kApart = Distance < kPiece ? kPiece / 2 / Distance : Distance;
  unrolled<Lanes>([&](auto row) CONVOLT_LAMBDA {
    if constexpr (!(row & kApart)) {
      const V a = rows[row], b = rows[row + kApart];
      unrolled<2>([&](auto half) CONVOLT_LAMBDA {
        static constexpr int kHalf = half;
        rows[row + kHalf * kApart] = shuffle(a, b, [](int lane) {
          if (Distance < kPiece) {
            return lane / kPiece * kPiece + (kHalf * kPiece + lane % kPiece) / 2 + lane % 2 * Lanes;
          }
          return (lane & ~Distance) + kHalf * Distance + (lane & Distance ? Lanes : 0);
        });
      });
    }
  });
  if constexpr (2 * Distance < Lanes) transpose<V, Lanes, 2 * Distance>(rows);
}

// Watches values go by, at one operation each, for a NaN or an infinity.
template <class T>
struct FiniteCheck {
  Vector<T> residue{};

  CONVOLT_INLINE void add(Vector<T> values) {
    residue = multiply_add(values, Vector<T>{}, residue);
  }
  bool passed() const {
    T total = 0;
    for (int lane = 0; lane < kLanes<T>; ++lane) total += residue[lane];
    return total == 0;
  }
};

}  // namespace
}  // namespace convolt
