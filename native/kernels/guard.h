// The passes with which algorithms/guard.h finds and corrects sums that rounding noise spoils.
#pragma once

#include "kernels/map.h"

namespace convolt {
namespace {

template <class V>
CONVOLT_INLINE V magnitude(V x) {
  return V(Bits<V>(x) & ~Bits<V>(-V{}));
}

template <class V>
CONVOLT_INLINE Element<V> largest_lane(V x) {
  return fold_lanes<kLanes<Element<V>> / 2>(x, [](V a, V b) { return at_least(a, b); })[0];
}

template <class V>
CONVOLT_INLINE bool any_lane(Bits<V> flags) {
  const auto either = [](V a, V b) { return V(Bits<V>(a) | Bits<V>(b)); };
  return Bits<V>(fold_lanes<kLanes<Element<V>> / 2>(V(flags), either))[0];
}

// For magnitudes below a quarter of the first number that has no fraction bits left.
template <class V>
CONVOLT_INLINE V nearest_integer(V x) {
  const V shift = constant<V>(sizeof(Element<V>) == 4 ? 0x1.8p23 : 0x1.8p52);
  return (x + shift) - shift;
}

// Calls body(values, chain) for the vectors of a run. The last is filled up with zeros. Four
// chains of results hide the latency of an operation.
template <class T, class Body>
CONVOLT_INLINE void for_each_vector(const T* run, Index length, const Body& body) {
  for (; length >= 4 * kLanes<T>; length -= 4 * kLanes<T>, run += 4 * kLanes<T>) {
    unrolled<4>([&](auto chain) CONVOLT_LAMBDA { body(load(run + chain * kLanes<T>), chain); });
  }
  for (; length >= kLanes<T>; length -= kLanes<T>, run += kLanes<T>) body(load(run), 0);
  if (length) body(load_first(run, length), 1);
}

template <class T>
double largest(const View& view, const Axes& shape) {
  using V = Vector<T>;
  V maxima[4] = {};
  const auto add = [&](V x, int chain)
                       CONVOLT_LAMBDA { maxima[chain] = at_least(maxima[chain], magnitude(x)); };
  for_each_plane<T>(view, shape, [&](T* run, Index count, Index step, Index length) CONVOLT_LAMBDA {
    for (; count; --count, run += step) for_each_vector(run, length, add);
  });
  return largest_lane(at_least(at_least(maxima[0], maxima[1]), at_least(maxima[2], maxima[3])));
}

template <class T>
bool all_integers(const View& view, const Axes& shape) {
  using V = Vector<T>;
  // Most data has a fraction early on, so a long run is taken in pieces.
  constexpr Index kPiece = 128 * kLanes<T>;
  bool integers = true;
  for_each_plane<T>(view, shape, [&](T* run, Index count, Index step, Index length) CONVOLT_LAMBDA {
    for (; count && integers; --count, run += step) {
      for (Index i = 0; i < length && integers; i += kPiece) {
        Bits<V> fractions{};
        for_each_vector(run + i, smaller(kPiece, length - i),
                        [&](V x, int) CONVOLT_LAMBDA { fractions |= nearest_integer(x) != x; });
        integers = !any_lane<V>(fractions);
      }
    }
  });
  return integers;
}

// Some sums that lie one vector wide, below each other or in the pixels of one row. They share
// their biases and limits.
template <class T>
struct Strip {
  Index offset, step, count;
  Index number;           // of the first lane, in row-major order
  Vector<T> bias, limit;  // the limit is negative in lanes that hold no sum
};

// Calls body(strip) until it returns false.
template <class T, class Body>
CONVOLT_INLINE void for_each_strip(const SumsJob& job, const Body& body) {
  // Few enough that a strip finds its cache lines where its neighbour left them.
  constexpr Index kMaxRows = 32;
  const T *biases = static_cast<const T*>(job.biases), *limits = static_cast<const T*>(job.limits);
  const bool down = job.is_one_filter;
  Vector<T> lanes;
  unrolled<kLanes<T>>([&](int lane) CONVOLT_LAMBDA { lanes[lane] = T(lane); });
  for (Index row = 0; row < job.rows; row += down ? kMaxRows : 1) {
    for (Index i = 0; i < job.length; i += kLanes<T>) {
      const Vector<T> limit = down ? broadcast(*limits) : load(limits + i);
      const Strip<T> strip{.offset = row * job.row_step + i,
                           .step = down ? job.row_step : job.run_step,
                           .count = down ? smaller(kMaxRows, job.rows - row) : job.runs,
                           .number = row * job.runs * job.length + i,
                           .bias = down ? broadcast(*biases) : load(biases + i),
                           .limit = lanes < T(job.length - i) ? limit : broadcast(T(-1))};
      if (!body(strip)) return;
    }
  }
}

template <class T>
void round_sums(const SumsJob& job) {
  using V = Vector<T>;
  for_each_strip<T>(job, [sums = static_cast<T*>(job.sums)](const Strip<T> strip) CONVOLT_LAMBDA {
    const auto each = [&](const auto& rounded) CONVOLT_LAMBDA {
      T* address = sums + strip.offset;
#pragma GCC unroll 2
      for (Index left = strip.count; left > 0; --left, address += strip.step) {
        store(address, rounded(load(address)));
      }
    };
    const Bits<V> rounds = strip.limit > 0;
    if (any_lane<V>(~rounds | (strip.bias != 0))) {
      each([&](V sum) { return rounds ? nearest_integer(sum - strip.bias) + strip.bias : sum; });
    } else {
      each([](V sum) { return nearest_integer(sum); });
    }
    return true;
  });
}

template <class T>
Index find_doubts(const SumsJob& given, Index* doubts, Index room) {
  using V = Vector<T>;
  const SumsJob job = given;  // or each store might change it
  T* const sums = static_cast<T*>(job.sums);
  const T* const reaches = static_cast<const T*>(job.reach);
  const V quiet = constant<V>(job.quiet);
  Index found = 0;
  for_each_strip<T>(job, [&](const Strip<T> strip) CONVOLT_LAMBDA {
    const auto near_zero = [&](Index offset) CONVOLT_LAMBDA {
      return magnitude(load(sums + offset)) < strip.limit;
    };
    const auto nearer = [&](Index offset) CONVOLT_LAMBDA {
      const V sum = load(sums + offset);
      return at_most(magnitude(sum - strip.bias), magnitude(sum));
    };
    const auto near_either = [&](Index offset)
                                 CONVOLT_LAMBDA { return nearer(offset) < strip.limit; };
    const auto doubtful = [&](Index offset) CONVOLT_LAMBDA {
      if (!reaches) return near_either(offset);
      const V reach = load(reaches + offset);
      store(sums + offset, reach > 0 ? load(sums + offset) : strip.bias);
      const V distance =
          reach > quiet ? nearer(offset) : constant<V>(-0.5);  // below a limit of zero
      return (reach > 0 ? distance : strip.limit) < strip.limit;
    };
    const auto any = [&](const auto& test) CONVOLT_LAMBDA {
      Bits<V> flags{};
      Index offset = strip.offset;
#pragma GCC unroll 4
      for (Index left = strip.count; left > 0; --left, offset += strip.step) flags |= test(offset);
      return any_lane<V>(flags);
    };
    // Nearly all strips have no doubt, so they get the cheapest test that can tell.
    const bool has_bias = any_lane<V>(strip.bias != 0);
    const auto has_doubts = [&]() CONVOLT_LAMBDA {
      if (reaches) return any(doubtful);
      return has_bias ? any(near_either) : any(near_zero);
    };
    if (!has_doubts()) return true;
    for (Index i = 0; i < strip.count; ++i) {
      const Bits<V> flags = doubtful(strip.offset + i * strip.step);
      if (!any_lane<V>(flags)) continue;
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        if (!flags[lane]) continue;
        if (found < room) doubts[found] = strip.number + i * job.length + lane;
        ++found;
      }
    }
    return found <= room;
  });
  return found;
}

// Up to a vector of elements that lie `step` apart, and zeros after them.
template <class From>
CONVOLT_INLINE Vector<From> gather(const From* from, Index step, Index count) {
  if (step == 1) return load(from, count);
  From lanes[kLanes<From>] = {};
  for (Index i = 0; i < count; ++i) lanes[i] = from[i * step];
  return load(lanes);
}

template <class From>
double dot_product(const View& first, const View& second, const Axes& shape) {
  using V = Vector<From>;
  const Axes a = first.strides, b = second.strides;
  const Index adjacent = a.column == 1 && b.column == 1 ? shape.column & -kLanes<From> : 0;
  V total{};
  for (Index channel = 0; channel < shape.channel; ++channel) {
    for (Index row = 0; row < shape.row; ++row) {
      const From* x = static_cast<const From*>(first.data) + channel * a.channel + row * a.row;
      const From* y = static_cast<const From*>(second.data) + channel * b.channel + row * b.row;
      V sum{};
      Index i = 0;
      // The products are not fused, so that equal and opposite ones cancel.
      for (; i < adjacent; i += kLanes<From>) sum += load(x + i) * load(y + i);
      for (; i < shape.column; i += kLanes<From>) {
        const Index count = smaller(kLanes<From>, shape.column - i);
        sum +=
            gather(x + i * a.column, a.column, count) * gather(y + i * b.column, b.column, count);
      }
      total += sum;
    }
  }
  return fold_lanes<kLanes<From> / 2>(total, [](V x, V y) { return x + y; })[0];
}

template <class T>
double dot(const View& first, const View& second, const Axes& shape) {
  if constexpr (std::is_same_v<T, float>) {
    if (first.dtype == DType::float16) return dot_product<Half>(first, second, shape);
  }
  return dot_product<T>(first, second, shape);
}

}  // namespace
}  // namespace convolt
