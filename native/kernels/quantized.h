// From bytes to what a tile multiplies, and from its sums back to bytes. Floats are only multiplied
// and added, never both at once, so the bits are the same on every CPU.
#pragma once

#include "kernels/integers.h"
#include "simd/integers.h"

namespace convolt {
namespace {

using Byte = std::uint8_t;

// The first `count` bytes of a vector, which may be all.
CONVOLT_INLINE Bytes load_bytes(const Byte* from, Index count) {
  if (count == kVectorBytes) return load_as<Bytes>(from);
  Byte lanes[kVectorBytes] = {};
  copy_few<Byte, kVectorBytes / 2>(from, lanes, count);
  return load_as<Bytes>(lanes);
}
CONVOLT_INLINE void store_bytes(Byte* to, Bytes values, Index count) {
  if (count == kVectorBytes) return store_as(to, values);
  copy_few<Byte, kVectorBytes / 2>(reinterpret_cast<const Byte*>(&values), to, count);
}

// Compilers make vector code of a loop of fixed length.
template <Index Count, class From, class To>
CONVOLT_INLINE void widen_run(const From* __restrict from, To* __restrict to, Index length,
                              int zero_point) {
  if (length < Count) {
    if constexpr (Count > 8) return widen_run<Count / 2>(from, to, length, zero_point);
    for (Index i = 0; i < length; ++i) to[i] = To(from[i] - zero_point);
    return;
  }
  for (Index next = 0; next < length; next += Count) {
    const Index start = smaller(next, length - Count);
    if constexpr (std::is_same_v<From, Byte> && std::is_same_v<To, float> &&
                  Count >= kLanes<float>) {
      // Compilers would widen in two steps.
      unrolled<Count / kLanes<float>>([&](int k) CONVOLT_LAMBDA {
        const Index at = start + k * kLanes<float>;
        store(to + at, __builtin_convertvector(widened(from + at) - zero_point, Floats));
      });
    } else {
      for (Index i = 0; i < Count; ++i) to[start + i] = To(from[start + i] - zero_point);
    }
  }
}

template <class From, class To>
__attribute__((noinline)) void widen_row(const From* __restrict from, Index from_step,
                                         To* __restrict to, Index to_step, Index pixels,
                                         Index channels, int zero_point) {
  if (from_step == channels && to_step == channels) {
    return widen_run<kVectorBytes>(from, to, pixels * channels, zero_point);
  }
  // A colour pixel is taken with one more channel, whose weights are zero.
  const Index whole = channels == 3 && to_step == 4 ? pixels - 1 : 0;
  for (Index pixel = 0; pixel < whole; ++pixel, from += from_step, to += 4) {
    for (Index i = 0; i < 4; ++i) to[i] = To(from[i] - zero_point);
  }
  for (Index pixel = whole; pixel < pixels; ++pixel, from += from_step, to += to_step) {
    widen_run<kVectorBytes>(from, to, channels, zero_point);
  }
}

void widen(const WidenJob& job) {
  const auto between = [&]<class From, class To>(From, To) CONVOLT_LAMBDA {
    const Axes &from = job.from.strides, &to = job.to.strides;
    for (Index image = 0; image < job.shape.image; ++image) {
      for (Index row = 0; row < job.shape.row; ++row) {
        widen_row(static_cast<const From*>(job.from.data) + image * from.image + row * from.row,
                  from.column, static_cast<To*>(job.to.data) + image * to.image + row * to.row,
                  to.column, job.shape.column, job.shape.channel, job.zero_point);
      }
    }
  };
  const auto from = [&](auto source) CONVOLT_LAMBDA {
    if (job.to.dtype == DType::float32) return between(source, float{});
    if (job.to.dtype == DType::int16) return between(source, std::int16_t{});
    between(source, Byte{});
  };
  if (job.from.dtype == DType::uint8) return from(Byte{});
  if (job.from.dtype == DType::int8) return from(std::int8_t{});
  from(std::int16_t{});
}

struct VectorRounding {
  Floats low, high;
  Shorts zero_point;
  Bytes lowest, highest;

  CONVOLT_INLINE explicit VectorRounding(const Rounding& given)
      : low(broadcast(given.low)),
        high(broadcast(given.high)),
        zero_point(Shorts{} + std::int16_t(given.zero_point)),
        lowest(Bytes{} + Byte(int(given.low) + given.zero_point)),
        highest(Bytes{} + Byte(int(given.high) + given.zero_point)) {}

