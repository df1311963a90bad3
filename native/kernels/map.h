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
  CONVOLT_INLINE Vector<T> last(Index count) const { return load_first(next, count); }
};

template <class T, class Body>
__attribute__((noinline)) void map_rows(const MapJob job, Body body) {
  for (Index row = 0; row < job.rows; ++row) {
    RowReader<T> first(job.first, row), second(job.second, row);
    T* output = static_cast<T*>(job.output.data) + row * job.output.step;
    Index left = job.columns;
    for (; left >= kLanes<T>; left -= kLanes<T>, output += kLanes<T>) {
      store(output, body(first.whole(), second.whole()));
    }
    if (left) store_first(output, body(first.last(left), second.last(left)), left);
  }
}

template <class T>
void map(const MapJob& job) {
  using V = Vector<T>;
  const auto apply = [&](auto body) { map_rows<T>(job, body); };
  switch (job.function) {
    case Function::none:
      return apply([](V x, V) { return x; });
    case Function::relu:
      return apply([](V x, V) { return at_least(x, V{}); });
    case Function::relu6:
      return apply([](V x, V) { return relu6(x); });
    case Function::leaky_relu:
      return apply([](V x, V slope) { return x < 0 ? x * slope : x; });
    case Function::sigmoid:
      return apply([](V x, V) { return 1 / Exponential<V>::up_to(-x).plus_one(); });
    case Function::tanh:
      return apply([](V x, V) { return hyperbolic_tangent(x); });
    case Function::swish:
      return apply([](V x, V) { return x / Exponential<V>::up_to(-x).plus_one(); });
    case Function::hard_swish:
      return apply([](V x, V) { return x * (relu6(x + 3) * constant<V>(1.0 / 6)); });
    case Function::mish:
      return apply([](V x, V) { return mish(x); });
    case Function::gelu:
      return apply([](V x, V) { return x * normal_distribution(x); });
    case Function::elu:
      return apply([](V x, V scale) {
        return x < 0 ? scale * Exponential(negative_magnitude(x)).minus_one() : x;
      });
    case Function::softplus:
      return apply([](V x, V) {
        return at_least(x, V{}) + log_one_plus(Exponential(negative_magnitude(x)).value());
      });
    case Function::absolute:
      return apply([](V x, V) { return -negative_magnitude(x); });
    case Function::erf:
      return apply([](V x, V) { return error_function(x); });
    case Function::exp:
      return apply([](V x, V) { return exponential(x); });
    case Function::sqrt:
      return apply([](V x, V) { return square_root(x); });
    case Function::add:
      return apply([](V a, V b) { return a + b; });
    case Function::subtract:
      return apply([](V a, V b) { return a - b; });
    case Function::multiply:
      return apply([](V a, V b) { return a * b; });
    case Function::divide:
      return apply([](V a, V b) { return a / b; });
    case Function::maximum:
      return apply([](V a, V b) { return maximum(a, b); });
    case Function::minimum:
      return apply([](V a, V b) { return minimum(a, b); });
    case Function::gate:
      return apply([](V a, V b) { return b > 0 ? a : V{}; });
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
  if (job.down) {
    for (Index column = 0; column < job.columns; column += kLanes<T>) {
      const Index count = smaller(kLanes<T>, job.columns - column);
      const T* from = static_cast<const T*>(job.input.data);
      V total = neutral;
      for (Index row = 0; row < job.rows; ++row, from += job.input.step) {
        total = body(total, job.input.repeats ? broadcast(*from) : load(from + column, count));
      }
      if (job.continues) total = body(total, load(totals + column, count));
      store(totals + column, total, count);
    }
    return;
  }
  V lanes;
  unrolled<kLanes<T>>([&](int lane) CONVOLT_LAMBDA { lanes[lane] = T(lane); });
  for (Index row = 0; row < job.rows; ++row) {
    RowReader<T> reader(job.input, row);
    V total = neutral;
    Index left = job.columns;
    for (; left >= kLanes<T>; left -= kLanes<T>) total = body(total, reader.whole());
    if (left) total = body(total, lanes < T(left) ? reader.last(left) : neutral);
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
