// Winograd's transforms, all derived from their interpolation points.
//
// The points are 0, pairs +p and -p, and infinity, in that order. With M_q(x) the product of
// (x - r) over all finite points r but q, a correlation of taps g with inputs d is
//   input:    D_q = sum of d_k times the coefficient of x^k in M_q
//   weights:  G_q = g(q) / M_q(q)
//   output:   y_i = sum of q^i G_q D_q
// Infinity takes the last tap, and adds to the last output. Only the number of points is a template
// parameter, so six of them serve F(4,3), F(3,4) and F(2,5) alike.
#pragma once

#include "kernels/kernels.h"
#include "kernels/map.h"

namespace convolt {
namespace {

template <int Points>
struct Interpolation {
  static constexpr int kPairs = Points / 2 - 1;

  // For six points, 5/8 and 3/2 give a fifth of the error of the textbook's 1 and 2.
  static constexpr double point(int pair) {
    constexpr double kSixPoints[] = {0.625, 1.5}, kTextbook[] = {1, 2, 0.5};
    return Points == 6 ? kSixPoints[pair] : kTextbook[pair];
  }

  static constexpr double power(int pair, int exponent) {
    return exponent ? point(pair) * power(pair, exponent - 1) : 1;
  }

  // The coefficient of s^k in the product of (s - p^2) over all pairs but one, or over all.
  static constexpr double coefficient(int k, int left_out = -1, int pairs = kPairs) {
    if (pairs == 0) return k == 0;
    const double lower = coefficient(k, left_out, pairs - 1);
    if (pairs - 1 == left_out) return lower;
    return coefficient(k - 1, left_out, pairs - 1) - power(pairs - 1, 2) * lower;
  }

