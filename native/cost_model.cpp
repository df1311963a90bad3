#include "cost_model.h"

#include <cmath>
#include <optional>

#include "machine.h"

namespace convolt {
namespace {

// The model's core, which fits x86 since Haswell and Arm's server cores: per cycle two
// multiply-adds with a latency of four, two vector loads and one store.
constexpr double kMultipliesPerCycle = 2, kLoadsPerCycle = 2, kMultiplyLatency = 4;
// Bytes per cycle that one core streams.
constexpr double kLastCacheRate = 12, kMemoryRate = 4;
// Finding a tile's pointers and leaving its loop, and one call into the kernels.
constexpr double kTileCycles = 14, kCallCycles = 70;
// A smaller problem takes microseconds anyway, and direct sums are exact on whole numbers.
constexpr double kTinyMultiplies = 1 << 20;

class Model {
 public:
  Model(const Problem& problem, const Kernels& kernels, bool packs_each_call)
      : problem_(problem),
        kernels_(kernels),
        packs_each_call_(packs_each_call),
        lanes_(kernels.lanes),
        element_(size_of(arithmetic_type(problem.type))),
        converts_(problem.type == Type::float16),
        planar_input_(problem.input_strides.column == 1),
        planar_output_(problem.output_strides.column == 1) {}

  double total(const Candidate& candidate) const {
    return candidate.cycles + (packs_each_call_ ? candidate.packing_cycles : 0);
  }

  // Direct convolution ---------------------------------------------------------------------------

  Candidate direct(Lanes lanes, Index width) const {
    const Problem& p = problem_;
    DirectSchedule s;
    s.lanes = lanes;
    s.panels = {p.filters, p.channels, p.group_filters(), p.group_channels(),
                lanes == Lanes::pixels ? 1 : lanes_, width};
    if (lanes == Lanes::channels) s.panels.group_filters = s.panels.group_channels = lanes_;
    s.slides = lanes != Lanes::filters && p.group_filters() == 1 && p.rows.stride == 1 &&
               p.rows.dilation == 1 && p.rows.taps >= kSlidingRows - 1 &&
               p.rows.outputs() >= kSlidingRows;

    // A tile's weights stay in the first cache while the block passes by. Slots that overlap
    // cannot add to an earlier part of their sum.
    const Index row_bytes = s.panels.panel_filters() * element_;
    const Index near_bytes = tune("near", caches().first / 2);
    const Index passes = lanes == Lanes::filters ? divide_up(p.depth() * row_bytes, near_bytes) : 1;
    s.depth = divide_up(p.depth(), passes);
    Index per_chunk = near_bytes / (p.depth() * row_bytes);
    if (lanes == Lanes::channels) per_chunk = tune("dwchunk", 1024) / row_bytes;
    if (lanes == Lanes::pixels && s.panels.chunks_span_groups()) {
      // Planes are best taken one by one, unless they are tiny or come out of pixels.
      const Index plane_bytes = p.rows.size * p.columns.size * p.group_channels() * element_;
      per_chunk = planar_input_ ? near_bytes / plane_bytes : divide_up(16, p.group_channels());
    }
    s.panels.per_chunk = even_share(s.panels.most_per_chunk(), per_chunk);

    const bool wide = p.columns.outputs() >= lanes_;
    const bool whole_input = !converts_ && !p.rows.reads_padding() && !p.columns.reads_padding();
    if (lanes == Lanes::pixels) {
      s.planar_window = true;
      s.column_step = p.columns.stride;
      s.reads_in_place = whole_input && planar_input_ && wide && p.columns.stride == 1 &&
                         p.group_channels() <= kMostStreams;
      s.writes_in_place = !converts_ && planar_output_ && wide;
    } else {
      // A broadcast reads any layout, and a few planes are not worth transposing.
      s.planar_window =
          lanes == Lanes::filters && planar_input_ && s.panels.chunk_channels() <= kMostStreams;
      s.column_step = p.columns.stride > std::max<Index>(2, p.columns.taps) ? p.columns.stride : 1;
      s.reads_in_place = whole_input && (s.planar_window || p.input_strides.channel == 1) &&
                         (lanes == Lanes::filters || !s.panels.padded());
      s.writes_in_place = !converts_ && p.output_strides.channel == 1;
    }
    choose_blocks(s);
    const char* name = lanes == Lanes::filters ? "dense" : lanes == Lanes::pixels ? "row" : "depthwise";
    return {"direct", name, s, direct_cycles(s), packing_cycles(weight_bytes(s.panels, p.depth()))};
  }

