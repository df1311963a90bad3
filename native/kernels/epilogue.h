// Activations. Clamps are applied in registers, and the rest to a block that is still in cache.
#pragma once

#include "activation.h"
#include "kernels/copy.h"
#include "simd/math.h"

namespace convolt {
namespace {

template <class T>
struct Clamp {
  Vector<T> high;

  CONVOLT_INLINE explicit Clamp(Activation::Kind kind)
      : high(broadcast(kind == Activation::relu6 ? T(6) : T(__builtin_inf()))) {}
  CONVOLT_INLINE Vector<T> operator()(Vector<T> x) const {
    return at_most(at_least(x, Vector<T>{}), high);
  }
};

template <class V>
CONVOLT_INLINE V sigmoid(V x) {
  const V decay = Exponential(negative_magnitude(x)).value();
  return (x < 0 ? decay : constant<V>(1)) / (decay + 1);
}

template <class V>
CONVOLT_INLINE V hyperbolic_tangent(V x) {
  const V rest = Exponential(negative_magnitude(x + x)).minus_one(), ratio = rest / (rest + 2);
  return x < 0 ? ratio : V{} - ratio;
}

// tanh(softplus(x)) is n / (n + 2) with n = e^x (e^x + 2). Above zero both are divided by e^2x.
template <class V>
CONVOLT_INLINE V mish(V x) {
  const V decay = Exponential(negative_magnitude(x)).value();
  const V top = x < 0 ? decay * (decay + 2) : decay + decay + 1;
  return x * (top / (top + 2 * (x < 0 ? constant<V>(1) : decay * decay)));
}

template <class T>
void activate(const View& view, const Axes& shape, const Activation& activation) {
  using V = Vector<T>;
  const auto map = [&](const auto& function) {
    for_each_run<T>(view, shape, [&](T* run, Index length) CONVOLT_LAMBDA {
      Index done = 0;
      for (; done + kLanes<T> <= length; done += kLanes<T>) {
        store(run + done, function(load(run + done)));
      }
      if (const Index left = length - done) {
        store_first(run + done, function(load_first(run + done, left)), left);
      }
    });
  };
  const V parameter = constant<V>(activation.parameter);
  const Clamp<T> clamp(activation.kind), to_six(Activation::relu6);
  switch (activation.kind) {
    case Activation::none:
      return;
    case Activation::relu:
    case Activation::relu6:
      return map(clamp);
    case Activation::leaky_relu:
      return map([&](V x) { return x < 0 ? x * parameter : x; });
    case Activation::sigmoid:
      return map([](V x) { return sigmoid(x); });
    case Activation::tanh:
      return map([](V x) { return hyperbolic_tangent(x); });
    case Activation::swish:
      return map([](V x) { return x * sigmoid(x); });
    case Activation::hard_swish:
      return map([&](V x) { return x * (to_six(x + 3) * constant<V>(1.0 / 6)); });
    case Activation::mish:
      return map([](V x) { return mish(x); });
    case Activation::gelu:
      return map([](V x) { return x * normal_distribution(x); });
    case Activation::elu:
      return map([&](V x) {
        return x < 0 ? parameter * Exponential(negative_magnitude(x)).minus_one() : x;
      });
    case Activation::softplus:
      return map([](V x) {
        return at_least(x, V{}) + log_one_plus(Exponential(negative_magnitude(x)).value());
      });
  }
}

}  // namespace
}  // namespace convolt
