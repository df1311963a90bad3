// The inner loops of one instruction set and one accumulator dtype. They take pointers and counts,
// and know nothing of geometry or threads. Steps and offsets are in elements.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/view.h"

namespace convolt {

// What the lanes of a vector hold in a register tile.
enum class Lanes {
  filters,   // one input is broadcast against a vector of weights
  channels,  // a vector of inputs meets a vector of weights
  pixels,    // a vector of inputs meets one broadcast weight
};

// A register tile is some slots by `width` weights. A slot is one output position, or a vector of
// neighbouring ones.
constexpr int kMaxWidth = 4;
// Each slot takes a pointer register, and x86 has few more to spare.
constexpr int kMaxSlots = 8;
// A sliding tile computes this many rows per slot. With sixteen registers, that leaves room for
// the weights of three taps.
constexpr int kSlidingRows = 4, kTallestStack = 3;

// Long enough to hide the moving of a tile's pointers, and a divisor of most channel counts.
constexpr int kRunLength = 8;

// Taps whose inputs lie one output row apart, with the offsets of the first.
struct TapStack {
  Index taps, input, weight;
};

// Registers hold the sums, the shorter side of the tile, and one value of the longer side.
consteval int max_slots(int registers, int width) {
  int slots = kMaxSlots;
  while (slots * width + (slots < width ? slots : width) + 1 > registers) --slots;
  return slots;
}

// For every slot and panel:
//   output[output_slots[slot] + j * output_step] =
//       epilogue(sum over k of input[input_slots[slot] + offsets[k]] * weights[k][j])
// The table of offsets stands for taps, channels and layout alike, so no patch is ever unfolded.
struct TileJob {
  const void* input;
  const void* weights;
  void* output;
  // Only what fits in registers. The residual may be the output, if no slots overlap. A sliding
  // tile needs a bias, and takes no residual.
  Epilogue epilogue{};
  const Index *input_slots, *output_slots, *offsets;
  // The first offsets each stand for a run of adjacent inputs, and the rest for single ones.
  Index runs, singles;
  Index slots, width, output_step;
  // Panels repeat the job on further weights, with all four pointers moved on.
  Index panels, input_panel_step, weight_panel_step, bias_panel_step, output_panel_step;
  // Sliding tiles only. There j is the row, and all rows share one weight per tap.
  const TapStack* stacks = nullptr;  // the tallest first, ended by an empty one
  Index input_row_step = 0, stacked_weight_step = 0;
  // Memory that the next job will read, to fetch meanwhile.
  const void* upcoming = nullptr;
  Index upcoming_bytes = 0;
  // Whether to write past the caches. Dense tiles never do, since their time goes to the products.
  bool streams = false;
  bool fetches_output = false;  // and its residual, ahead of each tile with filters in its lanes
  // Scaled sums only. The first goes by the input's slots, and the second as the bias does.
  const float *input_scales = nullptr, *weight_scales = nullptr;
};

// A tile is kSlidingRows vectors of outputs, whose inputs lie `step` apart, as the taps of a stack
// do. Tiles start every `spacing` elements, and the last moves back to end at `length`.
struct FilterJob {
  const void* input;
  void* output;
  const TapStack* stacks;  // ended by an empty one
  const void* weights;
  Index step, output_step, spacing, length;
};

// Elements that lie `step` apart.
struct Run {
  void* data;
  DType dtype;
  Index step;
};

// Winograd tiles have 4, 6 or 8 points a side. Tables have an entry for each.
constexpr int kWinogradSizes = 3;
constexpr Index winograd_index(Index points) { return points / 2 - 2; }

// Moves a row of tiles, channels last, between space and the transformed domain.
struct WinogradJob {
  void* space;
  Index row_step, column_step;
  void* transformed;
  Index point_step, tile_step;
  Index tiles, channels;  // whole vectors of channels
  Index tile_columns;     // outputs per tile
  // For the output transform only.
  Index tile_rows = 0, rows = 0, columns = 0;  // only `rows` and `columns` of the outputs exist
  Epilogue epilogue{};  // it needs a bias, and has only what fits in registers
};

// Transforms part of a panel.
struct WinogradWeightJob {
  const void* taps;
  Index channels, row_taps, column_taps, filters;  // the shape of `taps`, in whole vectors
  Index channel_step, row_step;
  void* transformed;  // points x channels x filters
  Index point_step;
};

// A complex tile is two planes of rows x columns, both multiples of the lanes with no prime factor
// above 5. A spectrum has as many elements, in an order private to the kernels.
struct FourierJob {
  Index rows, columns;
  const void *row_roots, *column_roots;  // cosine and sine of -2 pi k / n, for k below n
  void* workspace;                       // a spectrum, and two vectors per row or column
  Index kept_rows, kept_columns;         // of a correlation; the rest has wrapped around
};

// What is known of the kept part of a correlated tile.
struct Correlation {
  bool finite;
  double smallest;  // magnitude, before the bias
};

// Sums that have their bias, in rows of runs of adjacent ones. Each run may be read and written up
// to a whole number of vectors.
struct SumsJob {
  void* sums;
  Index rows, row_step, runs, run_step, length;
  // Then a row is one run, and there is one bias and one limit. Otherwise a run is one pixel, and
  // each of its filters has its own.
  bool is_one_filter;
  const void *biases, *limits;
  // Or null. For each sum, with the same strides, the largest magnitude of its inputs.
  const void* reach = nullptr;
  double quiet = 0;
};

// Rows, `step` apart, of adjacent elements or of one that repeats.
struct Rows {
  void* data;
  Index step;
  bool repeats;
};

struct MapJob {
  Function function;
  Rows first, second, output;  // the output may be either input
  Index rows, columns;
};

struct ReduceJob {
  Function function;  // add or maximum
  Rows input;
  void* totals;  // one per column if it goes down the rows, or else one per row
  Index rows, columns;
  bool down;
  bool continues;  // from the totals of an earlier block
};

struct Tap {
  Index offset;
  double weight;
};

// One row of output pixels. Each combines every pair of a row tap and one of its column's taps.
struct ResampleJob {
  const void* input;
  void* output;
  const Tap *row_taps, *column_taps;
  const Index* column_starts;
  Index rows, columns, channels, output_step;
  bool takes_max;  // or else the weighted sum
  // For the gradient of max pooling, where `output` is read as the output's gradient. It has the
  // input's strides, and each value is added where its window's maximum was.
  void* input_gradient = nullptr;
};

struct Kernels {
  Index lanes;
  int max_slots[kMaxWidth + 1];  // by width