  Candidate best_direct(Lanes lanes) const {
    const Index units = lanes == Lanes::pixels ? problem_.group_filters()
                                               : divide_up(problem_.group_filters(), lanes_);
    // The width sets the order of the sums, which must not depend on the batch.
    Problem single = problem_;
    single.images = 1;
    const Model model(single, kernels_, false);
    Candidate best = model.direct(lanes, std::min<Index>(units, 2));
    for (Index width = 3; width <= std::min<Index>(units, kMostWidth); ++width) {
      const Candidate other = model.direct(lanes, width);
      if (tune("width", 0) ? width <= tune("width", 0) : other.cycles < best.cycles) best = other;
    }
    return best;
  }

  // Winograd -------------------------------------------------------------------------------------

  // Why Winograd cannot serve the problem with so many points, if it cannot.
  const char* winograd_obstacle(Index points) const {
    const auto [fewest, most] = std::minmax(problem_.rows.taps, problem_.columns.taps);
    if (problem_.rows.stride > 1 || problem_.columns.stride > 1) return "it needs a stride of 1";
    if (fewest < 2 || most > 5) return "it needs 2 to 5 taps along each axis";
    if (most >= points) return "the kernel is as large as the tile";
    // The error grows with the points and with the root of the channels. Here it is 1.5e-5.
    if (points == 8 && element_ == 4 && problem_.group_channels() > 128) {
      return "eight points are too inexact beyond 128 channels";
    }
    return nullptr;
  }

  Candidate winograd(Index points, Index width) const {
    const Problem& p = problem_;
    const Index merged = std::clamp<Index>(lanes_ / p.group_filters(), 1, p.groups);
    WinogradSchedule s{points,
                       {p.filters, p.channels, merged * p.group_filters(),
                        merged * p.group_channels(), lanes_, width},
                       TileAxis::of(p.rows, points),
                       TileAxis::of(p.columns, points),
                       {}};
    Panels& panels = s.panels;
    panels.width = std::min(width, panels.units());
    const Index area = points * points, depth = panels.group_channels;
    const Index tiles =
        p.images * s.rows.phases * s.rows.tiles * s.columns.phases * s.columns.tiles;
    const double weights = weight_bytes(panels, area * depth);

    // Shallow products are over too soon to pay for a call, so they take more filters.
    const Index panel_weights = depth * panels.panel_filters();
    panels.per_chunk = even_share(panels.most_per_chunk(),
                                  std::min(tune("wchunk", 1024) / panel_weights, tune("wfilters", 32) / panels.panel_filters()));

    // Transformed tiles should stay in the second cache, but every block streams all weights.
    const Index tile_bytes = area * (panels.chunk_channels() + panels.chunk_filters()) * element_;
    const Index slots = kernels_.most_slots[panels.width];
    const Index block = std::max(std::min<Index>(tune("wbudget", caches().second / 2) / tile_bytes, 96),
                                 fewest_slots(weights)) / slots * slots;
    s.tiles = Split::into(tiles, 1, tune("wblock", block));

    const double size = double(tiles) / s.tiles.parts, vectors = double(p.channels) / lanes_;
    const double products =
        s.tiles.parts * area *
        (product_cycles(panels, Lanes::filters, size, depth, 1) + panels.chunks() * kCallCycles);
    const double runs = s.tiles.parts + double(tiles) / s.columns.tiles;
    const double run = tiles / runs * s.columns.outputs;
    const double channels = double(std::min(panels.chunk_channels(), p.channels));
    const double filters = double(std::min(panels.chunk_filters(), p.filters));
    const double inward =
        runs * panels.windows() *
            (copy_cycles(channels, points, run + p.columns.taps - 1, planar_input_, false,
                         p.columns.dilation) + 3 * kCallCycles) +
        tiles * std::max(vectors, double(panels.windows())) * area * (1.2 + points / 5.0);
    const bool in_place = !planar_output_ && !converts_ && !panels.padded();
    const double outward =
        runs * panels.chunks() *
            (2 * kCallCycles + (in_place ? 0 : copy_cycles(filters, s.rows.outputs, run, false,
                                                           planar_output_, p.columns.dilation))) +
        double(tiles) * panels.groups() * panels.units() * area * 2.0;
    const char* name = points == 4 ? "winograd4" : points == 6 ? "winograd6" : "winograd8";
    return {"winograd", name, s,
            overlapped(products, streaming_cycles(weights, s.tiles.parts)) + inward + outward +
                traffic_cycles(),
            packing_cycles(weights)};
  }

