// The passes with which algorithms/guard.h finds and mends the sums that a transform's noise
// spoils.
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
CONVOLT_INLINE V nearest_whole(V x) {
  const V shift = constant<V>(sizeof(Element<V>) == 4 ? 0x1.8p23 : 0x1.8p52);
  return (x + shift) - shift;
}

// The largest magnitude of measure(x) in a run. Lanes past its end are measured as zeros.
template <class T, class Measure>
CONVOLT_INLINE Vector<T> largest_in_run(const T* run, Index length, const Measure& measure) {
  using V = Vector<T>;
  const auto at = [&](Index i) CONVOLT_LAMBDA { return magnitude(measure(load(run + i))); };
  V most{};
  Index i = 0;
  // A tree of four hides the latency of a comparison.
  for (; i + 4 * kLanes<T> <= length; i += 4 * kLanes<T>) {
    const V first = at_least(at(i), at(i + kLanes<T>));
    const V second = at_least(at(i + 2 * kLanes<T>), at(i + 3 * kLanes<T>));
    most = at_least(most, at_least(first, second));
  }
  for (; i + kLanes<T> <= length; i += kLanes<T>) most = at_least(most, at(i));
  if (i < length) most = at_least(most, magnitude(measure(load_first(run + i, length - i))));
  return most;
}

template <class T>
double largest(const View& view, const Axes& shape) {
  using V = Vector<T>;
  V most{};
  for_each_plane<T>(view, shape, [&](T* run, Index count, Index step, Index length) CONVOLT_LAMBDA {
    for (; count; --count, run += step) {
      most = at_least(most, largest_in_run(run, length, [](V x) { return x; }));
    }
  });
  return largest_lane(most);
}

template <class T>
bool all_whole(const View& view, const Axes& shape) {
  using V = Vector<T>;
  // Most data has a fraction early on, so a long run is taken in pieces.
  constexpr Index kPiece = 64 * kLanes<T>;
  const auto fraction = [](V x) { return x - nearest_whole(x); };
  bool whole = true;
  for_each_plane<T>(view, shape, [&](T* run, Index count, Index step, Index length) CONVOLT_LAMBDA {
    for (; count && whole; --count, run += step) {
      for (Index i = 0; i < length && whole; i += kPiece) {
        whole = largest_lane(largest_in_run(run + i, smaller(kPiece, length - i), fraction)) == 0;
      }
    }
  });
  return whole;
}

// Calls body(offset in the sums, run, place in the run, lanes, bias, limit) for each vector of a
// row.
template <class T, class Body>
CONVOLT_INLINE void for_each_vector(const SumsJob& job, Index row, const Body& body) {
  const T *biases = static_cast<const T*>(job.biases), *limits = static_cast<const T*>(job.limits);
  const Index whole = job.length / kLanes<T> * kLanes<T>, rest = job.length - whole;
  if (job.is_one_filter) {
    const Vector<T> bias = broadcast(*biases), limit = broadcast(*limits);
    const Index start = row * job.row_step;
    for (Index i = 0; i < whole; i += kLanes<T>) body(start + i, 0, i, kLanes<T>, bias, limit);
    if (rest) body(start + whole, 0, whole, rest, bias, limit);
    return;
  }
  for (Index i = 0; i < job.length; i += kLanes<T>) {
    const Vector<T> bias = load(biases + i), limit = load(limits + i);
    const Index count = smaller(kLanes<T>, job.length - i);
    for (Index run = 0; run < job.runs; ++run) {
      body(row * job.row_step + run * job.run_step + i, run, i, count, bias, limit);
    }
  }
}

template <class T>
void round_sums(const SumsJob& given) {
  using V = Vector<T>;
  const SumsJob job = given;  // or each store might change it
  T* const sums = static_cast<T*>(job.sums);
  for (Index row = 0; row < job.rows; ++row) {
    for_each_vector<T>(job, row,
                       [&](Index offset, Index, Index, Index, V bias, V limit) CONVOLT_LAMBDA {
                         const V sum = load(sums + offset);
                         store(sums + offset, limit > 0 ? nearest_whole(sum - bias) + bias : sum);
                       });
  }
}

template <class T, bool KnowsReach>
Index list_doubts(const SumsJob job, Index* doubts, Index room) {
  using V = Vector<T>;
  T* const sums = static_cast<T*>(job.sums);
  const V quiet = constant<V>(job.quiet);
  V lanes;
  unrolled<kLanes<T>>([&](int lane) CONVOLT_LAMBDA { lanes[lane] = T(lane); });
  const auto doubtful = [&](Index offset, Index count, V bias, V limit) CONVOLT_LAMBDA {
    const V sum = load(sums + offset);
    Bits<V> flags = at_most(magnitude(sum - bias), magnitude(sum)) < limit;
    if constexpr (KnowsReach) {
      const V reach = load(static_cast<const T*>(job.reach) + offset);
      store(sums + offset, reach > 0 ? sum : bias);
      flags = (flags | (reach <= quiet)) & (reach > 0);
    }
    return count == kLanes<T> ? flags : flags & (lanes < T(count));
  };
  Index found = 0;
  for (Index row = 0; row < job.rows && found <= room; ++row) {
    Bits<V> in_row{};
    for_each_vector<T>(job, row,
                       [&](Index offset, Index, Index, Index count, V bias, V limit)
                           CONVOLT_LAMBDA { in_row |= doubtful(offset, count, bias, limit); });
    if (!any_lane<V>(in_row)) continue;
    for_each_vector<T>(job, row,
                       [&](Index offset, Index run, Index place, Index count, V bias, V limit) {
                         const Bits<V> flags = doubtful(offset, count, bias, limit);
                         if (!any_lane<V>(flags)) return;
                         for (int lane = 0; lane < kLanes<T>; ++lane) {
                           if (!flags[lane]) continue;
                           if (found < room)
                             doubts[found] = (row * job.runs + run) * job.length + place + lane;
                           ++found;
                         }
                       });
  }
  return found;
}

template <class T>
Index find_doubts(const SumsJob& job, Index* doubts, Index room) {
  return job.reach ? list_doubts<T, true>(job, doubts, room)
                   : list_doubts<T, false>(job, doubts, room);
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
  V total{};
  for (Index channel = 0; channel < shape.channel; ++channel) {
    for (Index row = 0; row < shape.row; ++row) {
      const From* x = static_cast<const From*>(first.data) + channel * a.channel + row * a.row;
      const From* y = static_cast<const From*>(second.data) + channel * b.channel + row * b.row;
      V sum{};
      for (Index i = 0; i < shape.column; i += kLanes<From>) {
        const Index count = smaller(kLanes<From>, shape.column - i);
        // Not fused, so that equal and opposite products cancel.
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
    if (first.type == Type::float16) return dot_product<Half>(first, second, shape);
  }
  return dot_product<T>(first, second, shape);
}

}  // namespace
}  // namespace convolt
