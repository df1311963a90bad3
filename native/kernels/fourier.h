// Two-dimensional FFTs of a tile. Lanes always hold independent lines, so a butterfly needs no
// shuffle: columns are transformed a strip at a time, the tile is transposed, and rows follow.
// Forward passes leave frequencies in digit-reversed order, and inverse passes take them so.
#pragma once

#include "kernels/guard.h"
#include "kernels/kernels.h"
#include "simd/math.h"

namespace convolt {
namespace {

template <class V>
struct Complex {
  V real, imaginary;

  CONVOLT_INLINE Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  CONVOLT_INLINE Complex operator-(Complex other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  CONVOLT_INLINE Complex operator*(Complex other) const {
    return {multiply_add(real, other.real, -(imaginary * other.imaginary)),
            multiply_add(real, other.imaginary, imaginary * other.real)};
  }
  CONVOLT_INLINE Complex scaled(double factor) const {
    return {real * constant<V>(factor), imaginary * constant<V>(factor)};
  }
  CONVOLT_INLINE Complex plus_scaled(Complex other, double factor) const {
    return {multiply_add(other.real, constant<V>(factor), real),
            multiply_add(other.imaginary, constant<V>(factor), imaginary)};
  }
  CONVOLT_INLINE Complex times_minus_i() const { return {imaginary, -real}; }
  CONVOLT_INLINE Complex conjugate() const { return {real, -imaginary}; }
  // A forward transform between two swaps is an inverse one.
  CONVOLT_INLINE Complex swapped(bool swap) const {
    return swap ? Complex{imaginary, real} : *this;
  }
};

// A discrete Fourier transform of 2, 3, 4 or 5 values.
template <int Radix, class C>
CONVOLT_INLINE void butterfly(C (&x)[Radix]) {
  const auto mirror = [&](int k, C even, C odd) CONVOLT_LAMBDA {
    x[k] = even + odd.times_minus_i();
    x[Radix - k] = even - odd.times_minus_i();
  };
  const C first = x[0];
  if constexpr (Radix == 2) {
    x[0] = first + x[1];
    x[1] = first - x[1];
  } else if constexpr (Radix == 3) {
    const C sum = x[1] + x[2];
    x[0] = first + sum;
    mirror(1, first.plus_scaled(sum, -0.5), (x[1] - x[2]).scaled(0.8660254037844386));
  } else if constexpr (Radix == 4) {
    const C even = first + x[2], odd = x[1] + x[3];
    mirror(1, first - x[2], x[1] - x[3]);
    x[0] = even + odd;
    x[2] = even - odd;
  } else {
    constexpr double kCos1 = 0.30901699437494745, kCos2 = -0.8090169943749475;  // of k fifths
    constexpr double kSin1 = 0.9510565162951535, kSin2 = 0.5877852522924731;    // of a turn
    const C sum1 = x[1] + x[4], sum2 = x[2] + x[3], gap1 = x[1] - x[4], gap2 = x[2] - x[3];
    x[0] = first + sum1 + sum2;
    mirror(1, first.plus_scaled(sum1, kCos1).plus_scaled(sum2, kCos2),
           gap1.scaled(kSin1).plus_scaled(gap2, kSin2));
    mirror(2, first.plus_scaled(sum1, kCos2).plus_scaled(sum2, kCos1),
           gap1.scaled(kSin2).plus_scaled(gap2, -kSin1));
  }
}

// One pass over a line, between `pieces` transforms of `span` values and Radix times as many.
template <bool Inverse, int Radix, class T>
void fourier_pass(Complex<Vector<T>>* line, Index pieces, Index span, const T* roots) {
  using C = Complex<Vector<T>>;
  const Index gap = span / Radix;
  const auto sweep = [&](Index j, const auto& twiddle) CONVOLT_LAMBDA {
    C* values = line + j;
    for (Index piece = 0; piece < pieces; ++piece, values += span) {
      C x[Radix];
      unrolled<Radix>([&](auto k) CONVOLT_LAMBDA { x[k] = values[k * gap].swapped(Inverse); });
      if constexpr (Inverse) twiddle(x);
      butterfly(x);
      if constexpr (!Inverse) twiddle(x);
      unrolled<Radix>([&](auto k) CONVOLT_LAMBDA {
        const C result = x[k].swapped(Inverse);
        values[k * gap].real = result.real;
        values[k * gap].imaginary = result.imaginary;
      });
    }
  };
  sweep(0, [](C*) CONVOLT_LAMBDA {});
  for (Index j = 1; j < gap; ++j) {
    sweep(j, [&](C* x) CONVOLT_LAMBDA {
      unrolled<Radix - 1>([&](auto k) CONVOLT_LAMBDA {
        const T* root = roots + 2 * (k + 1) * j * pieces;
        x[k + 1] = x[k + 1] * C{broadcast(root[0]), broadcast(root[1])};
      });
    });
  }
}

template <bool Inverse, int Radix = 5, class T>
void fourier_line(Complex<Vector<T>>* line, Index span, const T* roots, Index pieces = 1) {
  if (span % Radix) {
    if constexpr (Radix > 2) fourier_line<Inverse, Radix - 1>(line, span, roots, pieces);
    return;
  }
  if constexpr (!Inverse) fourier_pass<Inverse, Radix>(line, pieces, span, roots);
  fourier_line<Inverse, Radix>(line, span / Radix, roots, pieces * Radix);
  if constexpr (Inverse) fourier_pass<Inverse, Radix>(line, pieces, span, roots);
}

// Spreads a line of `length` over the lines that cross it, each `crossing_length` long.
template <class V>
void scatter_transposed(const Complex<V>* line, Index length, Complex<V>* crossing,
                        Index crossing_length) {
  constexpr int kSide = kLanes<Element<V>>;
  for (; length; length -= kSide, line += kSide, crossing += crossing_length) {
    unrolled<2>([&](auto imaginary) CONVOLT_LAMBDA {
      constexpr auto kPart = imaginary ? &Complex<V>::imaginary : &Complex<V>::real;
      V square[kSide];
      unrolled<kSide>([&](auto i) CONVOLT_LAMBDA { square[i] = line[i].*kPart; });
      transpose(square);
      unrolled<kSide>([&](auto i) CONVOLT_LAMBDA { crossing[i].*kPart = square[i]; });
    });
  }
}

template <class T>
double to_spectrum(const FourierJob& job, const void* tile, void* spectrum) {
  using C = Complex<Vector<T>>;
  const Index rows = job.rows, columns = job.columns;
  C* line = static_cast<C*>(job.workspace);
  C* row_lines = static_cast<C*>(spectrum);
  Vector<T> largest{};
  for (Index column = 0; column < columns; column += kLanes<T>) {
    const T* real = static_cast<const T*>(tile) + column;
    for (Index row = 0; row < rows; ++row) {
      const C value{load(real + row * columns), load(real + (rows + row) * columns)};
      largest = at_least(largest, at_least(magnitude(value.real), magnitude(value.imaginary)));
      line[row].real = value.real;
      line[row].imaginary = value.imaginary;
    }
    fourier_line<false>(line, rows, static_cast<const T*>(job.row_roots));
    scatter_transposed(line, rows, row_lines + column, columns);
  }
  for (Index row = 0; row < rows; row += kLanes<T>, row_lines += columns) {
    fourier_line<false>(row_lines, columns, static_cast<const T*>(job.column_roots));
  }
  return largest_lane(largest);
}

template <class T>
Correlation correlate_spectra(const FourierJob& job, const void* spectra, const void* filters,
                              Index count, const void* bias, void* tile) {
  using C = Complex<Vector<T>>;
  const Index rows = job.rows, columns = job.columns, size = rows * columns / kLanes<T>;
  const Index kept_rows = job.kept_rows,
              kept_columns = (job.kept_columns + kLanes<T> - 1) / kLanes<T> * kLanes<T>;
  C* column_lines = static_cast<C*>(job.workspace);
  C* line = column_lines + size;
  for (Index row = 0; row < rows; row += kLanes<T>) {
    const C* input = static_cast<const C*>(spectra) + row / kLanes<T> * columns;
    const C* filter = static_cast<const C*>(filters) + row / kLanes<T> * columns;
    for (Index i = 0; i < columns; ++i) line[i] = input[i] * filter[i].conjugate();
    for (Index start = size; start < count * size; start += size) {
      for (Index i = 0; i < columns; ++i) {
        line[i] = line[i] + input[start + i] * filter[start + i].conjugate();
      }
    }
    fourier_line<true>(line, columns, static_cast<const T*>(job.column_roots));
    scatter_transposed(line, kept_columns, column_lines + row, rows);
  }
  const Vector<T> scale = broadcast(1 / T(rows * columns));
  const Vector<T> offset = broadcast(*static_cast<const T*>(bias));
  Vector<T> smallest = broadcast(T(__builtin_inf()));
  Bits<Vector<T>> not_finite{};
  for (Index column = 0; column < kept_columns; column += kLanes<T>, column_lines += rows) {
    fourier_line<true>(column_lines, rows, static_cast<const T*>(job.row_roots));
    T* real = static_cast<T*>(tile) + column;
    for (Index row = 0; row < kept_rows; ++row) {
      const C value = column_lines[row];
      // Unlike a FiniteCheck, this makes no row wait for the one before.
      not_finite |= Bits<Vector<T>>((value.real + value.imaginary) * 0);
      smallest = at_most(smallest, at_most(magnitude(value.real), magnitude(value.imaginary)));
      store(real + row * columns, multiply_add(value.real, scale, offset));
      store(real + (rows + row) * columns, multiply_add(value.imaginary, scale, offset));
    }
  }
  const bool finite = !any_lane<Vector<T>>(Bits<Vector<T>>(magnitude(Vector<T>(not_finite))));
  return {finite, -largest_lane(-smallest * scale)};
}

}  // namespace
}  // namespace convolt
