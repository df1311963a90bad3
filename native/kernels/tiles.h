// The register tiles behind every direct convolution and Winograd's products.
#pragma once

#include "kernels/kernels.h"
#include "kernels/map.h"

namespace convolt {
namespace {

// A factor of add_product: a vector, or one number for all lanes.
template <bool Single, class T>
CONVOLT_INLINE auto read_factor(const T* from) {
  if constexpr (!Single) {
    return load(from);
  } else if constexpr (kMultipliesByLane && std::is_floating_point_v<T>) {
    return *from;
  } else {
    return broadcast(*from);
  }
}

template <Lanes Kind, class T>
CONVOLT_INLINE Vector<T> read_bias(const T* from) {
  return Kind == Lanes::pixels ? broadcast(*from) : load(from);
}

template <Lanes Kind, class T>
constexpr int kWeightSize = Kind == Lanes::pixels ? 1 : kLanes<T>;

// Hides how a value came about, or the compiler derives every address anew, or spills a register
// for each.
template <class Value>
CONVOLT_INLINE Value opaque(Value value) {
  asm volatile("" : "+r"(value));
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

  // Adds input(slot) * weight(j) to every sum.
  template <class Input, class Weight>
  CONVOLT_INLINE void accumulate(const Input& input, const Weight& weight) {
    if constexpr (Slots < Width) {
      decltype(input(0)) inputs[Slots];
      unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA { inputs[slot] = input(slot); });
      unrolled<Width>([&](auto j) CONVOLT_LAMBDA {
        const auto factor = weight(j);
        unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
          sums[slot][j] = add_product(sums[slot][j], inputs[slot], factor);
        });
      });
    } else {
      decltype(weight(0)) factors[Width];
      unrolled<Width>([&](auto j) CONVOLT_LAMBDA { factors[j] = weight(j); });
      unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
        const auto value = input(slot);
        unrolled<Width>([&](auto j) CONVOLT_LAMBDA {
          sums[slot][j] = add_product(sums[slot][j], value, factors[j]);
        });
      });
    }
  }

  CONVOLT_INLINE void apply(const Activation& activation) {
    // Without opaque(), its constants would take registers all along.
    const VectorActivation<T> activate(*opaque(&activation));
    if (activate.function == Function::leaky_relu) {
      each([&](V& sum, int, int) CONVOLT_LAMBDA { sum = activate.leaky_relu(sum); });
    } else {
      each([&](V& sum, int, int) CONVOLT_LAMBDA { sum = activate.clamp(sum); });
    }
  }

  CONVOLT_INLINE void write(T* output, const Index* slots, Index step, const Activation& activation,
                            bool streams) {
    T* target;
    const auto next = [&](int slot, int j) CONVOLT_LAMBDA {
      target = j > 0 ? target + step : output + slots[slot];
      return target;
    };
    if (streams) {  // only aligned vectors can be streamed
      Index offsets = Width > 1 ? step : 0;
      unrolled<Slots>([&](int slot) CONVOLT_LAMBDA {
        offsets |= std::uintptr_t(output + slots[slot]) / sizeof(T);
      });
      streams = offsets % kLanes<T> == 0;
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (activation.function != Function::none) apply(activation);
    }
    if (streams) {
      return each([&](V sum, int slot, int j) CONVOLT_LAMBDA { stream(next(slot, j), sum); });
    }
    each([&](V sum, int slot, int j) CONVOLT_LAMBDA { store(next(slot, j), sum); });
  }
};

// Spreads the fetching of the next job's memory evenly over this one.
struct Prefetcher {
  const char* next;
  Index step;

  // The first lines need no loop, and are mostly all.
  template <int Lines>
  CONVOLT_INLINE void advance() {
    unrolled<Lines>([&](int line)
                        CONVOLT_LAMBDA { __builtin_prefetch(next + line * kCacheLine, 0, 2); });
    const char* line = next + Lines * kCacheLine;
    next += step;
    for (; __builtin_expect(line < next, Lines == 0); line += kCacheLine) {
      __builtin_prefetch(line, 0, 2);
    }
  }
};

// Integer sums as floats, by the scales of their inputs and weights, and with the bias.
template <int Slots, int Width>
CONVOLT_INLINE Tile<float, Slots, Width> scaled(const Tile<Pair, Slots, Width>& integers,
                                                const TileJob& job, Index first, Index panel) {
  const float* bias = static_cast<const float*>(job.epilogue.bias);
  const Index filter = panel * job.bias_panel_step;
  Tile<float, Slots, Width> tile;
  tile.each([&](Floats& sum, int slot, int j) CONVOLT_LAMBDA {
    sum = __builtin_convertvector(Ints(integers.sums[slot][j]), Floats) *
          job.input_scales[job.input_slots[first + slot]] *
          load(job.weight_scales + filter + j * kLanes<float>);
  });
  if (bias) {
    tile.each([&](Floats& sum, int, int j)
                  CONVOLT_LAMBDA { sum += load(bias + filter + j * kLanes<float>); });
  }
  return tile;
}