  Candidate best_winograd(Index points) const {
    Candidate best = winograd(points, 2);
    for (Index width = 3; width <= kMostWidth; ++width) {
      const Candidate other = winograd(points, width);
      if (tune("width", 0) ? width <= tune("width", 0) : other.cycles < best.cycles) best = other;
    }
    return best;
  }

  // FFT ------------------------------------------------------------------------------------------

  std::optional<Candidate> best_fourier() const {
    // Multiples of every vector length, with no prime factor above 5.
    static constexpr Index kSides[] = {16,  32,  48,  64,  80,  96,  128, 160,
                                       192, 256, 320, 384, 512, 768, 1024};
    const auto sides_for = [](const Dimension& dimension) {
      const Index whole = (dimension.outputs() - 1) * dimension.stride + dimension.reach();
      // Beyond six times the kernel the overlap is small already, and a tile only outgrows caches.
      const Index enough = std::min(whole, std::max<Index>(64, 6 * dimension.reach()));
      const Index* first = std::ranges::lower_bound(kSides, dimension.reach());
      const Index* last = std::ranges::lower_bound(kSides, enough);
      return std::vector(first, last + (last != std::end(kSides)));
    };
    std::optional<Candidate> best;
    const auto widths = sides_for(problem_.columns);
    for (const Index rows : sides_for(problem_.rows)) {
      for (const Index columns : widths) {
        const auto other = fourier(rows, columns);
        if (other && (!best || total(*other) < total(*best))) best = other;
      }
    }
    return best;
  }

 private:
  // Planes that prefetchers follow at once, and that the ways of a cache hold.
  static constexpr Index kMostStreams = 8;

  // The size of the fewest equal parts that are no larger than `most`.
  static Index even_share(Index count, Index most) {
    return divide_up(count, divide_up(count, std::max<Index>(1, most)));
  }

  // Work and prefetched streams overlap, but never perfectly.
  static double overlapped(double work, double streaming) {
    return std::max(work, streaming) + 0.25 * std::min(work, streaming);
  }

  // The last cache is shared, so only part of it counts.
  static double rate(double bytes) {
    return bytes < double(std::min<Index>(caches().last, 32 << 20)) * 0.6 ? kLastCacheRate : kMemoryRate;
  }

  static double streaming_cycles(double bytes, double times) {
    return bytes < caches().second / 2 ? 0 : times * bytes / rate(bytes);
  }

  static double packing_cycles(double bytes) { return bytes / 16 + 1.5 * streaming_cycles(bytes, 1); }

  // Slots over which streamed weights must be used to hide their fetching.
  static Index fewest_slots(double weight_bytes) {
    return rate(weight_bytes) == kMemoryRate ? tune("fewmem", 96) : tune("few", 24);
  }

