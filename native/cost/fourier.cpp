// Tiles and prices FFT convolution.
#include <cmath>
#include <span>

#include "cost/model.h"

namespace convolt {
namespace {

// Multiples of every vector length, with no prime factor above 5.
constexpr Index kSides[] = {16,  32,  48,  64,  80,  96,   128,  160, 192,
                            256, 320, 384, 512, 768, 1024, 2048, 4096};
// Every filter and channel has a spectrum as large as a tile.
constexpr double kMaxSpectrumBytes = 256 << 20;

std::span<const Index> sides_worth_trying(const Dimension& dimension) {
  const Index whole = (dimension.outputs() - 1) * dimension.stride + dimension.reach();
  // Beyond six times the kernel the overlap is small already, and a tile only outgrows caches.
  const Index enough = std::min(whole, std::max<Index>(64, 6 * dimension.reach()));
  const Index* last = std::ranges::lower_bound(kSides, enough);
  return {std::ranges::lower_bound(kSides, dimension.reach()), last + (last != std::end(kSides))};
}

std::optional<Candidate> price_fourier(const Model& model, Index rows, Index columns) {
  const Problem& problem = model.problem;
  const double area = double(rows) * columns, vectors = area / model.lanes;
  const double spectrum_bytes = 2 * area * model.element_bytes;
  const double spectra = double(problem.filters) * problem.group_channels();
  if (spectra * spectrum_bytes > kMaxSpectrumBytes) return {};

  const Dimension &down = problem.rows, &across = problem.columns;
  FourierTiling tiling{rows, columns, down.taps == 1 && down.outputs() == 1,
                       (rows - down.reach()) / down.stride + 1,
                       (columns - across.reach()) / across.stride + 1};
  tiling.tiles_down = divide_up(down.outputs(), tiling.output_rows);
  tiling.tiles_across =
      divide_up(across.outputs(), tiling.output_columns * (tiling.folds ? rows : 1));
  const double pairs = std::ceil(0.5 * problem.images * tiling.tiles_down * tiling.tiles_across);

  // The tile, its spectrum, the filter's and the scratch should share L2.
  const double spill = 4 * spectrum_bytes > caches().l2 ? 1.3 : 1;
  // Butterflies, the transposition, and moving in and out of lines.
  const double per_vector = 2.4 * std::log2(area) + 2 * std::log2(model.lanes) + 2;
  const double transform = vectors * per_vector * spill + 8 * kCallCycles;
  const double input_cycles =
      model.copy_cycles(1, 2 * rows, columns, model.input_side(1), {true, 1});
  const double output_cycles =
      model.copy_cycles(1, 2 * tiling.output_rows, tiling.output_columns,
                        {true, 1, problem.columns.stride}, model.output_side());
  // A group's spectra serve all its tiles before the next group's are fetched.
  const bool stay = spectra / problem.groups * spectrum_bytes < caches().l2 / 2;
  // Channels last, each pass over the image takes one element from every cache line.
  const double passes =
      model.planar_input ? 1 : std::min<Index>(problem.groups, kCacheLine / model.element_bytes);
  const double cycles =
      pairs * (problem.channels * (transform + input_cycles) +
               problem.filters * (transform + output_cycles) + spectra * vectors * 6) +
      model.weight_cycles(spectra * spectrum_bytes, stay ? 1 : pairs) +
      passes * model.traffic_cycles();
  const double roots = 100.0 * (rows + columns);  // a sine and a cosine each
  return Candidate{"fft", "fft", tiling, cycles,
                   spectra * transform + streaming_cycles(spectra * spectrum_bytes, 1) + roots};
}

}  // namespace

std::optional<Candidate> best_fourier(const Model& model) {
  std::optional<Candidate> best;
  for (const Index rows : sides_worth_trying(model.problem.rows)) {
    for (const Index columns : sides_worth_trying(model.problem.columns)) {
      const auto other = price_fourier(model, rows, columns);
      if (other && (!best || model.total(*other) < model.total(*best))) best = other;
    }
  }
  return best;
}

}  // namespace convolt
