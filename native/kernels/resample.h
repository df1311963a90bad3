// Pooling and resizing: each output pixel is the weighted sum or the maximum of some inputs.
#pragma once

#include "kernels/map.h"

namespace convolt {
namespace {

// `Width` vectors of one output pixel. Only a single one may be partial.
template <class T, bool TakesMax, int Width>
CONVOLT_INLINE void resample_pixel(const ResampleJob& job, Index column, Index channel,
                                   Index count) {
  using V = Vector<T>;
  V results[Width];
  unrolled<Width>(
      [&](auto j) CONVOLT_LAMBDA { results[j] = constant<V>(TakesMax ? -__builtin_inf() : 0); });
  const Tap *first = job.column_taps + job.column_starts[column],
            *end = job.column_taps + job.column_starts[column + 1];
  for (const Tap* row = job.row_taps; row != job.row_taps + job.rows; ++row) {
    const T* line = static_cast<const T*>(job.input) + row->offset + channel;
    for (const Tap* tap = first; tap != end; ++tap) {
      const V weight = constant<V>(row->weight * tap->weight);
      unrolled<Width>([&](auto j) CONVOLT_LAMBDA {
        const V value = load(line + tap->offset + j * kLanes<T>, count);
        results[j] =
            TakesMax ? maximum(results[j], value) : multiply_add(value, weight, results[j]);
      });
    }
  }
  T* output = static_cast<T*>(job.output) + column * job.output_step + channel;
  unrolled<Width>([&](auto j) CONVOLT_LAMBDA { store(output + j * kLanes<T>, results[j], count); });
}

template <class T, bool TakesMax>
void resample_row(const ResampleJob job) {
  for (Index column = 0; column < job.columns; ++column) {
    Index channel = 0;
    unrolled<3>([&](auto halvings) CONVOLT_LAMBDA {
      // Four vectors target the reading of a tap, and hide the latency of their sums.
      constexpr int kWidth = 4 >> halvings;
      for (; channel + kWidth * kLanes<T> <= job.channels; channel += kWidth * kLanes<T>) {
        resample_pixel<T, TakesMax, kWidth>(job, column, channel, kLanes<T>);
      }
    });
    if (channel < job.channels) {
      resample_pixel<T, TakesMax, 1>(job, column, channel, job.channels - channel);
    }
  }
}

template <class T>
void resample(const ResampleJob& job) {
  if (job.takes_max) {
    resample_row<T, true>(job);
  } else {
    resample_row<T, false>(job);
  }
}

// The gradient of max pooling, for one vector. Of equal inputs, the first takes it all.
template <class T>
CONVOLT_INLINE void max_pool_gradient_pixel(const ResampleJob& job, Index column, Index channel,
                                            Index count) {
  using V = Vector<T>;
  const Tap *first = job.column_taps + job.column_starts[column],
            *end = job.column_taps + job.column_starts[column + 1];
  const auto each_tap = [&](const auto& body) CONVOLT_LAMBDA {
    for (const Tap* row = job.row_taps; row != job.row_taps + job.rows; ++row) {
      for (const Tap* tap = first; tap != end; ++tap) {
        const Index offset = row->offset + tap->offset + channel;
        body(load(static_cast<const T*>(job.input) + offset, count), offset);
      }
    }
  };
  V largest = constant<V>(-__builtin_inf());
  each_tap([&](V value, Index) CONVOLT_LAMBDA { largest = maximum(largest, value); });
  V unclaimed = load(static_cast<const T*>(job.output) + column * job.output_step + channel, count);
  each_tap([&](V value, Index offset) CONVOLT_LAMBDA {
    T* target = static_cast<T*>(job.input_gradient) + offset;
    const V if_equal = value == largest ? unclaimed : V{};
    const V taken = value != value ? unclaimed : if_equal;  // a NaN counts as the maximum

    store(target, load(target, count) + taken, count);
    unclaimed = V(Bits<V>(unclaimed) ^ Bits<V>(taken));
  });
}

template <class T>
void max_pool_gradient(const ResampleJob& given) {
  const ResampleJob job = given;
  for (Index column = 0; column < job.columns; ++column) {
    Index channel = 0;
    for (; channel + kLanes<T> <= job.channels; channel += kLanes<T>) {
      max_pool_gradient_pixel<T>(job, column, channel, kLanes<T>);
    }
    if (channel < job.channels)
      max_pool_gradient_pixel<T>(job, column, channel, job.channels - channel);
  }
}

}  // namespace
}  // namespace convolt