  double weight_bytes(const Panels& panels, Index depth) const {
    return double(panels.groups()) * panels.units() * panels.unit * depth * element_;
  }

  // Reading the input and writing the output, which no algorithm avoids.
  double traffic_cycles() const {
    const Axes in = problem_.input_shape(), out = problem_.output_shape();
    const double read = double(in.channel) * std::min(in.row, out.row * problem_.rows.taps) * in.column;
    const double written = double(out.channel) * out.row * out.column;
    return 0.5 * streaming_cycles(in.image * (read + written) * size_of(problem_.type), 1);
  }

  // Copying channels x rows x columns between caches, from every `step`-th column.
  double copy_cycles(double channels, double rows, double columns, bool from_planar, bool to_planar,
                     Index step = 1) const {
    const auto vectors = [&](double elements) { return std::ceil(elements / lanes_); };
    const double elements = channels * rows * columns;
    if (channels == 1 || (from_planar && to_planar)) {
      const bool adjacent = (from_planar && to_planar) || problem_.channels == 1;
      if (step > 4 || !adjacent) return 1.5 * elements;
      return channels * rows * (4 + 1.2 * step * vectors(columns));
    }
    if (!from_planar && !to_planar) return rows * columns * (0.5 + 1.2 * channels / lanes_);
    if (step > 1) return 1.5 * elements;
    if (channels == 3) return 3 * elements / lanes_;
    const double square = lanes_ * (0.6 + 0.6 * std::log2(lanes_));
    return rows * (10 + vectors(channels) * vectors(columns) * square *
                            (channels < lanes_ || columns < lanes_ ? 1.8 : 1));
  }

  // All panels against one block of slots.
  double product_cycles(const Panels& panels, Lanes lanes, double slots, Index depth,
                        Index passes) const {
    const auto panel = [&](Index width) {
      const double tiles = std::ceil(slots / kernels_.most_slots[width]), each = slots / tiles;
      // Vectors of pixels are unaligned, and a load across two cache lines counts twice.
      const double input_loads = lanes == Lanes::pixels ? 1 + double(lanes_ * element_) / kCacheLine : 1;
      const double step = std::max({each * width / kMultipliesPerCycle, kMultiplyLatency,
                                    (each * input_loads + width + 1) / kLoadsPerCycle});
      return tiles * (depth * step + passes * (kTileCycles + each * width));
    };
    const Index rest = panels.units() % panels.width;
    return panels.groups() *
           (panels.units() / panels.width * panel(panels.width) + (rest ? panel(rest) : 0));
  }

  double slots_in(const DirectSchedule& s, double images, Index rows, Index columns) const {
    return images * divide_up(rows, s.slot_rows()) *
           divide_up(columns, s.lanes == Lanes::pixels ? lanes_ : 1);
  }

  double block_cycles(const DirectSchedule& s, double slots) const {
    const Index depth = problem_.depth();
    if (!s.slides) return product_cycles(s.panels, s.lanes, slots, depth, divide_up(depth, s.depth));
    const double tiles = std::ceil(slots / kernels_.most_slots[kSlidingRows]);
    const double sums = slots / tiles * kSlidingRows;
    const double step = std::max(sums / kMultipliesPerCycle, kMultiplyLatency);
    // Each column of taps ramps up and down, with fewer products per load.
    const double ramps = 4.0 * depth / problem_.rows.taps;
    return s.panels.count() * tiles * (depth * step + ramps + kTileCycles + sums);
  }

