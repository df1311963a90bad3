// Element-wise functions and their sums, on a block that is in cache.
#pragma once

#include "kernels/copy.h"
#include "kernels/kernels.h"
#include "simd/math.h"

namespace convolt {
namespace {

template <class V>
CONVOLT_INLINE V relu6(V x) {
  return at_most(at_least(x, V{}), constant<V>(6));
}

// An activation that fits in registers, with its constants as vectors.
template <class T>
struct VectorActivation {
  using V = Vector<T>;
  Function function;
  V parameter, upper_bound;

  CONVOLT_INLINE explicit VectorActivation(const Activation& activation)
      : function(activation.function),
        upper_bound(broadcast(function == Function::relu6 ? T(6) : T(__builtin_inf()))) {
    if constexpr (std::is_same_v<T, float>) {
      parameter = broadcast(activation.float_parameter);
    } else {
      parameter = broadcast(activation.parameter);
    }
  }

  CONVOLT_INLINE V leaky_relu(V x) const { return at_least(x, x * parameter); }
  // ReLU or ReLU6. Their parameter is zero, and a constant would hold a register all through a
  // tile.
  CONVOLT_INLINE V clamp(V x) const { return at_most(at_least(x, parameter), upper_bound); }
  CONVOLT_INLINE V operator()(V x) const {
    if (function == Function::none) return x;
    return function == Function::leaky_relu ? leaky_relu(x) : clamp(x);
  }
};

// From this x on, tanh(x / 2) and tanh(softplus(x)) round to one, and e^2x is still a float.
constexpr double kSaturation = 40;

template <class V>
CONVOLT_INLINE V hyperbolic_tangent(V x) {
  const V rest = Exponential<V>::up_to(x + x, kSaturation).minus_one();
  return rest / (rest + 2);
}

// tanh(softplus(x)) is n / (n + 2) with n = e^x (e^x + 2).
template <class V>
CONVOLT_INLINE V mish(V x) {
  const V power = Exponential<V>::up_to(x, kSaturation).value(), top = power * (power + 2);
  return x * (top / (top + 2));
}

// Both keep a NaN on either side.
template <class V>
CONVOLT_INLINE V maximum(V a, V b) {
  return b != b ? b : at_least(a, b);
}
template <class V>
CONVOLT_INLINE V minimum(V a, V b) {
  return b != b ? b : at_most(a, b);
}

// Reads one row of an operand. A repeated value is a vector that is read again and again.
template <class T>
struct RowReader {
  T repeated[kLanes<T>];
  const T* next;
  Index step = kLanes<T>;

