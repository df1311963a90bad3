// Fused Winograd convolution. A thread transforms a block of tiles once. Then each of its tasks
// multiplies them with one chunk of filters, point by point, and transforms the products straight
// to the output, so nothing transformed leaves the caches but the weights.
#include <cstring>
#include <vector>

#include "algorithms/algorithm.h"
#include "algorithms/guard.h"
#include "algorithms/winograd_tiles.h"

namespace convolt {
namespace {

class Winograd final : public Algorithm {
 public:
  Winograd(const Problem& problem, const Kernels& kernels, const WinogradSchedule& schedule,
           double cycles, bool guarded)
      : Algorithm(problem, kernels, cycles),
        schedule_(schedule),
        tiles_(*this, schedule, panels_.chunk_channels()),
        transforms_(kernels.winograd[schedule.points / 2 - 2]),
        points_(schedule.points * schedule.points),
        panel_size_(panels_.group_channels * panels_.panel_filters()) {
    Arrangement& home = schedule.packs_late ? workspace_ : packed_;
    const Index held = schedule.packs_late ? panels_.per_chunk : panels_.count();
    biases_ = home.add(held * panels_.panel_filters() * element_);
    weights_ = home.add(checked_product({held, points_, panel_size_, element_}));
    if (schedule.packs_late) taps_offset_ = workspace_.add(taps_bytes());

    const Index tiles = schedule.tiles.largest(), filters = panels_.chunk_filters();
    product_point_step_ = spread(tiles * filters);
    products_ = workspace_.add(points_ * product_point_step_ * element_);
    scratch_ = workspace_.add(schedule.rows.outputs * tiles_.run_columns() * filters * element_);
    if (guarded) {
      guard_.emplace(*this, packed_, Guard::Noise{kNoise[schedule.points / 2 - 2], group_depth_},
                     filters);
      surveys_ = workspace_.add(tiles * chunk_groups_ * sizeof(TileInputs));
    }

    for (Index k = 0, depth = panels_.group_channels; k < depth;) {
      offsets_.push_back(k);
      k += k + kRunLength <= depth ? kRunLength : 1;
    }
    for (Index tile = 0; tile < tiles; ++tile) {
      input_slots_.push_back(tile * tiles_.tile_step());
      product_slots_.push_back(tile * filters);
    }
  }

  Memory pack(const Parameters& parameters) const override {
    Memory packed(packed_bytes());
    if (guard_) guard_->classify(parameters, packed);
    if (schedule_.packs_late) return packed;
    with_workspaces(panels_.chunks(), double(packed_bytes()) / 8, taps_bytes(),
                    [&](Tasks& tasks, std::byte* workspace) {
                      for (Index task; tasks.next(task);) {
                        pack_chunk(parameters, panels_.chunk(task), packed.data(), workspace);
                      }
                    });
    return packed;
  }

  void run(const Parameters& parameters, const Memory& kept, const View& input,
           const Output& output, Suspects& suspects) const override {
    const Index chunks = panels_.chunks();
    const Guard::Sources sources{parameters, kept, input};
    with_workspaces(schedule_.tiles.parts * chunks, cycles_, workspace_bytes(),
                    [&](Tasks& tasks, std::byte* workspace) {
                      std::pair<Index, Index> transformed{-1, -1};  // block and first channel
                      for (Index task; tasks.next(task);) {
                        const Index block = task / chunks;
                        const Chunk chunk = panels_.chunk(task % chunks);
                        if (is_given_up(block, suspects)) continue;
                        if (transformed != std::pair(block, chunk.first_channel)) {
                          transform_input(sources, block, chunk, workspace, suspects);
                          transformed = {block, chunk.first_channel};
                          if (is_given_up(block, suspects)) continue;
                        }
                        std::byte* packed = schedule_.packs_late ? workspace : kept.data();
                        if (schedule_.packs_late) {
                          pack_chunk(parameters, chunk, packed, workspace + taps_offset_);
                        }
                        multiply(packed, block, chunk, workspace);
                        transform_output(sources, biases(packed, chunk), output, block, chunk,
                                         workspace, suspects);
                      }
                    });
  }