  // Starts from a whole image and shrinks it, rows first: long rows stream best.
  void choose_blocks(DirectSchedule& s) const {
    const Problem& p = problem_;
    const WindowAxis down{p.rows, p.rows.stride}, across{p.columns, s.column_step};
    const Index row_unit = s.slot_rows(), column_unit = s.lanes == Lanes::pixels ? lanes_ : 1;
    const Index all_rows = p.rows.outputs(), all_columns = p.columns.outputs();
    const Index channels = s.panels.chunk_channels();
    const Index scratch_filters = s.writes_in_place && s.depth == p.depth() ? 0 : s.panels.chunk_filters();

    // Tasks should be plenty, but long enough to pay for their start.
    const double slot_cycles = block_cycles(s, 96) / 96;
    const double all_cycles = slot_cycles * slots_in(s, p.images, all_rows, all_columns);
    const double task_cycles = std::clamp(all_cycles / 16, 8e3, 2e5);
    const double most_slots = std::min(1024.0, task_cycles / slot_cycles * s.panels.chunks());
    const double weights = weight_bytes(s.panels, p.depth());
    const double fewest = s.lanes == Lanes::filters ? 2 * fewest_slots(weights) : 12;
    const double budget = s.lanes == Lanes::filters ? tune("budget", caches().second / 4) : tune("lbudget", caches().second / 4);
    const auto fill = [&](Index rows, Index columns) {
      const double slots = slots_in(s, 1, rows, columns);
      const double cells = double(down.length(rows)) * across.length(columns) * channels +
                           double(rows) * columns * scratch_filters;
      return std::min(slots / fewest, std::max(slots / most_slots, cells * element_ / budget));
    };

    // Below this, too much of a window is rows that the next block copies again.
    const Index fewest_rows = round_up(
        s.reads_in_place ? 1 : std::max<Index>(1, tune("halo", 3) * (down.length(1) - 1)), row_unit);
    Index rows = std::min<Index>(all_rows, 4096), columns = std::min<Index>(all_columns, 16384);
    for (double excess; (excess = fill(rows, columns)) > 1;) {
      const auto shrink = [&](Index size, Index unit, Index least) {
        return std::max(least, Index(size / std::min(excess, 2.0) / unit - 1e-9) * unit);
      };
      if (rows > fewest_rows || (columns <= std::max(rows, column_unit) && rows > row_unit)) {
        rows = shrink(rows, row_unit, rows > fewest_rows ? fewest_rows : row_unit);
      } else {
        columns = shrink(columns, column_unit, column_unit);
      }
    }
    s.rows = Split::into(all_rows, row_unit, rows);
    s.columns = Split::into(all_columns, column_unit, columns);
    const bool whole = s.rows.parts * s.columns.parts == 1;
    s.images = Split::into(p.images, 1, whole ? std::max<Index>(1, 1 / fill(rows, columns)) : 1);
  }

  double direct_cycles(const DirectSchedule& s) const {
    const Problem& p = problem_;
    const Panels& panels = s.panels;
    const double images = double(p.images) / s.images.parts, blocks = double(s.blocks());
    const Index rows = s.rows.largest(), columns = s.columns.largest();
    const double slots = slots_in(s, p.images, s.rows.total, s.columns.total) / blocks;
    double moves = panels.chunks() * 3 * kCallCycles;
    if (!s.reads_in_place) {
      moves += images * panels.windows() *
               copy_cycles(std::min(panels.chunk_channels(), p.channels),
                           WindowAxis{p.rows, p.rows.stride}.length(rows),
                           WindowAxis{p.columns, s.column_step}.length(columns), planar_input_,
                           s.planar_window, s.column_step);
    }
    if (!s.writes_in_place || panels.padded()) {
      const Index chunks = s.writes_in_place ? divide_up(panels.chunks(), panels.most_per_chunk()) : panels.chunks();
      moves += images * chunks *
               copy_cycles(std::min(panels.chunk_filters(), p.filters), 1, rows * columns,
                           s.lanes == Lanes::pixels, planar_output_);
    }
    return overlapped(blocks * block_cycles(s, slots),
                      streaming_cycles(weight_bytes(panels, p.depth()), blocks)) +
           blocks * moves + traffic_cycles();
  }

