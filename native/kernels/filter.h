// The inner loop of a filter: one channel, with stacks of taps of any height.
#pragma once

#include "kernels/kernels.h"
#include "simd/vector.h"

namespace convolt {
namespace {

// kSlidingRows by `Width` vectors of sums. An input that is loaded serves every row that it can.
template <class T, int Width>
CONVOLT_INLINE void filter_tile(const FilterJob& job, const T* input, T* output) {
  constexpr int kRows = kSlidingRows;
  const Index step = job.step, output_step = job.output_step, spacing = job.spacing;
  Vector<T> sums[kRows][Width] = {};
  const T *weight = static_cast<const T*>(job.weights), *from;
  // Adds the next line of inputs to the rows from `first` to `last`. Row j takes weight[-j].
  const auto add_line = [&]<int First, int Last>(Number<First>, Number<Last>) CONVOLT_LAMBDA {
    // Or else compilers keep loads for the next line and the other branches, and spill the sums.
    asm volatile("" : "+r"(from), "+r"(weight));
    Vector<T> values[Width];
    unrolled<Width>([&](auto i) CONVOLT_LAMBDA { values[i] = load(from + i * spacing); });
    unrolled<kRows>([&](auto row) CONVOLT_LAMBDA {
      if constexpr (row >= First && row <= Last) {
        const Vector<T> factor = broadcast(weight[-row]);
        unrolled<Width>([&](auto i) CONVOLT_LAMBDA {
          sums[row][i] = add_product(sums[row][i], values[i], factor);
        });
      }
    });
    from += step;
    ++weight;
  };
  const auto add_short_stack = [&]<int Taps>(Number<Taps>) CONVOLT_LAMBDA {
    unrolled<Taps + kRows - 1>([&](auto line)
                                   CONVOLT_LAMBDA { add_line(Number<line - Taps + 1>{}, line); });
  };
  for (const TapStack* stack = job.stacks; stack->taps; ++stack) {
    from = input + stack->input;
    weight = static_cast<const T*>(job.weights) + stack->weight;
    if (stack->taps == 1) {
      add_short_stack(Number<1>{});
    } else if (stack->taps == 2) {
      add_short_stack(Number<2>{});
    } else {
      static_assert(kRows == 4, "a stack of three taps must be tall enough for this");
      unrolled<kRows - 1>([&](auto line) CONVOLT_LAMBDA { add_line(Number<0>{}, line); });
      for (Index line = kRows - 1; line < stack->taps; ++line) {
        add_line(Number<0>{}, Number<kRows>{});
      }
      unrolled<kRows - 1>([&](auto line)
                              CONVOLT_LAMBDA { add_line(Number<line + 1>{}, Number<kRows>{}); });
    }
  }
  unrolled<kRows>([&](auto row) CONVOLT_LAMBDA {
    unrolled<Width>([&](auto i) CONVOLT_LAMBDA {
      store(output + row * output_step + i * spacing, sums[row][i]);
    });
  });
}

template <class T>
void filter(const FilterJob& job) {
  constexpr int kWidth = 3;  // twelve sums, three inputs and a weight fill sixteen registers
  const T* input = static_cast<const T*>(job.input);
  T* output = static_cast<T*>(job.output);
  const Index wide = kWidth * job.spacing;
  for (Index next = 0; next < job.length;) {
    const bool is_wide = job.length >= wide && job.length - next > job.spacing;
    const Index span = is_wide ? wide : job.spacing, start = smaller(next, job.length - span);
    if (is_wide) {
      filter_tile<T, kWidth>(job, input + start, output + start);
    } else {
      filter_tile<T, 1>(job, input + start, output + start);
    }
    next += span;
  }
}

}  // namespace
}  // namespace convolt
