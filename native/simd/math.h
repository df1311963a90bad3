// Elementary functions on vectors, to nearly the precision of the element type. All keep NaN.
#pragma once

#include <limits>

#include "simd/vector.h"

namespace convolt {
namespace {

template <class V>
constexpr bool kIsDouble = std::is_same_v<V, Doubles>;

template <class V>
CONVOLT_INLINE V constant(double value) {
  return broadcast(Element<V>(value));
}

template <class V>
CONVOLT_INLINE V negative_magnitude(V x) {
  return V(Bits<V>(x) | Bits<V>(-V{}));
}

// The sum of coefficient(i) * x^i for i below Terms.
template <int Terms, class V, class Coefficient>
CONVOLT_INLINE V polynomial(V x, Coefficient) {
  constexpr double kLast = Coefficient{}(Terms - 1);
  V sum = constant<V>(kLast);
  unrolled<Terms - 1>([&](auto step) CONVOLT_LAMBDA {
    constexpr double kNext = Coefficient{}(Terms - 2 - step);
    sum = multiply_add(sum, x, constant<V>(kNext));
  });
  return sum;
}

// e^x as scale * (1 + step * series), for x up to kOverflow.
template <class V>
struct Exponential {
  using Limits = std::numeric_limits<Element<V>>;
  static constexpr int kFraction = Limits::digits - 1, kBias = Limits::max_exponent - 1;
  static constexpr double kLog2 = 0.6931471805599453;
  // At these two the scale becomes exactly zero, and infinite.
  static constexpr double kUnderflow = -kBias * kLog2, kOverflow = (kBias + 1) * kLog2;
  // Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent.
  static constexpr double kRounder = 1.5 * (Index{1} << kFraction) + kBias;

  V scale, step, series;

  CONVOLT_INLINE explicit Exponential(V x) {
    const V rounder = constant<V>(kRounder);
    x = at_least(x, constant<V>(kUnderflow));
    const V whole = multiply_add(x, constant<V>(1 / kLog2), rounder), power = whole - rounder;
    // log 2 in two parts, of which the first multiplies exactly.
    step = multiply_add(power, constant<V>(-0.693359375), x);
    step = multiply_add(power, constant<V>(2.1219444005469058e-4), step);
    scale = V(Bits<V>(whole) << kFraction);
    series = polynomial<kIsDouble<V> ? 12 : 6>(step, [](int term) {
      double factorial = 1;
      for (int factor = 2; factor <= term + 1; ++factor) factorial *= factor;
      return 1 / factorial;
    });
  }
  // Of any x, which counts as no more than `limit`.
  CONVOLT_INLINE static Exponential up_to(V x, double limit = kOverflow) {
    return Exponential(at_most(x, constant<V>(limit)));
  }

