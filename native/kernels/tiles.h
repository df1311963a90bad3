// The register tiles behind every direct convolution and Winograd's products.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/kernels.h"

namespace convolt {
namespace {

template <Lanes Kind, class T>
CONVOLT_INLINE Vector<T> read_input(const T* from) {
  return Kind == Lanes::filters ? broadcast(*from) : load(from);
}

template <Lanes Kind, class T>
CONVOLT_INLINE Vector<T> read_weight(const T* from) {
  return Kind == Lanes::pixels ? broadcast(*from) : load(from);
}

template <Lanes Kind, class T>
constexpr int kWeightSize = Kind == Lanes::pixels ? 1 : kLanes<T>;

// Left alone, the compiler loads a value anew for each of its uses, and loads become the limit.
template <class V>
CONVOLT_INLINE V in_register(V value) {
#if defined(__x86_64__)
  asm("" : "+v"(value));
#endif
  return value;
}

template <class T, int Slots, int Width>
struct Tile {
  using V = Vector<T>;
  V sums[Slots][Width];

  template <class Body>
  CONVOLT_INLINE void each(const Body& body) {
    unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
      unrolled<Width>([&](auto j) CONVOLT_LAMBDA { body(sums[slot][j], slot, j); });
    });
  }

  // Adds input(slot) * weight(j), for j from First to below Last.
  template <int First = 0, int Last = Width, class Input, class Weight>
  CONVOLT_INLINE void accumulate(const Input& input, const Weight& weight) {
    if constexpr (Slots < Width) {
      V inputs[Slots];
      unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA { inputs[slot] = in_register(input(slot)); });
      unrolled<Last - First>([&](auto j) CONVOLT_LAMBDA {
        const V factor = in_register(weight(First + j));
        unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
          sums[slot][First + j] = multiply_add(inputs[slot], factor, sums[slot][First + j]);
        });
      });
    } else {
      V factors[Last - First];
      unrolled<Last - First>([&](auto j) CONVOLT_LAMBDA { factors[j] = weight(First + j); });
      unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
        const V value = Last - First > 1 ? in_register(input(slot)) : input(slot);
        unrolled<Last - First>([&](auto j) CONVOLT_LAMBDA {
          sums[slot][First + j] = multiply_add(value, factors[j], sums[slot][First + j]);
        });
      });
    }
  }

  CONVOLT_INLINE void write(T* output, const Index* slots, Index step, Activation::Kind kind) {
    const auto put = [&](V sum, int slot, int j) CONVOLT_LAMBDA {
      store(output + slots[slot] + j * step, sum);
    };
    if (kind == Activation::none) return each(put);
    const Clamp<T> clamp(kind);
    each([&](V sum, int slot, int j) CONVOLT_LAMBDA { put(clamp(sum), slot, j); });
  }
};

// Spreads the fetching of the next job's memory evenly over this one.
struct Prefetcher {
  const char* next;
  Index step;

  CONVOLT_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    next += step;
  }
};

template <class T, Lanes Kind, int Slots, int Width>
void multiply_tiles(const TileJob& job, Index first, Index end, Prefetcher& shared_prefetcher) {
  using V = Vector<T>;
  constexpr int kSize = kWeightSize<Kind, T>;
  Prefetcher prefetcher = shared_prefetcher;
  const Index output_step = Kind == Lanes::pixels ? job.output_step : kLanes<T>;
  for (; first < end; first += Slots) {
    const Index* output_slots = job.output_slots + first;
    for (Index panel = 0; panel < job.panels; ++panel) {
      const T* input = static_cast<const T*>(job.input) + panel * job.input_panel_step;
      const T* weights = static_cast<const T*>(job.weights) + panel * job.weight_panel_step;
      T* output = static_cast<T*>(job.output) + panel * job.output_panel_step;
      const T* inputs[Slots];
      unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
        inputs[slot] = input + job.input_slots[first + slot];
        asm("" : "+r"(inputs[slot]));  // or the sum is formed again for every tap
      });

      Tile<T, Slots, Width> tile;
      if (job.bias) {
        const T* bias = static_cast<const T*>(job.bias) + panel * job.bias_panel_step;
        tile.each([&](V& sum, int, int j) CONVOLT_LAMBDA {
          sum = read_weight<Kind>(bias + j * kSize);
        });
      } else {
        tile.each([](V& sum, int, int) CONVOLT_LAMBDA { sum = V{}; });
      }

      const Index* offsets = job.offsets;
      const auto step = [&]() CONVOLT_LAMBDA {
        const Index offset = *offsets++;
        tile.accumulate(
            [&](int slot) CONVOLT_LAMBDA { return read_input<Kind>(inputs[slot] + offset); },
            [&](int j) CONVOLT_LAMBDA { return read_weight<Kind>(weights + j * kSize); });
        weights += Width * kSize;
      };
      for (const Index* last = offsets + (job.depth & ~1); offsets != last;) {
        if constexpr (Kind == Lanes::filters) prefetcher.advance();
        step();
        step();
      }
      if (job.depth & 1) step();

      // A later part of a long sum starts from zero, which also keeps its rounding error down.
      if (!job.bias) {
        tile.each([&](V& sum, int slot, int j) CONVOLT_LAMBDA {
          sum += load(output + output_slots[slot] + j * output_step);
        });
      }
      tile.write(output, output_slots, output_step, job.clamp);
    }
  }
  shared_prefetcher = prefetcher;
}