  // 1 / M_p(p), which is the same for -p.
  static constexpr double scale(int pair) {
    double value = 0;
    for (int k = 0; k < kPairs; ++k) value += coefficient(k, pair) * power(pair, 2 * k);
    return 1 / (2 * power(pair, 2) * value);
  }
};

// A line of inputs to a line of points. M_p and M_-p share their even and odd parts.
template <int Points, class V, class Read, class Write>
CONVOLT_INLINE void transform_input_line(const Read& read, const Write& write) {
  using Table = Interpolation<Points>;
  V d[Points];
  unrolled<Points>([&](auto i) CONVOLT_LAMBDA { d[i] = read(i); });
  const auto every_other = [&]<int LeftOut>(int first) CONVOLT_LAMBDA {
    constexpr int kDegree = LeftOut >= 0 ? Table::kPairs - 1 : Table::kPairs;
    V sum = d[first + 2 * kDegree];
    unrolled<kDegree>([&](auto k) CONVOLT_LAMBDA {
      constexpr double kFactor = Table::coefficient(k, LeftOut);
      sum = multiply_add(d[first + 2 * k], constant<V>(kFactor), sum);
    });
    return sum;
  };
  write(0, every_other.template operator()<-1>(0));
  unrolled<Table::kPairs>([&](auto pair) CONVOLT_LAMBDA {
    constexpr double kPoint = Table::point(pair);
    const V even = every_other.template operator()<pair>(2);
    const V odd = every_other.template operator()<pair>(1) * constant<V>(kPoint);
    write(2 * pair + 1, even + odd);
    write(2 * pair + 2, even - odd);
  });
  write(Points - 1, every_other.template operator()<-1>(1));
}

// A line of points to the first `count` of its `outputs` outputs.
template <int Points, class V, class Read, class Write>
CONVOLT_INLINE void transform_output_line(Index outputs, Index count, const Read& read,
                                          const Write& write) {
  using Table = Interpolation<Points>;
  V parts[2][Table::kPairs];  // for even and for odd powers
  unrolled<Table::kPairs>([&](auto pair) CONVOLT_LAMBDA {
    const V plus = read(2 * pair + 1), minus = read(2 * pair + 2);
    parts[0][pair] = plus + minus;
    parts[1][pair] = plus - minus;
  });
  unrolled<Points - 1>([&](auto output) CONVOLT_LAMBDA {
    constexpr int kOutput = output;
    if (kOutput >= count) return;
    V sum;
    unrolled<Table::kPairs>([&](auto pair) CONVOLT_LAMBDA {
      constexpr double kFactor = Table::power(pair, kOutput);
      const V part = parts[kOutput % 2][pair];
      if constexpr (pair == 0) {
        sum = part * constant<V>(kFactor);
      } else {
        sum = kFactor == 1 ? sum + part : multiply_add(part, constant<V>(kFactor), sum);
      }
    });
    if constexpr (kOutput == 0) sum += read(0);
    if (kOutput == outputs - 1) sum += read(Points - 1);
    write(kOutput, sum);
  });
}

template <int Points, class V, class Read, class Write>
CONVOLT_INLINE void transform_weight_line(Index taps, const Read& read, const Write& write) {
  using Table = Interpolation<Points>;
  constexpr double kZeroScale = 1 / Table::coefficient(0);
  V parts[2][Table::kPairs] = {};  // of even and of odd taps
  unrolled<Points - 1>([&](auto tap) CONVOLT_LAMBDA {
    constexpr int kTap = tap;
    if (kTap >= taps) return;
    const V value = read(kTap);
    unrolled<Table::kPairs>([&](auto pair) CONVOLT_LAMBDA {
      constexpr double kFactor = Table::power(pair, kTap) * Table::scale(pair);
      V& part = parts[kTap % 2][pair];
      part = multiply_add(value, constant<V>(kFactor), part);
    });
  });
  write(0, read(0) * constant<V>(kZeroScale));
  unrolled<Table::kPairs>([&](auto pair) CONVOLT_LAMBDA {
    write(2 * pair + 1, parts[0][pair] + parts[1][pair]);
    write(2 * pair + 2, parts[0][pair] - parts[1][pair]);
  });
  write(Points - 1, read(taps - 1));
}

template <class T, int Points>
void transform_weights(const WinogradWeightJob& job) {
  using V = Vector<T>;
  const Index rows = job.row_taps, columns = job.column_taps, filters = job.filters;
  const Index point_step = job.point_step, row_step = job.row_step;
  // Writing a row of points at a time keeps few enough streams open for the cache's ways.
  constexpr Index kBatch = 8;
  V half_done[kBatch][Points][Points - 1];
  Index channel = 0, filter = 0;
  const Index vectors = job.channels * filters / kLanes<T>;
  for (Index first = 0; first < vectors; first += kBatch) {
    const Index count = smaller(kBatch, vectors - first);
    for (Index item = 0; item < count; ++item) {
      const T* taps = static_cast<const T*>(job.taps) + channel * job.channel_step + filter;
      for (Index column = 0; column < columns; ++column) {
        transform_weight_line<Points, V>(
            rows,
            [&](Index i) CONVOLT_LAMBDA { return load(taps + i * row_step + column * filters); },
            [&](int i, V value) CONVOLT_LAMBDA { half_done[item][i][column] = value; });
      }
      filter += kLanes<T>;
      if (filter == filters) {
        filter = 0;
        ++channel;
      }
    }
    for (int row = 0; row < Points; ++row) {
      T* transformed =
          static_cast<T*>(job.transformed) + row * Points * point_step + first * kLanes<T>;
      for (Index item = 0; item < count; ++item, transformed += kLanes<T>) {
        transform_weight_line<Points, V>(
            columns, [&](Index j) CONVOLT_LAMBDA { return half_done[item][row][j]; },
            [&](int j, V value) CONVOLT_LAMBDA { store(transformed + j * point_step, value); });
      }
    }
  }
}

// Neighbouring tiles overlap, so the columns of a few tiles are transformed once for all of them.
template <class T, int Points>
void transform_input(const WinogradJob& job) {
  using V = Vector<T>;
  // Enough to share nearly every overlap, in at most 16 KiB of stack.
  constexpr Index kColumns = 32;
  const Index row_step = job.row_step, point_step = job.point_step, advance = job.tile_columns;
  const Index max_tiles = (kColumns - Points) / advance + 1;
  for (Index first = 0; first < job.tiles; first += max_tiles) {
    const Index tiles = smaller(max_tiles, job.tiles - first);
    for (Index channel = 0; channel < job.channels; channel += kLanes<T>) {
      V half_done[kColumns][Points];
      const T* space =
          static_cast<const T*>(job.space) + first * advance * job.column_step + channel;
      for (Index column = 0; column < (tiles - 1) * advance + Points; ++column) {
        transform_input_line<Points, V>(
            [&](int i) CONVOLT_LAMBDA { return load(space + i * row_step); },
            [&](int i, V value) CONVOLT_LAMBDA { half_done[column][i] = value; });
        space += job.column_step;
      }
      for (Index tile = 0; tile < tiles; ++tile) {
        T* transformed =
            static_cast<T*>(job.transformed) + (first + tile) * job.tile_step + channel;
#pragma GCC unroll 1
        for (int row = 0; row < Points; ++row, transformed += Points * point_step) {
          transform_input_line<Points, V>(
              [&](int j) CONVOLT_LAMBDA { return half_done[tile * advance + j][row]; },
              [&](int j, V value) CONVOLT_LAMBDA { store(transformed + j * point_step, value); });
        }
      }
    }
  }
}

template <class T, int Points>
bool transform_output(const WinogradJob& job) {
  using V = Vector<T>;
  const Index point_step = job.point_step, column_step = job.column_step, rows = job.rows;
  const Index tile_rows = job.tile_rows, tile_columns = job.tile_columns;
  const VectorActivation<T> activate(job.epilogue.activation);
  T* const start = static_cast<T*>(job.space);
  const T* const residual = static_cast<const T*>(job.epilogue.residual);
  FiniteCheck<T> check;
  for (Index tile = 0; tile < job.tiles; ++tile) {
    const Index columns = smaller(tile_columns, job.columns - tile * tile_columns);
    for (Index channel = 0; channel < job.channels; channel += kLanes<T>) {
      const T* transformed =
          static_cast<const T*>(job.transformed) + tile * job.tile_step + channel;
      V half_done[Points - 1][Points];
#pragma GCC unroll 1
      for (int column = 0; column < Points; ++column, transformed += point_step) {
        transform_output_line<Points, V>(
            tile_rows, rows,
            [&](int i) CONVOLT_LAMBDA { return load(transformed + i * Points * point_step); },
            [&](int i, V value) CONVOLT_LAMBDA { half_done[i][column] = value; });
      }
      const V bias = load(static_cast<const T*>(job.epilogue.bias) + channel);
      T* space = start + tile * tile_columns * column_step + channel;
      for (Index row = 0; row < rows; ++row, space += job.row_step) {
        V total{};  // not finite if any term is not, and a shorter chain than checking each
        transform_output_line<Points, V>(
            tile_columns, columns, [&](int j) CONVOLT_LAMBDA { return half_done[row][j]; },
            [&](int j, V value) CONVOLT_LAMBDA {
              total += value;
              value += bias;
              if (residual) value += load(residual + (space - start) + j * column_step);
              store(space + j * column_step, activate(value));
            });
        check.add(total);
      }
    }
  }
  return check.passed();
}

}  // namespace
}  // namespace convolt
