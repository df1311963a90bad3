// The inner loops on integers, of one instruction set. A *word* is a lane of 32 bits, which holds a
// pair of 16-bit integers or a quadruple of bytes. Steps are in elements of their own array.
#pragma once

#include "kernels/kernels.h"

namespace convolt {

// Images with adjacent channels, whose integers go to a window in the form that a tile multiplies.
struct WidenJob {
  View from;  // uint8, int8 or int16
  View to;    // float32, int16 or uint8
  Axes shape;
  int zero_point;  // is subtracted, with wrap-around for bytes
};

// From a whole number of steps to a byte.
struct Rounding {
  float low, high;  // apply before the zero point is added
  int zero_point;   // in the range of uint8. Signed bytes are that with the top bit flipped.
};

// What turns integer sums into the outputs of a quantized layer, apart from what each filter has.
struct Requantization {
  Rounding rounding{};
  bool has_table = false;
  std::uint8_t table[256]{};  // maps the rounded bytes, as uint8, to others
  // With a residual, those bytes and its own are scaled, added, and rounded again.
  float own_scale = 0, residual_scale = 0;
  int own_zero_point = 0, residual_zero_point = 0;
  Rounding sum_rounding{};
};

// For rows of adjacent filters: output = requantized((sum + offset) * scale).
struct RequantizeJob {
  const void* sums;  // which may be read up to a whole number of vectors
  bool has_float_sums;
  Index sums_step;
  void* output;
  DType dtype;           // int32 takes no scale, and float32 no rounding
  const void* residual;  // or null; with the output's dtype and step
  Index output_step, rows, columns;
  const std::int32_t* offsets;
  const float* scales;
  const Requantization* requantization;
};

// Rows of bytes, which are copied or looked up in a table.
struct LookupJob {
  Rows input, output;
  Index rows, columns;
  const std::uint8_t* table;  // or null
};

// The Euclidean lengths to which inputs and weights are scaled. With what rounding can add to each,
// their product stays below 2^31, so by Cauchy-Schwarz no sum overflows.
constexpr double kInputLength = 32750, kWeightLength = 65500;
constexpr Index kMaxScaledLength = 512;

// Scales each row of floats to that length, and rounds it to pairs. It writes whole vectors.
struct ScaleJob {
  const float* input;
  Index input_step, rows, length;
  std::uint32_t* words;
  float* scales;  // what a step stands for, or NaN if a row is too large or small, or not finite
  Index step;     // of both
};

// A row of Winograd tiles for a 3x3 kernel, with adjacent channels.
struct IntegerWinogradJob {
  void* space;
  Index row_step, column_step;
  void* transformed;
  Index point_step, tile_step;
  Index tiles, words;  // whole vectors of them; all steps are in words too
};

struct IntegerKernels {
  Index lanes;
  int max_slots[kMaxWidth + 1];  // by width
  double pair_cost, quad_cost;   // of a tile's step, beside one on floats
  bool quads_are_signed;         // whether their inputs are int8, and not uint8

  // The sums are int32, and there is no bias and no activation. Without quadruples, one is null.
  void (*multiply_pairs)(const TileJob&);
  void (*multiply_quads)(const TileJob&);
  // Sums of pairs that are scaled to floats ahead of the epilogue.
  void (*multiply_scaled)(const TileJob&);

  void (*widen)(const WidenJob&);
  void (*scale)(const ScaleJob&);
  void (*requantize)(const RequantizeJob&);
  void (*lookup)(const LookupJob&);
  // Rows and columns of bytes, between any strides.
  void (*rearrange)(const View& from, const View& to, Index rows, Index columns);
  void (*max_pool)(const ResampleJob&, bool is_signed);

  struct Winograd {
    void (*input)(const IntegerWinogradJob&);   // of pairs
    void (*output)(const IntegerWinogradJob&);  // of int32
  } winograd[2];
};

}  // namespace convolt