// `Out` is the type of the results, which differs from T only for scaled sums.
template <class T, Lanes Kind, int Slots, int Width, class Out = T>
void multiply_tiles(const TileJob& job, Index first, Index end, Prefetcher& shared_prefetcher) {
  using V = Vector<T>;
  constexpr int kSize = kWeightSize<Kind, T>;
  Prefetcher prefetcher = shared_prefetcher;
  const Index output_step = Kind == Lanes::pixels ? job.output_step : kLanes<T>;
  for (; first < end; first += Slots) {
    const T* input = static_cast<const T*>(job.input);
    const T* panel = static_cast<const T*>(job.weights);
    const T* bias = static_cast<const T*>(job.epilogue.bias);
    Out* output = static_cast<Out*>(job.output);
    for (Index panels = job.panels; panels; --panels) {
      const T* inputs[Slots];
      unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
        inputs[slot] = opaque(input + job.input_slots[first + slot]);
      });
      Tile<T, Slots, Width> tile;
      if (std::is_floating_point_v<T> && bias) {
        tile.each([&](V& sum, int, int j)
                      CONVOLT_LAMBDA { sum = read_bias<Kind>(bias + j * kSize); });
        bias += job.bias_panel_step;
      } else {
        tile.each([](V& sum, int, int) CONVOLT_LAMBDA { sum = V{}; });
      }

      // Stores wait for their lines one after another, and for long if another core has read them.
      if (Kind == Lanes::filters && job.fetches_output) {
        const auto each_line = [&](const Out* array, const auto& fetch) CONVOLT_LAMBDA {
          unrolled<Slots>([&](int slot) CONVOLT_LAMBDA {
            const Out* row = array + job.output_slots[first + slot];
            unrolled<(Width * kVectorBytes + kCacheLine - 1) / kCacheLine>(
                [&](int line) CONVOLT_LAMBDA { fetch(row + line * kCacheLine / sizeof(Out)); });
          });
        };
        each_line(output, [](const Out* line) CONVOLT_LAMBDA { prefetch_for_writing(line); });
        if (const Out* residual = static_cast<const Out*>(job.epilogue.residual)) {
          each_line(residual + (output - static_cast<Out*>(job.output)),
                    [](const Out* line) CONVOLT_LAMBDA { __builtin_prefetch(line); });
        }
      }

      const T* weights = panel;
      const Index* offsets = job.offsets;
      const auto step = [&](int k, Index offset) CONVOLT_LAMBDA {
        tile.accumulate(
            [&](int slot) CONVOLT_LAMBDA {
              return read_factor<Kind == Lanes::filters>(inputs[slot] + offset);
            },
            [&](int j) CONVOLT_LAMBDA {
              return read_factor<Kind == Lanes::pixels>(weights + (k * Width + j) * kSize);
            });
      };

      // Within a run every address is a constant, which saves an instruction in seven.
      if (Kind == Lanes::filters && job.runs) {
        Index position = 0;
        const auto move_to = [&](Index offset) CONVOLT_LAMBDA {
          const Index bytes = opaque((offset - position) * sizeof(T));
          unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
            inputs[slot] = opaque(
                reinterpret_cast<const T*>(reinterpret_cast<const char*>(inputs[slot]) + bytes));
          });
          position = offset;
        };
        const Index* last = offsets + job.runs;
        do {
          move_to(*offsets);
          // These lines are enough if four tiles or more share the weights.
          prefetcher
              .advance<(kRunLength * Width * kVectorBytes / 4 + kCacheLine - 1) / kCacheLine>();
          unrolled<kRunLength>([&](int k) CONVOLT_LAMBDA { step(k, k); });
          weights = opaque(weights + kRunLength * Width * kSize);
        } while (++offsets != last);
        if (job.singles) move_to(0);
      }

      if (Index left = job.singles) {
        const auto single = [&](int k) CONVOLT_LAMBDA {
          step(k, offsets[k]);
          left = opaque(left) - 1;
          return left != 0;
        };
        // Any step may be the last, so the remainder needs no loop of its own.
        while (single(0) && single(1) && single(2) && single(3)) {
          offsets = opaque(offsets + 4);
          weights = opaque(weights + 4 * Width * kSize);
        }
      }

      const auto finish = [&](Tile<Out, Slots, Width>& sums) CONVOLT_LAMBDA {
        const Index* output_slots = job.output_slots + first;
        if (job.epilogue.residual) {
          const Out* residual = static_cast<const Out*>(job.epilogue.residual) +
                                (output - static_cast<Out*>(job.output));
          sums.each([&](Vector<Out>& sum, int slot, int j) CONVOLT_LAMBDA {
            sum += load(residual + output_slots[slot] + j * output_step);
          });
        }
        sums.write(output, output_slots, output_step, job.epilogue.activation,
                   Kind != Lanes::filters && job.streams);
      };
      if constexpr (std::is_same_v<Out, T>) {
        finish(tile);
      } else {
        Tile<Out, Slots, Width> floats = scaled(tile, *opaque(&job), first, job.panels - panels);
        finish(floats);
      }
      input += job.input_panel_step;
      panel += job.weight_panel_step;
      output += job.output_panel_step;
    }
  }
  shared_prefetcher = prefetcher;
}