  CONVOLT_INLINE V growth() const { return multiply_add(step, series, constant<V>(1)); }
  CONVOLT_INLINE V value() const { return scale * growth(); }
  CONVOLT_INLINE V plus_one() const { return multiply_add(scale, growth(), constant<V>(1)); }
  CONVOLT_INLINE V minus_one() const { return multiply_add(scale, step * series, scale - 1); }
};

// log(1 + x) for x from -0.5 to 1, by the series of 2 atanh(x / (2 + x)).
template <class V>
CONVOLT_INLINE V log_one_plus(V x) {
  const V ratio = x / (x + 2);
  return ratio * polynomial<kIsDouble<V> ? 16 : 7>(ratio * ratio,
                                                   [](int term) { return 2.0 / (2 * term + 1); });
}

// log(x), where x is 2^e times a number near one.
template <class V>
CONVOLT_INLINE V logarithm(V x) {
  using Table = Exponential<V>;
  const Bits<V> root_half = Bits<V>(constant<V>(0.7071067811865476));
  const Bits<V> bits = Bits<V>(x) & ~Bits<V>(-V{});  // with a sign, the difference could overflow
  const Bits<V> exponent = (bits - root_half) >> Table::kFraction;
  const V near_one = V(bits - (exponent << Table::kFraction));
  const V result = multiply_add(__builtin_convertvector(exponent, V), constant<V>(Table::kLog2),
                                log_one_plus(near_one - 1));
  const V infinity = constant<V>(__builtin_inf());
  const V special = x == 0 ? -infinity : (x > 0 ? x : infinity - infinity);
  return ((x > 0) & (x < infinity)) ? result : special;
}

template <class V>
CONVOLT_INLINE V with_sign_of(V magnitude, V x) {
  const Bits<V> sign = Bits<V>(-V{});
  return V((Bits<V>(magnitude) & ~sign) | (Bits<V>(x) & sign));
}

// To the nearest whole number, and on a tie to the even one.
template <class V>
CONVOLT_INLINE V rounded(V x) {
  // From here on, all numbers are whole.
  const V limit = constant<V>(double(Index{1} << Exponential<V>::kFraction));
  const V size = -negative_magnitude(x);
  return with_sign_of(size < limit ? size + limit - limit : size, x);
}

template <class V>
CONVOLT_INLINE V rounded_down(V x) {
  const V nearest = rounded(x);
  return nearest > x ? nearest - 1 : nearest;
}

// Minimax fits of log2 Phi(-x) for x >= 0, which leaves an error of 1.2e-7 in x Phi(x), and of 2^x
// for x from -1/2 to 1/2, with a relative error of 1e-7.
constexpr double kFloatLogTail[] = {-1,
                                    -1.15110838,
                                    -0.459171028,
                                    -0.0526354479,
                                    0.00729827082,
                                    -0.000338451208,
                                    -9.56290002e-05,
                                    1.92674372e-05,
                                    -1.11011689e-06};
constexpr double kFloatPower[] = {
    1, 0.693146978, 0.24022242, 0.0555073379, 0.00967151823, 0.00132647292};
// A Chebyshev fit of P in Phi(x) = exp(-x^2 / 2) t P(2t - 1), where t = 1 / (1 - x / 4) and x <= 0.
// Its error is 9e-16.
constexpr double kDoubleTail[] = {
    0.18882128260393792,   0.15197416049295439,   0.096784350185547597,    0.046630464491377792,
    0.01509914372265806,   0.0018850472078234863, -0.00086992308381434751, -0.00040770425655066455,
    3.3335944327728876e-5, 5.7771674408321922e-5, -4.7605450951131209e-7,  -8.7791737587128829e-6,
    1.7497709864154471e-7, 1.4656074386022717e-6, -1.4720745899135509e-7,  -2.3765787146351378e-7,
    5.3163896381574615e-8, 2.6955529870105406e-8, -9.2174932828406366e-9,  -3.755424267735352e-10};

// The standard normal distribution function.
template <class V>
CONVOLT_INLINE V normal_distribution(V x) {
  V tail;
  if constexpr (kIsDouble<V>) {
    const V t = 4 / (4 - negative_magnitude(x));
    const V fit = polynomial<20>(t + t - 1, [](int term) { return kDoubleTail[term]; });
    tail = Exponential(x * x * constant<V>(-0.5)).value() * t * fit;
  } else {
    using Table = Exponential<V>;
    const V fit = polynomial<9>(with_sign_of(x, V{}), [](int term) { return kFloatLogTail[term]; });
    const V exponent = at_least(fit, constant<V>(-Table::kBias));
    const V rounder = constant<V>(Table::kRounder), whole = exponent + rounder;
    tail = V(Bits<V>(whole) << Table::kFraction) *
           polynomial<6>(exponent - (whole - rounder), [](int term) { return kFloatPower[term]; });
  }
  return x < 0 ? tail : 1 - tail;
}

// Near zero a series, where the difference would lose its digits.
template <class V>
CONVOLT_INLINE V error_function(V x) {
  const V series = x * polynomial<kIsDouble<V> ? 13 : 6>(x * x, [](int term) {
                     double coefficient = 1.1283791670955126;  // 2 / sqrt(pi)
                     for (int factor = 1; factor <= term; ++factor) coefficient /= -factor;
                     return coefficient / (2 * term + 1);
                   });
  return x * x < constant<V>(0.25)
             ? series
             : 2 * normal_distribution(x * constant<V>(1.4142135623730951)) - 1;
}

// The square of e^(x/2), because the scale of e^x itself overflows a little before e^x does.
template <class V>
CONVOLT_INLINE V exponential(V x) {
  const V root = Exponential<V>::up_to(x * constant<V>(0.5)).value();
  return root * root;
}

}  // namespace
}  // namespace convolt