  std::optional<Candidate> fourier(Index rows, Index columns) const {
    const Problem& p = problem_;
    const double plane = double(rows) * columns, spectrum_bytes = 2 * plane * element_;
    const double filters = double(p.filters) * p.group_channels();
    if (filters * spectrum_bytes > 256 << 20) return {};

    FourierSchedule s{rows, columns, (rows - p.rows.reach()) / p.rows.stride + 1,
                      (columns - p.columns.reach()) / p.columns.stride + 1};
    s.tiles_down = divide_up(p.rows.outputs(), s.output_rows);
    s.tiles_across = divide_up(p.columns.outputs(), s.output_columns);
    const double pairs = std::ceil(0.5 * p.images * s.tiles_down * s.tiles_across);

    // The tile, its spectrum, the filter's and the scratch should share the second cache.
    const double spill = 4 * spectrum_bytes > caches().second ? 1.3 : 1;
    const double transform =
        plane / lanes_ * (1.3 * std::log2(plane) + 2 + 1.2 * std::log2(lanes_)) * spill + 8 * kCallCycles;
    const double inward = copy_cycles(1, 2 * rows, columns, planar_input_, true);
    const double outward = copy_cycles(1, 2 * s.output_rows, s.output_columns, true, planar_output_,
                                       p.columns.stride);
    // With one filter per group, each is used for all tiles before the next is fetched.
    const double fetches = p.group_filters() * p.group_channels() * spectrum_bytes > caches().second / 2 ? pairs : 1;
    const double cycles = pairs * (p.channels * (transform + inward) + p.filters * (transform + outward) +
                                   filters * plane / lanes_ * 4) +
                          streaming_cycles(filters * spectrum_bytes, fetches) + traffic_cycles();
    return Candidate{"fft", "fft", s, cycles,
                     filters * transform + packing_cycles(filters * spectrum_bytes) + 80.0 * (rows + columns)};
  }

  const Problem& problem_;
  const Kernels& kernels_;
  const bool packs_each_call_;
  const Index lanes_, element_;
  const bool converts_, planar_input_, planar_output_;
};

}  // namespace

std::vector<Candidate> rank_candidates(const Problem& problem, const Kernels& kernels,
                                       const Request& request) {
  const Model model(problem, kernels, request.packs_each_call);
  const std::string& name = request.algorithm;
  const bool automatic = name == "auto", transforms = automatic && problem.multiplies() > kTinyMultiplies;
  const char* obstacle = "there is no such algorithm";
  std::vector<Candidate> found;

  // The direct kernels are compared on one image, so that the batch never changes the bits.
  std::optional<Candidate> direct;
  for (const auto& [kernel, lanes] : {std::pair("dense", Lanes::filters),
                                      {"depthwise", Lanes::channels},
                                      {"row", Lanes::pixels}}) {
    if (!automatic && name != "direct" && name != kernel) continue;
    if (lanes == Lanes::channels && (problem.group_channels() > 1 || problem.group_filters() > 1)) {
      obstacle = "it needs one channel and one filter per group";
      continue;
    }
    const Candidate other = model.best_direct(lanes);
    if (!direct || other.cycles < direct->cycles) direct = other;
  }
  if (direct) {
    const auto& schedule = std::get<DirectSchedule>(direct->schedule);
    found.push_back(problem.images == 1 ? *direct : model.direct(schedule.lanes, schedule.panels.width));
  }

  for (const Index points : {8, 6, 4}) {
    if (!transforms && name != "winograd" && name != "winograd" + std::to_string(points)) continue;
    if (const char* why = model.winograd_obstacle(points)) {
      obstacle = why;
    } else {
      found.push_back(model.best_winograd(points));
    }
  }

  // Transforms alone cost as much as some forty taps.
  if ((transforms && problem.taps() > 25) || name == "fft") {
    obstacle = "it needs a kernel that spans at most 1024 cells, and spectra of at most 256 MiB";
    if (const auto best = model.best_fourier()) found.push_back(*best);
  }

  if (found.empty()) {
    throw std::invalid_argument("algorithm '" + name + "' cannot serve this convolution: " + obstacle);
  }
  std::ranges::stable_sort(found, {}, [&](const Candidate& one) { return model.total(one); });
  return found;
}

}  // namespace convolt