// With one filter, each product needs an input of its own, unless the rows of a tile share them:
// input row i serves output row j through tap i - j.
template <class T, Lanes Kind, int Slots>
void slide_tiles(const TileJob& job, Index first, Index end, Prefetcher&) {
  constexpr int kSize = kWeightSize<Kind, T>, kRamp = kSlidingRows - 1;
  const Index row_taps = job.row_taps, column_taps = job.column_taps;
  const Index weight_row_step = column_taps * kSize, input_row_step = job.input_row_step;
  for (; first < end; first += Slots) {
    for (Index panel = 0; panel < job.panels; ++panel) {
      const T* input = static_cast<const T*>(job.input) + panel * job.input_panel_step;
      const T* weights = static_cast<const T*>(job.weights) + panel * job.weight_panel_step;
      const T* bias = static_cast<const T*>(job.bias) + panel * job.bias_panel_step;
      const T* inputs[Slots];
      unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
        inputs[slot] = input + job.input_slots[first + slot];
        asm("" : "+r"(inputs[slot]));
      });

      Tile<T, Slots, kSlidingRows> tile;
      tile.each([&](Vector<T>& sum, int, int) CONVOLT_LAMBDA { sum = read_weight<Kind>(bias); });
      for (Index channel = 0; channel < job.depth; channel += row_taps * column_taps) {
        for (Index k = channel; k < channel + column_taps; ++k) {
          Index offset = job.offsets[k];
          const T* taps = weights + k * kSize;
          const auto step = [&]<int First, int Last>() CONVOLT_LAMBDA {
            tile.template accumulate<First, Last>(
                [&](int slot) CONVOLT_LAMBDA { return load(inputs[slot] + offset); },
                [&](int j) CONVOLT_LAMBDA { return read_weight<Kind>(taps - j * weight_row_step); });
            offset += input_row_step;
            taps += weight_row_step;
            asm("" : "+r"(offset), "+r"(taps));  // or every address gets a spilled register
          };
          unrolled<kRamp>([&](auto i) CONVOLT_LAMBDA { step.template operator()<0, i + 1>(); });
          for (Index i = kRamp; i < row_taps; ++i) step.template operator()<0, kSlidingRows>();
          unrolled<kRamp>(
              [&](auto i) CONVOLT_LAMBDA { step.template operator()<i + 1, kSlidingRows>(); });
        }
      }
      T* output = static_cast<T*>(job.output) + panel * job.output_panel_step;
      tile.write(output, job.output_slots + first, job.output_step, job.clamp);
    }
  }
}

using TileLoop = void (*)(const TileJob&, Index first, Index end, Prefetcher&);

// Covers the slots with tiles that differ by at most one slot: a small last tile would have too few
// sums to hide the latency of a multiply-add. `loop_for` gives the loop for a tile's slots.
template <int MostSlots, class LoopFor>
CONVOLT_INLINE void cover_slots(const TileJob& job, LoopFor loop_for) {
  const Index tiles = (job.slots + MostSlots - 1) / MostSlots;
  const Index small = job.slots / tiles, in_large = job.slots % tiles * (small + 1);
  const Index pairs = tiles * job.panels * (job.depth / 2);
  Prefetcher prefetcher{static_cast<const char*>(job.upcoming),
                        pairs ? (job.upcoming_bytes + pairs - 1) / pairs : 0};
  unrolled<MostSlots>([&](auto fewer) CONVOLT_LAMBDA {
    constexpr int kSlots = MostSlots - fewer;
    const TileLoop loop = loop_for(std::integral_constant<int, kSlots>{});
    if (kSlots == small + 1 && in_large) loop(job, 0, in_large, prefetcher);
    if (kSlots == small) loop(job, in_large, job.slots, prefetcher);
  });
}

template <class T, Lanes Kind, int Width = kMostWidth>
void multiply_at_width(const TileJob& job) {
  if constexpr (Width > 1) {
    if (job.width < Width) return multiply_at_width<T, Kind, Width - 1>(job);
  }
  cover_slots<most_slots(kRegisters, Width)>(
      job, [](auto slots) { return multiply_tiles<T, Kind, slots, Width>; });
}

template <class T>
void multiply(Lanes lanes, const TileJob& job) {
  switch (lanes) {
    case Lanes::filters:
      return multiply_at_width<T, Lanes::filters>(job);
    case Lanes::channels:
      return multiply_at_width<T, Lanes::channels, 1>(job);
    case Lanes::pixels:
      return multiply_at_width<T, Lanes::pixels>(job);
  }
}

template <class T>
void slide(Lanes lanes, const TileJob& job) {
  cover_slots<most_slots(kRegisters, kSlidingRows)>(job, [lanes](auto slots) {
    return lanes == Lanes::pixels ? slide_tiles<T, Lanes::pixels, slots>
                                  : slide_tiles<T, Lanes::channels, slots>;
  });
}

}  // namespace
}  // namespace convolt