  std::string packing() const override {
    const std::string guarded = guard_ ? ", guarded" : "";
    if (schedule_.packs_late) return "none" + guarded;
    return std::to_string(schedule_.points) + " points, " + std::to_string(panels_.per_chunk) +
           " panels of " + std::to_string(panels_.width) + " x " + std::to_string(panels_.unit) +
           guarded;
  }

  std::string describe() const override {
    return "F(" + std::to_string(schedule_.rows.outputs) + "x" +
           std::to_string(schedule_.columns.outputs) + ", " + std::to_string(schedule_.rows.taps) +
           "x" + std::to_string(schedule_.columns.taps) + "), register tiles of " +
           std::to_string(kernels_.most_slots[panels_.width]) + " x " +
           std::to_string(panels_.width) + " vectors, blocks of " +
           std::to_string(schedule_.tiles.largest()) + " tiles by " +
           std::to_string(std::min(panels_.chunk_filters(), problem_.filters)) + " filters";
  }

 private:
  // Channels whose taps are transposed at a time: a few KiB.
  static constexpr Index kPackedChannels = 16;
  Index taps_bytes() const { return kPackedChannels * taps_ * panels_.panel_filters() * element_; }

  Index first_panel(const Chunk& chunk) const {
    return schedule_.packs_late ? 0 : chunk.first_panel;
  }

  // Within a chunk the weights are in the order of use: by point, panel, channel and filter.
  View weights(std::byte* packed, const Chunk& chunk) const {
    return array(packed, weights_).shifted(first_panel(chunk) * points_ * panel_size_);
  }
  View biases(std::byte* packed, const Chunk& chunk) const {
    return array(packed, biases_).shifted(first_panel(chunk) * panels_.panel_filters());
  }

  // For 4, 6 and 8 points. Each is about twice the most that was measured, which was for a filter
  // of one tap on inputs of random signs.
  static constexpr double kNoise[kWinogradSizes] = {12, 160, 1200};

  OutputBlock outputs(const WinogradTiles::Run& run, const Chunk& chunk = {}) const {
    return {{run.image, chunk.first_filter, run.row, run.column},
            {1, chunk.filters, run.rows, run.columns},
            problem_.rows.dilation,
            problem_.columns.dilation};
  }

  bool is_given_up(Index block, const Suspects& suspects) const {
    if (!suspects.any()) return false;
    bool covered = true;
    tiles_.for_each_run(
        block, [&](const WinogradTiles::Run& run) { covered &= suspects.covers(outputs(run)); });
    return covered;
  }

  // One for each group of the chunk that was last transformed.
  TileInputs* surveys(std::byte* workspace, const WinogradTiles::Run& run) const {
    return reinterpret_cast<TileInputs*>(workspace + surveys_) + run.slot * chunk_groups_;
  }

  void transform_input(const Guard::Sources& sources, Index block, const Chunk& chunk,
                       std::byte* workspace, Suspects& suspects) const {
    // Networks are mostly 3x3 layers of mixed signs, which no promise is about.
    const bool is_watched =
        guard_ && (problem_.has_large_kernel() || guard_->bank(sources.packed).one_signed);
    if (!is_watched) {
      return tiles_.transform(sources.input, block, chunk, panels_.group_channels, workspace);
    }
    const auto observe = [&](const WinogradTiles::Run& run, Index channel, const View& window,
                             const Axes& shape) {
      survey(sources, run, chunk, channel, window, shape, surveys(workspace, run), suspects);
    };
    tiles_.transform(sources.input, block, chunk, panels_.group_channels, workspace,
                     std::cref(observe));
  }

