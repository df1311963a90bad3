// Compiled once per instruction set, and once more with its dot products. The table, which
// CONVOLT_ISA names, is the only symbol that leaves this file.
#include "kernels/integers.h"

#include "kernels/integer_winograd.h"
#include "kernels/quantized.h"
#include "kernels/scaled.h"
#include "kernels/tiles.h"  // after simd/integers.h, whose products it calls

namespace convolt {
namespace {

constexpr int kTileRegisters = kRegisters - kSpareRegisters;

template <class Word, class Out = Word>
void multiply_words(const TileJob& job) {
  multiply_at_width<Word, Lanes::filters, kMaxWidth, Out, kTileRegisters>(job);
}

template <bool Exists = kHasQuads>
constexpr void (*kMultiplyQuads)(const TileJob&) =
    multiply_words<std::conditional_t<Exists, Quad, Pair>>;

}  // namespace

extern constinit const IntegerKernels CONVOLT_ISA{
    .lanes = kLanes<float>,
    .max_slots = {0, max_slots(kTileRegisters, 1), max_slots(kTileRegisters, 2),
                  max_slots(kTileRegisters, 3), max_slots(kTileRegisters, 4)},
    .pair_cost = 0,  // instruction_sets.cpp knows the CPU, and fills these in
    .quad_cost = 0,
    .quads_are_signed = kQuadsAreSigned,
    .multiply_pairs = multiply_words<Pair>,
    .multiply_quads = kHasQuads ? kMultiplyQuads<> : nullptr,
    .multiply_scaled = multiply_words<Pair, float>,
    .widen = widen,
    .scale = scale,
    .requantize = requantize,
    .lookup = lookup,
    .rearrange = rearrange,
    .max_pool = max_pool,
    .winograd = {{transform_integer_input<4>, transform_integer_output<4>},
                 {transform_integer_input<6>, transform_integer_output<6>}},
};

}  // namespace convolt