// With one filter, each product needs an input of its own, unless the rows of a tile share them:
// in a stack of taps, input row i serves output row j through tap i - j.
template <class T, Lanes Kind, int Slots>
void slide_tiles(const TileJob& job, Index first, Index end, Prefetcher& shared_prefetcher) {
  using V = Vector<T>;
  Prefetcher prefetcher = shared_prefetcher;
  const Index weight_step = job.stacked_weight_step, row_step = job.input_row_step * sizeof(T);
  for (; first < end; first += Slots) {
    const T* input = static_cast<const T*>(job.input);
    const T* weights = static_cast<const T*>(job.weights);
    const T* bias = static_cast<const T*>(job.epilogue.bias);
    T* output = static_cast<T*>(job.output);
    for (Index panels = job.panels; panels; --panels) {
      const char* inputs[Slots];
      unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
        inputs[slot] = opaque(reinterpret_cast<const char*>(input + job.input_slots[first + slot]));
      });
      Tile<T, Slots, kSlidingRows> tile;
      tile.each([&](V& sum, int, int) CONVOLT_LAMBDA { sum = read_bias<Kind>(bias); });

      prefetcher.advance<0>();

      const TapStack* stack = job.stacks;
      unrolled<kTallestStack>([&](auto shorter) CONVOLT_LAMBDA {
        static constexpr int kTaps = kTallestStack - shorter;
        // As a plain `for`, GCC spills a sum here.
        if (stack->taps != kTaps) return;
        do {
          decltype(read_factor<Kind == Lanes::pixels>(weights)) factors[kTaps];
          unrolled<kTaps>([&](auto tap) CONVOLT_LAMBDA {
            factors[tap] =
                read_factor<Kind == Lanes::pixels>(weights + stack->weight + tap * weight_step);
          });
          Index offset = stack->input * sizeof(T);
          unrolled<kSlidingRows + kTaps - 1>([&](auto row) CONVOLT_LAMBDA {
            offset = opaque(row ? offset + row_step : offset);
            unrolled<Slots>([&](auto slot) CONVOLT_LAMBDA {
              const V value = load(reinterpret_cast<const T*>(inputs[slot] + offset));
              unrolled<kTaps>([&](auto tap) CONVOLT_LAMBDA {
                constexpr int kRow = decltype(row)::value - decltype(tap)::value;
                if constexpr (kRow >= 0 && kRow < kSlidingRows) {
                  tile.sums[slot][kRow] = add_product(tile.sums[slot][kRow], value, factors[tap]);
                }
              });
            });
          });
        } while ((++stack)->taps == kTaps);
      });
      tile.write(output, job.output_slots + first, job.output_step, job.epilogue.activation,
                 job.streams);
      input += job.input_panel_step;
      weights += job.weight_panel_step;
      bias += job.bias_panel_step;
      output += job.output_panel_step;
    }
  }
  shared_prefetcher = prefetcher;
}

using TileLoop = void (*)(const TileJob&, Index first, Index end, Prefetcher&);

// Covers the slots with tiles that differ by at most one slot: a small last tile would have too few
// sums to hide the latency of a multiply-add. `loop_for` gives the loop for a tile's slots.
template <int MaxSlots, class LoopFor>
CONVOLT_INLINE void cover_slots(const TileJob& job, Index prefetches, LoopFor loop_for) {
  const Index tiles = (job.slots + MaxSlots - 1) / MaxSlots;
  const Index small = job.slots / tiles;
  const Index in_large = job.slots % tiles * (small + 1);  // slots in tiles of one more
  const Index steps = tiles * job.panels * prefetches;
  Prefetcher prefetcher{static_cast<const char*>(job.upcoming),
                        (job.upcoming_bytes + steps - 1) / steps};
  unrolled<MaxSlots>([&](auto fewer) CONVOLT_LAMBDA {
    constexpr int kSlots = MaxSlots - fewer;
    const TileLoop loop = loop_for(std::integral_constant<int, kSlots>{});
    if (kSlots == small + 1 && in_large) loop(job, 0, in_large, prefetcher);
    if (kSlots == small) loop(job, in_large, job.slots, prefetcher);
  });
  if (job.streams) end_streams();
}

template <class T, Lanes Kind, int Width = kMaxWidth, class Out = T, int Registers = kRegisters>
void multiply_at_width(const TileJob& job) {
  if constexpr (Width > 1) {
    if (job.width < Width) return multiply_at_width<T, Kind, Width - 1, Out, Registers>(job);
  }
  const Index prefetches = job.runs > 0 ? job.runs : 1;
  cover_slots<max_slots(Registers, Width)>(
      job, prefetches, [](auto slots) { return multiply_tiles<T, Kind, slots, Width, Out>; });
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
  cover_slots<max_slots(kRegisters, kSlidingRows)>(job, 1, [lanes](auto slots) {
    return lanes == Lanes::pixels ? slide_tiles<T, Lanes::pixels, slots>
                                  : slide_tiles<T, Lanes::channels, slots>;
  });
}

}  // namespace
}  // namespace convolt
