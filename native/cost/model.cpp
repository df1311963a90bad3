#include "cost/model.h"

#include <bit>
#include <cmath>

namespace convolt {
namespace {

// What x86 since Haswell and Arm's server cores sustain per cycle.
constexpr double kMultipliesPerCycle = 2, kLoadsPerCycle = 2, kInstructionsPerCycle = 3.7;
constexpr double kMultiplyLatency = 4;
// Bytes per cycle that one core streams, with software prefetching.
constexpr double kLastCacheRate = 7, kMemoryRate = 6;

}  // namespace

// The last-level cache is shared with other cores and other guests, so only part of it counts.
bool fits_last_cache(double bytes) {
  return bytes < 0.5 * std::min<Index>(caches().last_level, 32 << 20);
}

double streaming_cycles(double bytes, double times) {
  if (bytes < caches().l2 / 2) return 0;
  return times * bytes / (fits_last_cache(bytes) ? kLastCacheRate : kMemoryRate);
}

double overlapped(double work, double streaming) {
  return std::sqrt(work * work + streaming * streaming);
}

double packing_cycles(double bytes) { return bytes / 8 + streaming_cycles(bytes, 1); }

// A slot spends half a cycle on a vector of weights, and memory delivers one in eight to sixteen.
// Several times that leaves room for a busy bus.
Index min_slots(double weight_bytes) { return fits_last_cache(weight_bytes) ? 24 : 96; }

Index even_share(Index count, Index max_size) {
  return divide_up(count, divide_up(count, std::max<Index>(1, max_size)));
}

double Model::step_cycles(Lanes kind, double sums, double input_loads, double weight_loads) const {
  // Vectors of pixels are unaligned, and a load across two cache lines counts twice.
  const double crossing = kind == Lanes::pixels ? double(lanes * element_bytes) / kCacheLine : 0;
  const double loads = input_loads * (1 + crossing) + weight_loads + 1;
  return std::max({multiply_cost * sums / kMultipliesPerCycle, kMultiplyLatency,
                   loads / kLoadsPerCycle, (sums + loads + 2) / kInstructionsPerCycle});
}

double Model::product_cycles(const Panels& panels, Lanes kind, double slots, Index depth,
                             Index passes) const {
  const auto panel = [&](Index width) {
    const double tiles = std::ceil(slots / kernels.max_slots[width]), each = slots / tiles;
    return tiles * (depth * step_cycles(kind, each * width, each, width) +
                    passes * (kTileCycles + each * width * (limits.scales_sums ? 2 : 1)));
  };
  const Index whole = panels.units() / panels.width, rest = panels.units() % panels.width;
  return panels.groups() * (whole * panel(panels.width) + (rest ? panel(rest) : 0));
}

// The cases are those of kernels/copy.h.
double Model::copy_cycles(double channels, double rows, double columns, Side from, Side to) const {
  const auto vectors = [&](double elements) { return std::ceil(elements / lanes); };
  const auto spacing = [](Side side) { return side.step * (side.planar ? 1 : side.pitch); };
  const bool from_pixels = !from.planar && channels > 1, to_pixels = !to.planar && channels > 1;
  // A part of a vector is moved in pieces.
  const auto run = [&](double length) { return length < lanes ? 12 : 3 + 1.3 * vectors(length); };
  if (from_pixels && to_pixels) {
    const bool dense = spacing(from) == channels && spacing(to) == channels;
    return rows * (dense ? run(columns * channels) : columns * run(channels));
  }
  if (spacing(from) == 1 && spacing(to) == 1) return channels * rows * run(columns);
  if (spacing(to) == 1 && spacing(from) <= 4 && columns > lanes) {
    return channels * rows * (3 + 1.5 * spacing(from) * vectors(columns));
  }
  if ((spacing(from) == 1 && to_pixels) || (from_pixels && spacing(to) == 1)) {
    if (channels == 3 && spacing(to) == 3) return channels * rows * 2 * run(columns);
    const double square = lanes * (0.5 + 0.7 * std::bit_width(std::uint64_t(lanes)));
    const double partial = channels < lanes || columns < lanes ? 1.6 : 1;
    return rows * vectors(channels) * (8 + vectors(columns) * square * partial);
  }
  const double per_element = converts_input || converts_output ? 5 : 2;
  return channels * rows * (4 + columns * per_element);
}

double Model::weight_bytes(const Panels& panels, Index depth) const {
  return double(panels.groups()) * panels.units() * panels.unit * depth * element_bytes;
}

double Model::weight_cycles(double bytes, double times) const {
  const double all = bytes + problem.other_weight_bytes;
  return streaming_cycles(all, bytes / all) + streaming_cycles(bytes, times - 1);
}

double Model::traffic_cycles() const {
  const Axes in = problem.input_shape(), out = problem.output_shape();
  const double rows_read = std::min(double(in.row), double(out.row) * problem.rows.taps);
  const double read = rows_read * in.channel * in.column * size_of(problem.dtypes.input);
  const double written =
      double(out.channel) * out.row * out.column * size_of(problem.dtypes.output);
  return 0.4 * streaming_cycles(in.image * (read + written), 1);
}

}  // namespace convolt