  CONVOLT_INLINE Bytes bytes(const Floats (&steps)[4]) const {
    const Bytes rounded = saturated(steps, zero_point);
    const Bytes raised = rounded < lowest ? lowest : rounded;
    return raised > highest ? highest : raised;
  }
  // What such bytes are without their zero point.
  CONVOLT_INLINE Floats whole(Floats steps) const {
    return at_most(at_least(steps, low), high) + 0x1.8p23f - 0x1.8p23f;
  }
};

template <bool HasFloatSums>
CONVOLT_INLINE Ints offset_sums(const void* sums, Index at, Ints offsets) {
  const Ints loaded = load_as<Ints>(static_cast<const std::int32_t*>(sums) + at);
  const Ints whole = HasFloatSums ? __builtin_convertvector(Floats(loaded), Ints) : loaded;
  return Ints(Pairs(whole) + Pairs(offsets));
}

// Rows of outputs are often too far apart for the CPU's own prefetcher.
constexpr Index kRowsAhead = 8;

// Four vectors make one of bytes. Here they are `Width` vectors of each of several rows, for all
// such runs between two columns. The last may have fewer bytes, unless all are `Whole`.
template <bool HasFloatSums, bool HasResidual, int Width, bool Whole>
void requantize_columns(const RequantizeJob job, Index begin, Index end) {
  constexpr int kCount = kLanes<float>, kRows = 4 / Width, kRowBytes = Width * kCount;
  const Requantization& how = *job.requantization;
  const VectorRounding rounding(how.rounding), sum_rounding(how.sum_rounding);
  const Byte* const table = how.has_table ? how.table : nullptr;
  const Byte flip = job.dtype == DType::int8 ? 0x80 : 0;
  const Floats own_scale = broadcast(how.own_scale), other_scale = broadcast(how.residual_scale);
  const int own_zero_point = how.own_zero_point, other_zero_point = how.residual_zero_point;
  Byte* const output = static_cast<Byte*>(job.output);
  const Byte* const residual = static_cast<const Byte*>(job.residual);
  const Index ahead = kRowsAhead * job.output_step;

  for (Index top = 0; top < job.rows; top += kRows) {
    const auto row = [&](int k) CONVOLT_LAMBDA { return k ? smaller(top + k, job.rows - 1) : top; };
    for (Index first = begin; first < end; first += kRowBytes) {
      const auto place = [&](int k) CONVOLT_LAMBDA { return row(k) * job.output_step + first; };
      Floats steps[4];
      unrolled<4>([&](int k) CONVOLT_LAMBDA {
        const Index column = first + k % Width * kCount;
        const Ints sums = offset_sums<HasFloatSums>(
            job.sums, row(k / Width) * job.sums_step + column, load(job.offsets + column));
        steps[k] = __builtin_convertvector(sums, Floats) * load(job.scales + column);
      });
      Byte lanes[kVectorBytes];
      Bytes bytes;
      if constexpr (HasResidual) {
        if (table) {
          store_as(lanes, looked_up(table, rounding.bytes(steps)));
          unrolled<4>([&](int k) CONVOLT_LAMBDA {
            steps[k] =
                __builtin_convertvector(widened(lanes + k * kCount) - own_zero_point, Floats);
          });
        } else {
          unrolled<4>([&](int k) CONVOLT_LAMBDA { steps[k] = rounding.whole(steps[k]); });
        }
        Byte few[kVectorBytes] = {};
        unrolled<kRows>([&](int k) CONVOLT_LAMBDA {
          __builtin_prefetch(residual + place(k) + ahead);
          if (!Whole)
            copy_few<Byte, kRowBytes / 2>(residual + place(k), few + k * kRowBytes, end - first);
        });
        unrolled<4>([&](int k) CONVOLT_LAMBDA {
          const Byte* from =
              Whole ? residual + place(k / Width) + k % Width * kCount : few + k * kCount;
          const Floats other =
              __builtin_convertvector((widened(from) ^ flip) - other_zero_point, Floats);
          steps[k] = steps[k] * own_scale + other * other_scale;
        });
        bytes = sum_rounding.bytes(steps);
      } else {
        bytes = rounding.bytes(steps);
        if (table) bytes = looked_up(table, bytes);
      }
      unrolled<kRows>([&](int k)
                          CONVOLT_LAMBDA { prefetch_for_writing(output + place(k) + ahead); });
      if constexpr (Whole && kRows == 1) {
        store_as(output + place(0), bytes ^ flip);
        continue;
      }
      store_as(lanes, bytes ^ flip);
      unrolled<kRows>([&](int k) CONVOLT_LAMBDA {
        if (Whole)
          return void(__builtin_memcpy(output + place(k), lanes + k * kRowBytes, kRowBytes));
        copy_few<Byte, kRowBytes / 2>(lanes + k * kRowBytes, output + place(k), end - first);
      });
    }
  }
}

template <bool HasFloatSums, bool HasResidual>
void requantize_to_bytes(const RequantizeJob& job) {
  Index first = 0;
  unrolled<3>([&](auto halvings) CONVOLT_LAMBDA {
    constexpr Index kWidth = 4 >> halvings, kRun = kWidth * kLanes<float>;
    const Index end = first + (job.columns - first) / kRun * kRun;
    if (end > first) requantize_columns<HasFloatSums, HasResidual, kWidth, true>(job, first, end);
    first = end;
  });
  if (first < job.columns)
    requantize_columns<HasFloatSums, HasResidual, 1, false>(job, first, job.columns);
}

template <bool HasFloatSums>
void store_wide_sums(const RequantizeJob job) {
  constexpr Index kCount = kLanes<float>;
  for (Index row = 0; row < job.rows; ++row) {
    float* output = static_cast<float*>(job.output) + row * job.output_step;
    for (Index column = 0; column < job.columns; column += kCount) {
      const Ints sums = offset_sums<HasFloatSums>(job.sums, row * job.sums_step + column,
                                                  load(job.offsets + column));
      const Floats scaled = __builtin_convertvector(sums, Floats) * load(job.scales + column);
      store(output + column, job.dtype == DType::int32 ? Floats(sums) : scaled,
            smaller(kCount, job.columns - column));
    }
  }
}

template <bool HasFloatSums>
void requantize_sums(const RequantizeJob& job) {
  if (job.dtype == DType::int32 || job.dtype == DType::float32) {
    return store_wide_sums<HasFloatSums>(job);
  }
  job.residual ? requantize_to_bytes<HasFloatSums, true>(job)
               : requantize_to_bytes<HasFloatSums, false>(job);
}

void requantize(const RequantizeJob& job) {
  job.has_float_sums ? requantize_sums<true>(job) : requantize_sums<false>(job);
}

void lookup(const LookupJob& given) {
  const LookupJob job = given;
  for (Index row = 0; row < job.rows; ++row) {
    const Byte* from = static_cast<const Byte*>(job.input.data) + row * job.input.step;
    Byte* to = static_cast<Byte*>(job.output.data) + row * job.output.step;
    for (Index column = 0; column < job.columns; column += kVectorBytes) {
      const Index count = smaller(kVectorBytes, job.columns - column);
      const Bytes values = load_bytes(from + column, count);
      store_bytes(to + column, job.table ? looked_up(job.table, values) : values, count);
    }
  }
}

constexpr Index kSquare = 16;

// Four rounds of interleaving the two halves transpose a square.
CONVOLT_INLINE void transpose_square(const Byte* from, Index from_step, Byte* to, Index to_step) {
  using Line = Byte __attribute__((vector_size(kSquare)));
  Line lines[kSquare], next[kSquare];
  unrolled<kSquare>([&](int k) CONVOLT_LAMBDA { lines[k] = load_as<Line>(from + k * from_step); });
  unrolled<4>([&](int) CONVOLT_LAMBDA {
    unrolled<kSquare / 2>([&](int k) CONVOLT_LAMBDA {
      const Line a = lines[k], b = lines[k + kSquare / 2];
      next[2 * k] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      next[2 * k + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                                14, 30, 15, 31);
    });
    unrolled<kSquare>([&](int k) CONVOLT_LAMBDA { lines[k] = next[k]; });
  });
  unrolled<kSquare>([&](int k) CONVOLT_LAMBDA { store_as(to + k * to_step, lines[k]); });
}

void rearrange(const View& source, const View& target, Index rows, Index columns) {
  const Byte* from = static_cast<const Byte*>(source.data);
  Byte* to = static_cast<Byte*>(target.data);
  const Axes in = source.strides, out = target.strides;
  if (in.row == 1 && out.column == 1 && rows >= kSquare && columns >= kSquare) {
    for (Index top = 0; top < rows; top += kSquare) {
      for (Index left = 0; left < columns; left += kSquare) {
        const Index row = smaller(top, rows - kSquare), column = smaller(left, columns - kSquare);
        transpose_square(from + row + column * in.column, in.column, to + row * out.row + column,
                         out.row);
      }
    }
    return;
  }
  // The longer axis makes the inner loop.
  const bool is_tall = rows > columns;
  const Index length = is_tall ? rows : columns;
  const Index from_step = is_tall ? in.row : in.column, to_step = is_tall ? out.row : out.column;
  for (Index line = 0; line < smaller(rows, columns); ++line) {
    const Byte* first = from + line * (is_tall ? in.column : in.row);
    Byte* place = to + line * (is_tall ? out.column : out.row);
#pragma GCC unroll 4
    for (Index at = 0; at < length; ++at) place[at * to_step] = first[at * from_step];
  }
}

void max_pool(const ResampleJob& given, bool is_signed) {
  const ResampleJob job = given;
  const Bytes flip = is_signed ? Bytes{} + 0x80 : Bytes{};
  for (Index column = 0; column < job.columns; ++column) {
    const Tap *first = job.column_taps + job.column_starts[column],
              *end = job.column_taps + job.column_starts[column + 1];
    for (Index channel = 0; channel < job.channels; channel += kVectorBytes) {
      const Index count = smaller(kVectorBytes, job.channels - channel);
      Bytes largest{};
      for (const Tap* row = job.row_taps; row != job.row_taps + job.rows; ++row) {
        const Byte* line = static_cast<const Byte*>(job.input) + row->offset + channel;
        for (const Tap* tap = first; tap != end; ++tap) {
          const Bytes values = load_bytes(line + tap->offset, count) ^ flip;
          largest = largest > values ? largest : values;
        }
      }
      store_bytes(static_cast<Byte*>(job.output) + column * job.output_step + channel,
                  largest ^ flip, count);
    }
  }
}

}  // namespace
}  // namespace convolt