  // Takes in a window with the chunk's channels from `first` on, and gives up a run that has quiet
  // outputs.
  void survey(const Guard::Sources& sources, const WinogradTiles::Run& run, const Chunk& chunk,
              Index first, const View& window, const Axes& shape, TileInputs* groups,
              Suspects& suspects) const {
    const Guard::Bank bank = guard_->bank(sources.packed);
    const Index end = first + shape.channel;
    for (Index group = first / group_depth_; group * group_depth_ < end; ++group) {
      const Index start = group * group_depth_, stop = start + group_depth_;
      const Index low = std::max(first, start), high = std::min(end, stop);
      const View part = window.at({0, low - first});
      const Axes part_shape{1, high - low, shape.row, shape.column};
      TileInputs& inputs = groups[group];
      if (low == start) inputs = {.whole = bank.whole};
      inputs.largest = std::max(inputs.largest, kernels_.largest(part, part_shape));
      inputs.whole = inputs.whole && kernels_.all_whole(part, part_shape);
      if (high < stop) continue;
      const Index number = chunk.first_channel / group_depth_ + group;
      inputs.mixed = bank.one_signed && guard_->is_mixed(sources.input, outputs(run), number);
      if (guard_->may_be_quiet(sources.input, outputs(run), number, inputs)) {
        suspects.mark(outputs(run));
      }
    }
  }

  void multiply(std::byte* packed, Index block, const Chunk& chunk, std::byte* workspace) const {
    const Index size = chunk.width * panels_.unit, depth = panels_.group_channels;
    const Index point_step = chunk.panels * depth * size;
    const View chunk_weights = weights(packed, chunk);
    TileJob job{.input = nullptr,
                .weights = nullptr,
                .bias = zeros_.data(),
                .output = nullptr,
                .input_slots = input_slots_.data(),
                .output_slots = product_slots_.data(),
                .offsets = offsets_.data(),
                .runs = depth / kRunLength,
                .singles = depth % kRunLength,
                .slots = schedule_.tiles.size(block),
                .width = chunk.width,
                .output_step = 1,
                .panels = chunk.panels,
                .input_panel_step = chunk.channels_per_panel,
                .weight_panel_step = depth * size,
                .bias_panel_step = 0,
                .output_panel_step = size,
                .upcoming_bytes = weights_stay_near(4) ? 0 : point_step * element_};
    for (Index point = 0; point < points_; ++point) {
      job.input = tiles_.transformed(workspace, point).data;
      job.weights = chunk_weights.shifted(point * point_step).data;
      job.output = array(workspace, products_).shifted(point * product_point_step_).data;
      job.upcoming = chunk_weights.shifted((point + 1) * point_step).data;
      kernels_.multiply(Lanes::filters, job);
    }
  }

  void transform_output(const Guard::Sources& sources, const View& bias, const Output& output,
                        Index block, const Chunk& chunk, std::byte* workspace,
                        Suspects& suspects) const {
    // The guard must see the sums before the residual and the activation.
    const bool settles = guard_ && guard_->bank(sources.packed).one_signed;
    const bool in_place = output.view.type == type_ && output.view.strides.channel == 1 &&
                          chunk.filters % panels_.unit == 0;
    const Index row_dilation = problem_.rows.dilation, filters = panels_.chunk_filters();
    const View products = array(workspace, products_);
    tiles_.for_each_run(block, [&](const WinogradTiles::Run& run) {
      Output place = output.at({run.image, chunk.first_filter, run.row, run.column});
      place.view = place.view.every(row_dilation, problem_.columns.dilation);
      const std::byte* addend =
          in_place && !settles ? std::exchange(place.residual, nullptr) : nullptr;
      const View sums = in_place
                            ? place.view
                            : array(workspace, scratch_, {0, 1, run.columns * filters, filters});
      const Rectifier rectifier = clamp(place.residual);
      const bool finite =
          transforms_.output({.space = sums.data,
                              .row_step = sums.strides.row,
                              .column_step = sums.strides.column,
                              .transformed = products.shifted(run.slot * filters).data,
                              .point_step = product_point_step_,
                              .tile_step = filters,
                              .tiles = run.tiles,
                              .channels = chunk.filters,
                              .tile_columns = schedule_.columns.outputs,
                              .tile_rows = schedule_.rows.outputs,
                              .rows = run.rows,
                              .columns = run.columns,
                              .bias = bias.data,
                              .addend = addend,
                              .clamp = settles ? Rectifier{} : rectifier});
      const OutputBlock part = outputs(run, chunk);
      if (!finite || (settles && !settle(sources, run, chunk, sums, bias, workspace))) {
        return suspects.mark(part);
      }
      if (settles && rectifier.function != Function::none) {
        kernels_.activate(sums, part.shape, problem_.activation, nullptr);
      }
      finish(sums, place, part.shape);
    });
  }