  void (*multiply)(Lanes, const TileJob&);
  void (*slide)(Lanes, const TileJob&);
  void (*filter)(const FilterJob&);

  // Copies between any strides, and between float32 and a narrower dtype.
  void (*copy)(const View& from, const View& to, const Axes& shape);
  // Between the accumulator and another dtype. Before a sum is truncated to an integer, it grows by
  // the share `nudge`, so that rounding cannot have left it just short of one.
  void (*convert)(const Run& from, const Run& to, Index length, double nudge);
  // These two need the channels or the columns to be adjacent.
  void (*clear)(const View&, const Axes& shape);
  // For sums that have their bias already.
  void (*apply_epilogue)(const View&, const Axes& shape, const Epilogue&);

  void (*map)(const MapJob&);
  void (*reduce)(const ReduceJob&);
  void (*resample)(const ResampleJob&);
  void (*max_pool_gradient)(const ResampleJob&);

  struct Winograd {
    void (*weights)(const WinogradWeightJob&);
    void (*input)(const WinogradJob&);
    bool (*output)(const WinogradJob&);  // false if it met a NaN or an infinity
  } winograd[kWinogradSizes];

  // Returns the largest magnitude in the tile.
  double (*to_spectrum)(const FourierJob&, const void* tile, void* spectrum);
  // Correlates `count` spectra with as many filters, and sums them.
  Correlation (*correlate_spectra)(const FourierJob&, const void* spectra, const void* filters,
                                   Index count, const void* bias, void* tile);

  // These two need the channels or the columns to be adjacent.
  double (*largest)(const View&, const Axes& shape);  // magnitude
  bool (*all_integers)(const View&, const Axes& shape);
  // Rounds each sum to an integer, apart from its bias, if its limit is above zero.
  void (*round_sums)(const SumsJob&);
  // Lists the sums, by their number in row-major order, that are within their limit of zero or of
  // their bias, or whose reach is at most `quiet`. One whose reach is zero becomes its bias
  // instead. Returns how many there are, or any number above `room` if they do not fit.
  Index (*find_doubts)(const SumsJob&, Index* doubts, Index room);
  // The sum of the products of one image of two arrays, of one type and with any strides.
  double (*dot)(const View&, const View&, const Axes& shape);
};

struct InstructionSet {
  const char* name;
  Kernels floats, doubles;
};

}  // namespace convolt