  CONVOLT_INLINE RowReader(const Rows& rows, Index row)
      : next(static_cast<const T*>(rows.data) + row * rows.step) {
    if (!rows.repeats) return;
    store(repeated, broadcast(*next));
    next = repeated;
    step = 0;
  }
  CONVOLT_INLINE Vector<T> whole() {
    const T* from = next;
    next += step;
    return load(from);
  }
  // At most a whole vector.
  CONVOLT_INLINE Vector<T> next_few(Index count) {
    return count == kLanes<T> ? whole() : load_first(next, count);
  }
};

// An exponential is one long chain of operations. GCC interleaves two of them only if it is told to
// schedule instructions, which makes them a third faster.
#if defined(__clang__)
#define CONVOLT_INTERLEAVED __attribute__((noinline))
#else
#define CONVOLT_INTERLEAVED __attribute__((noinline, optimize("schedule-insns", "fp-contract=off")))
#endif

template <class T, class Body>
CONVOLT_INTERLEAVED void map_rows(const MapJob job, Body body) {
  constexpr Index kCount = kLanes<T>;
  for (Index row = 0; row < job.rows; ++row) {
    RowReader<T> first(job.first, row), second(job.second, row);
    T* output = static_cast<T*>(job.output.data) + row * job.output.step;
    Index left = job.columns;
    for (; left >= 2 * kCount; left -= 2 * kCount, output += 2 * kCount) {
      const Vector<T> one = body(first.whole(), second.whole());
      const Vector<T> other = body(first.whole(), second.whole());
      store(output, one);
      store(output + kCount, other);
    }
    for (; left > 0; left -= kCount, output += kCount) {
      const Index count = smaller(left, kCount);
      store(output, body(first.next_few(count), second.next_few(count)), count);
    }
  }
}

template <class T>
void map(const MapJob& job) {
  using V = Vector<T>;
  const auto apply = [&](auto body) { map_rows<T>(job, body); };
  switch (job.function) {
    case Function::none:
      return apply([](V x, V) CONVOLT_LAMBDA { return x; });
    case Function::relu:
      return apply([](V x, V) CONVOLT_LAMBDA { return at_least(x, V{}); });
    case Function::relu6:
      return apply([](V x, V) CONVOLT_LAMBDA { return relu6(x); });
    case Function::leaky_relu:
      return apply([](V x, V slope) CONVOLT_LAMBDA { return x < 0 ? x * slope : x; });
    case Function::sigmoid:
      return apply([](V x, V) CONVOLT_LAMBDA { return 1 / Exponential<V>::up_to(-x).plus_one(); });
    case Function::tanh:
      return apply([](V x, V) CONVOLT_LAMBDA { return hyperbolic_tangent(x); });
    case Function::swish:
      return apply([](V x, V) CONVOLT_LAMBDA { return x / Exponential<V>::up_to(-x).plus_one(); });
    case Function::hard_swish:
      return apply([](V x, V) CONVOLT_LAMBDA { return x * (relu6(x + 3) * constant<V>(1.0 / 6)); });
    case Function::mish:
      return apply([](V x, V) CONVOLT_LAMBDA { return mish(x); });
    case Function::gelu:
      return apply([](V x, V) CONVOLT_LAMBDA { return x * normal_distribution(x); });
    case Function::elu:
      return apply([](V x, V scale) CONVOLT_LAMBDA {
        return x < 0 ? scale * Exponential(negative_magnitude(x)).minus_one() : x;
      });
    case Function::softplus:
      return apply([](V x, V) CONVOLT_LAMBDA {
        return at_least(x, V{}) + log_one_plus(Exponential(negative_magnitude(x)).value());
      });
    case Function::absolute:
      return apply([](V x, V) CONVOLT_LAMBDA { return -negative_magnitude(x); });
    case Function::erf:
      return apply([](V x, V) CONVOLT_LAMBDA { return error_function(x); });
    case Function::exp:
      return apply([](V x, V) CONVOLT_LAMBDA { return exponential(x); });
    case Function::sqrt:
      return apply([](V x, V) CONVOLT_LAMBDA { return square_root(x); });
    case Function::add:
      return apply([](V a, V b) CONVOLT_LAMBDA { return a + b; });
    case Function::subtract:
      return apply([](V a, V b) CONVOLT_LAMBDA { return a - b; });
    case Function::multiply:
      return apply([](V a, V b) CONVOLT_LAMBDA { return a * b; });
    case Function::divide:
      return apply([](V a, V b) CONVOLT_LAMBDA { return a / b; });
    case Function::maximum:
      return apply([](V a, V b) CONVOLT_LAMBDA { return maximum(a, b); });
    case Function::minimum:
      return apply([](V a, V b) CONVOLT_LAMBDA { return minimum(a, b); });
    case Function::gate:
      return apply([](V a, V b) CONVOLT_LAMBDA { return b > 0 ? a : V{}; });
    case Function::log:
      return apply([](V x, V) CONVOLT_LAMBDA { return logarithm(x); });
    case Function::floor:
      return apply([](V x, V) CONVOLT_LAMBDA { return rounded_down(x); });
    case Function::ceil:
      return apply([](V x, V) CONVOLT_LAMBDA { return -rounded_down(-x); });
    case Function::rint:
      return apply([](V x, V) CONVOLT_LAMBDA { return rounded(x); });
    case Function::less:
      return apply([](V a, V b) CONVOLT_LAMBDA { return a < b ? constant<V>(1) : V{}; });
    case Function::less_equal:
      return apply([](V a, V b) CONVOLT_LAMBDA { return a <= b ? constant<V>(1) : V{}; });
    case Function::equal:
      return apply([](V a, V b) CONVOLT_LAMBDA { return a == b ? constant<V>(1) : V{}; });
    case Function::gate_not:
      return apply([](V a, V b) CONVOLT_LAMBDA { return b > 0 ? V{} : a; });
    case Function::bit_or:
      return apply([](V a, V b) CONVOLT_LAMBDA { return V(Bits<V>(a) | Bits<V>(b)); });
    case Function::row_sum:
    case Function::row_maximum:
      return;  // these go to `reduce`
  }
}

// Combines all lanes in a tree. The result is in the first.
template <int Distance, class V, class Body>
CONVOLT_INLINE V fold_lanes(V x, Body body) {
  x = body(x, shuffle(x, x, [](int lane) { return lane ^ Distance; }));
  if constexpr (Distance > 1) x = fold_lanes<Distance / 2>(x, body);
  return x;
}

// A block's total starts afresh and is then added to the earlier ones', which keeps errors small.
template <class T, class Body>
CONVOLT_INLINE void reduce_rows(const ReduceJob job, Vector<T> neutral, Body body) {
  using V = Vector<T>;
  T* totals = static_cast<T*>(job.totals);
  // Enough independent totals to hide the latency of an addition.
  constexpr int kChains = 4;
  constexpr Index kCount = kLanes<T>;
  if (job.down) {
    const auto fold_down = [&]<int Vectors>(Index column, Index count) CONVOLT_LAMBDA {
      const T* from = static_cast<const T*>(job.input.data);
      V found[Vectors];
      unrolled<Vectors>([&](int i) CONVOLT_LAMBDA { found[i] = neutral; });
      for (Index row = 0; row < job.rows; ++row, from += job.input.step) {
        unrolled<Vectors>([&](int i) CONVOLT_LAMBDA {
          const bool repeats = Vectors == 1 && job.input.repeats;
          found[i] =
              body(found[i], repeats ? broadcast(*from) : load(from + column + i * kCount, count));
        });
      }
      unrolled<Vectors>([&](int i) CONVOLT_LAMBDA {
        T* total = totals + column + i * kCount;
        store(total, job.continues ? body(found[i], load(total, count)) : found[i], count);
      });
    };
    Index column = 0;
    for (; !job.input.repeats && column + kChains * kCount <= job.columns;
         column += kChains * kCount) {
      fold_down.template operator()<kChains>(column, kCount);
    }
    for (; column < job.columns; column += kCount) {
      fold_down.template operator()<1>(column, smaller(kCount, job.columns - column));
    }
    return;
  }
  V lanes;
  unrolled<kLanes<T>>([&](int lane) CONVOLT_LAMBDA { lanes[lane] = T(lane); });
  for (Index row = 0; row < job.rows; ++row) {
    RowReader<T> reader(job.input, row);
    V total = neutral;
    Index left = job.columns;
    if (left >= 2 * kChains * kCount) {
      V found[kChains];
      unrolled<kChains>([&](int i) CONVOLT_LAMBDA { found[i] = neutral; });
      for (; left >= kChains * kCount; left -= kChains * kCount) {
        unrolled<kChains>([&](int i) CONVOLT_LAMBDA { found[i] = body(found[i], reader.whole()); });
      }
      total = body(body(found[0], found[1]), body(found[2], found[3]));
    }
    for (; left >= kLanes<T>; left -= kLanes<T>) total = body(total, reader.whole());
    if (left) total = body(total, lanes < T(left) ? reader.next_few(left) : neutral);
    total = fold_lanes<kLanes<T> / 2>(total, body);
    totals[row] = (job.continues ? body(total, broadcast(totals[row])) : total)[0];
  }
}

template <class T>
void reduce(const ReduceJob& job) {
  using V = Vector<T>;
  if (job.function == Function::add) {
    reduce_rows<T>(job, V{}, [](V a, V b) { return a + b; });
  } else {
    reduce_rows<T>(job, constant<V>(-__builtin_inf()), [](V a, V b) { return maximum(a, b); });
  }
}

template <class T>
void apply_epilogue(const View& view, const Axes& shape, const Epilogue& epilogue) {
  const Activation& activation = epilogue.activation;
  const T* residual = static_cast<const T*>(epilogue.residual);
  T parameter = T(activation.parameter);
  for_each_plane<T>(view, shape, [&](T* start, Index count, Index step, Index length) {
    const Rows block{start, step, false};
    if (residual) {
      T* addend = const_cast<T*>(residual) + (start - static_cast<T*>(view.data));
      map<T>({Function::add, block, {addend, step, false}, block, count, length});
    }
    if (activation.function == Function::none) return;
    map<T>({activation.function, block, {&parameter, 0, true}, block, count, length});
  });
}

}  // namespace
}  // namespace convolt