  bool settle(const Guard::Sources& sources, const WinogradTiles::Run& run, const Chunk& chunk,
              const View& sums, const View& bias, std::byte* workspace) const {
    const Index group =
        chunk.first_filter / problem_.group_filters() - chunk.first_channel / group_depth_;
    return guard_->settle(sources, outputs(run, chunk), surveys(workspace, run) + group,
                          {.sums = sums.data,
                           .rows = run.rows,
                           .row_step = sums.strides.row,
                           .runs = run.columns,
                           .run_step = sums.strides.column,
                           .length = chunk.filters,
                           .is_one_filter = false,
                           .biases = bias.data,
                           .limits = nullptr},
                          workspace);
  }

  void pack_chunk(const Parameters& parameters, const Chunk& chunk, std::byte* packed,
                  std::byte* workspace) const {
    const Index size = chunk.width * panels_.unit, depth = panels_.group_channels;
    pack_bias(parameters, chunk.first_filter, chunk.filters, biases(packed, chunk),
              chunk.panels * size);
    const View taps = array(workspace, 0, {0, taps_ * size, schedule_.columns.taps * size, size});
    const bool has_gaps = chunk.filters % size || depth > problem_.group_channels();
    for (Index panel = 0; panel < chunk.panels; ++panel) {
      for (Index channel = 0; channel < depth; channel += kPackedChannels) {
        const Index channels = std::min(kPackedChannels, depth - channel);
        if (has_gaps) std::memset(taps.data, 0, channels * taps_ * size * element_);
        tiles_.move_taps(Direction::packing, parameters.weight, chunk.first_filter + panel * size,
                         std::min(size, chunk.filters - panel * size),
                         chunk.first_channel + panel * chunk.channels_per_panel + channel, channels,
                         taps);
        transforms_.weights(
            {.taps = taps.data,
             .channels = channels,
             .row_taps = schedule_.rows.taps,
             .column_taps = schedule_.columns.taps,
             .filters = size,
             .channel_step = taps.strides.channel,
             .row_step = taps.strides.row,
             .transformed = weights(packed, chunk).shifted((panel * depth + channel) * size).data,
             .point_step = chunk.panels * depth * size});
      }
    }
  }

  const WinogradSchedule schedule_;
  const Panels& panels_ = schedule_.panels;
  const WinogradTiles tiles_;
  const Kernels::Winograd& transforms_;
  const Index points_, panel_size_;
  const Index taps_ = schedule_.rows.taps * schedule_.columns.taps;
  // The channels of one of the problem's groups, and how many of those groups a chunk may have.
  const Index group_depth_ = schedule_.strands() * problem_.group_channels();
  const Index chunk_groups_ = panels_.chunk_channels() / group_depth_;
  std::optional<Guard> guard_;
  const std::vector<double> zeros_ = std::vector<double>(panels_.panel_filters());  // as a bias
  Index product_point_step_;
  std::vector<Index> offsets_, input_slots_, product_slots_;
  // Byte offsets into the packed weights, and into a workspace.
  Index biases_, weights_;
  Index products_, scratch_, taps_offset_ = 0, surveys_ = 0;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const WinogradSchedule& schedule, double cycles, bool guarded) {
  return std::make_unique<Winograd>(problem, kernels, schedule, cycles, guarded);
}

}  // namespace convolt
