// Fused Winograd convolution. A thread transforms a block of tiles once. Then each of its tasks
// multiplies them with one chunk of filters, point by point, and transforms the products straight
// to the output, so nothing transformed leaves the caches but the weights.
#include <cstring>
#include <optional>
#include <vector>

#include "algorithms/algorithm.h"
#include "algorithms/guard.h"
#include "algorithms/winograd_tiles.h"

namespace convolt {
namespace {

class Winograd final : public Algorithm {
 public:
  Winograd(const Problem& problem, const Kernels& kernels, const WinogradTiling& tiling,
           double cycles, bool guarded)
      : Algorithm(problem, kernels, cycles),
        tiling_(tiling),
        tiles_(*this, tiling, panels_.chunk_channels()),
        transforms_(kernels.winograd[winograd_index(tiling.points)]),
        points_(tiling.points * tiling.points),
        panel_size_(panels_.group_channels * panels_.panel_filters()) {
    MemoryLayout& home = tiling.packs_late ? workspace_ : packed_;
    const Index held = tiling.packs_late ? panels_.per_chunk : panels_.count();
    biases_ = home.add(held * panels_.panel_filters() * element_bytes_);
    weights_ = home.add(checked_product({held, points_, panel_size_, element_bytes_}));
    if (tiling.packs_late) taps_offset_ = workspace_.add(taps_bytes());

    const Index tiles = tiling.tiles.largest(), filters = panels_.chunk_filters();
    product_point_step_ = spread(tiles * filters);
    products_ = workspace_.add(points_ * product_point_step_ * element_bytes_);
    scratch_ =
        workspace_.add(tiling.rows.outputs * tiles_.run_columns() * filters * element_bytes_);
    if (guarded) {
      guard_.emplace(*this, packed_,
                     Guard::Noise{kNoise[winograd_index(tiling.points)], group_depth_}, filters);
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

  Memory pack(const Parameters& parameters, Team& team) const override {
    Memory packed(packed_bytes());
    if (guard_) guard_->classify(parameters, packed, team);
    if (tiling_.packs_late) return packed;
    const double cycles = double(packed_bytes()) / 8;  // about as long as a transposing copy
    team.run(task_set(chunks_, cycles, taps_bytes()), [&](Index chunk, Workspace& workspace) {
      pack_chunk(parameters, panels_.chunk(chunk), packed.data(), workspace.data());
    });
    return packed;
  }

  // A task is one block of tiles by one chunk of filters, and the chunks of a block are neighbours.
  Index task_count() const override { return tiling_.tiles.parts * chunks_; }

  Index max_pieces() const override {
    if (tiling_.packs_late || (guard_ && problem_.has_large_kernel())) return 1;
    return std::max<Index>(1, tiling_.tiles.total / tiling_.tiles.parts / kMinPieceTiles);
  }

  void run_task(const Operands& operands, Index task, Workspace& workspace) const override {
    const Index number = task / chunks_;
    const Range whole = tiling_.tiles.range(number / operands.pieces);
    Range block = piece_of(whole, number % operands.pieces, operands.pieces);
    // The guard judges whole runs of tiles, so their length must not follow the threads.
    if (needs_survey(operands.sources)) {
      if (number % operands.pieces) return;
      block = whole;
    }
    const Chunk chunk = panels_.chunk(task % chunks_);
    std::byte* const memory = workspace.data();
    if (awaits_repair(block, operands.repairs)) return;

    TransformedInput& held = workspace.state<TransformedInput>();
    if (held.block != number || held.first_channel != chunk.first_channel) {
      transform_input(operands.sources, block, chunk, memory, operands.repairs);
      held = {number, chunk.first_channel};
      if (awaits_repair(block, operands.repairs)) return;
    }
    std::byte* packed = tiling_.packs_late ? memory : operands.sources.packed.data();
    if (tiling_.packs_late) {
      pack_chunk(operands.sources.parameters, chunk, packed, memory + taps_offset_);
    }
    multiply(packed, block, chunk, memory);
    transform_output(operands, biases(packed, chunk), whole, block, chunk, memory);
  }

  // The first piece may compute all of its block.
  Region output_region(Index task, Index pieces) const override {
    const Index number = task / chunks_, piece = number % pieces;
    const Range whole = tiling_.tiles.range(number / pieces);
    const Chunk chunk = panels_.chunk(task % chunks_);
    Region region(4);
    tiles_.for_each_run(
        piece ? piece_of(whole, piece, pieces) : whole,
        [&](const WinogradTiles::Run& run) { enclose(region, outputs(run, chunk).bounds()); });
    return region;
  }

  std::string packing_key() const override {
    const std::string guarded = guard_ ? ", guarded" : "";
    if (tiling_.packs_late) return "none" + guarded;
    return std::to_string(tiling_.points) + " points, " + std::to_string(panels_.per_chunk) +
           " panels of " + std::to_string(panels_.width) + " x " + std::to_string(panels_.unit) +
           guarded;
  }

  std::string describe() const override {
    return "F(" + std::to_string(tiling_.rows.outputs) + "x" +
           std::to_string(tiling_.columns.outputs) + ", " + std::to_string(tiling_.rows.taps) +
           "x" + std::to_string(tiling_.columns.taps) + "), register tiles of " +
           std::to_string(kernels_.max_slots[panels_.width]) + " x " +
           std::to_string(panels_.width) + " vectors, blocks of " +
           std::to_string(tiling_.tiles.largest()) + " tiles by " +
           std::to_string(std::min(panels_.chunk_filters(), problem_.filters)) + " filters";
  }

 private:
  // The tiles whose transform a thread holds.
  struct TransformedInput {
    Index block = -1, first_channel = -1;
  };

  // With fewer, a register tile has too few sums for the weights that it loads.
  static constexpr Index kMinPieceTiles = 4;

  static Range piece_of(const Range& block, Index piece, Index pieces) {
    const Range part = Split{block.end - block.begin, 1, pieces}.range(piece);
    return {block.begin + part.begin, block.begin + part.end};
  }

  // Networks are mostly 3x3 layers of mixed signs, which no promise is about.
  bool needs_survey(const Sources& sources) const {
    return guard_ && (problem_.has_large_kernel() || guard_->bank(sources.packed).one_signed);
  }

  // Marks the run of the whole block that holds a run of one of its pieces. So what is repaired
  // does not depend on the pieces.
  void mark_for_repair(const Range& whole, const WinogradTiles::Run& part, const Chunk& chunk,
                       RepairMask& repairs) const {
    tiles_.for_each_run(whole, [&](const WinogradTiles::Run& run) {
      const bool has_same_phase = (part.column - run.column) % problem_.columns.dilation == 0;
      if (run.image == part.image && run.row == part.row && has_same_phase) {
        repairs.mark(outputs(run, chunk));
      }
    });
  }

  // Channels whose taps are transposed at a time: a few KiB.
  static constexpr Index kPackedChannels = 16;
  Index taps_bytes() const {
    return kPackedChannels * taps_ * panels_.panel_filters() * element_bytes_;
  }

  Index first_panel(const Chunk& chunk) const { return tiling_.packs_late ? 0 : chunk.first_panel; }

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

  bool awaits_repair(const Range& block, const RepairMask& repairs) const {
    if (!repairs.any()) return false;
    bool covered = true;
    tiles_.for_each_run(
        block, [&](const WinogradTiles::Run& run) { covered &= repairs.covers(outputs(run)); });
    return covered;
  }

  // One for each group of the chunk that was last transformed.
  TileInputs* surveys(std::byte* workspace, const WinogradTiles::Run& run) const {
    return reinterpret_cast<TileInputs*>(workspace + surveys_) + run.slot * chunk_groups_;
  }

  void transform_input(const Sources& sources, const Range& block, const Chunk& chunk,
                       std::byte* workspace, RepairMask& repairs) const {
    if (!needs_survey(sources)) {
      return tiles_.transform(sources.input, block, chunk, panels_.group_channels, workspace);
    }
    const auto observe = [&](const WinogradTiles::Run& run, Index channel, const View& window,
                             const Axes& shape) {
      survey(sources, run, chunk, channel, window, shape, surveys(workspace, run), repairs);
    };
    tiles_.transform(sources.input, block, chunk, panels_.group_channels, workspace,
                     std::cref(observe));
  }

  // Takes in a window with the chunk's channels from `first` on, and marks a run that has quiet
  // outputs for repair.
  void survey(const Sources& sources, const WinogradTiles::Run& run, const Chunk& chunk,
              Index first, const View& window, const Axes& shape, TileInputs* groups,
              RepairMask& repairs) const {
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
      inputs.whole = inputs.whole && kernels_.all_integers(part, part_shape);
      if (high < stop) continue;
      const Index number = chunk.first_channel / group_depth_ + group;
      inputs.mixed = bank.one_signed && guard_->is_mixed(sources.input, outputs(run), number);
      if (guard_->may_be_quiet(sources.input, outputs(run), number, inputs)) {
        repairs.mark(outputs(run));
      }
    }
  }

  void multiply(std::byte* packed, const Range& block, const Chunk& chunk,
                std::byte* workspace) const {
    const Index size = chunk.width * panels_.unit, depth = panels_.group_channels;
    const Index point_step = chunk.panels * depth * size;
    const View chunk_weights = weights(packed, chunk);
    TileJob job{.input = nullptr,
                .weights = nullptr,
                .output = nullptr,
                .epilogue = {.bias = zeros_.data()},
                .input_slots = input_slots_.data(),
                .output_slots = product_slots_.data(),
                .offsets = offsets_.data(),
                .runs = 0,
                .singles = 0,
                .slots = block.end - block.begin,
                .width = chunk.width,
                .output_step = 1,
                .panels = chunk.panels,
                .input_panel_step = chunk.channels_per_panel,
                .weight_panel_step = depth * size,
                .bias_panel_step = 0,
                .output_panel_step = size,
                .upcoming_bytes = weights_stay_in_l2(4) ? 0 : point_step * element_bytes_};
    for (Index point = 0; point < points_; ++point) {
      const Index live = std::min(depth, round_up(tiling_.live_channels(point), kRunLength));
      job.runs = live / kRunLength;
      job.singles = live % kRunLength;
      job.input = tiles_.transformed(workspace, point).data;
      job.weights = chunk_weights.shifted(point * point_step).data;
      job.output = array(workspace, products_).shifted(point * product_point_step_).data;
      job.upcoming = chunk_weights.shifted((point + 1) * point_step).data;
      kernels_.multiply(Lanes::filters, job);
    }
  }

  void transform_output(const Operands& operands, const View& bias, const Range& whole,
                        const Range& block, const Chunk& chunk, std::byte* workspace) const {
    const Sources& sources = operands.sources;
    const Output& output = operands.output;
    // The guard must see the sums before the residual and the activation.
    const bool corrects = guard_ && guard_->bank(sources.packed).one_signed;
    const bool in_place = output.view.dtype == accumulator_ && output.view.strides.channel == 1 &&
                          chunk.filters % panels_.unit == 0;
    const Index row_dilation = problem_.rows.dilation, filters = panels_.chunk_filters();
    const View products = array(workspace, products_);
    tiles_.for_each_run(block, [&](const WinogradTiles::Run& run) {
      Output target = output.at({run.image, chunk.first_filter, run.row, run.column});
      target.view = target.view.every(row_dilation, problem_.columns.dilation);
      target.epilogue.bias = bias.data;
      const Epilogue in_registers =
          corrects ? target.epilogue.take_bias() : target.epilogue.take_register_part(in_place);
      const View scratch = array(workspace, scratch_, {0, 1, run.columns * filters, filters});
      const View sums = in_place ? target.view : scratch;
      const bool finite =
          transforms_.output({.space = sums.data,
                              .row_step = sums.strides.row,
                              .column_step = sums.strides.column,
                              .transformed = products.shifted(run.slot * filters).data,
                              .point_step = product_point_step_,
                              .tile_step = filters,
                              .tiles = run.tiles,
                              .channels = chunk.filters,
                              .tile_columns = tiling_.columns.outputs,
                              .tile_rows = tiling_.rows.outputs,
                              .rows = run.rows,
                              .columns = run.columns,
                              .epilogue = in_registers});
      const OutputBlock part = outputs(run, chunk);
      const bool is_sound =
          finite && (!corrects || correct(sources, run, chunk, sums, bias, workspace));
      if (is_sound) {
        store(sums, target, part.shape);
      } else {
        mark_for_repair(whole, run, chunk, operands.repairs);
      }
    });
  }

  bool correct(const Sources& sources, const WinogradTiles::Run& run, const Chunk& chunk,
               const View& sums, const View& bias, std::byte* workspace) const {
    const Index group =
        chunk.first_filter / problem_.group_filters() - chunk.first_channel / group_depth_;
    return guard_->correct(sources, outputs(run, chunk), surveys(workspace, run) + group,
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
    const View taps = array(workspace, 0, {0, taps_ * size, tiling_.columns.taps * size, size});
    const bool has_gaps = chunk.filters % size || depth > problem_.group_channels();
    for (Index panel = 0; panel < chunk.panels; ++panel) {
      for (Index channel = 0; channel < depth; channel += kPackedChannels) {
        const Index channels = std::min(kPackedChannels, depth - channel);
        if (has_gaps) std::memset(taps.data, 0, channels * taps_ * size * element_bytes_);
        tiles_.move_taps(Direction::packing, parameters.weight, chunk.first_filter + panel * size,
                         std::min(size, chunk.filters - panel * size),
                         chunk.first_channel + panel * chunk.channels_per_panel + channel, channels,
                         taps);
        transforms_.weights(
            {.taps = taps.data,
             .channels = channels,
             .row_taps = tiling_.rows.taps,
             .column_taps = tiling_.columns.taps,
             .filters = size,
             .channel_step = taps.strides.channel,
             .row_step = taps.strides.row,
             .transformed = weights(packed, chunk).shifted((panel * depth + channel) * size).data,
             .point_step = chunk.panels * depth * size});
      }
    }
  }

  const WinogradTiling tiling_;
  const Panels& panels_ = tiling_.panels;
  const Index chunks_ = panels_.chunks();
  const WinogradTiles tiles_;
  const Kernels::Winograd& transforms_;
  const Index points_, panel_size_;
  const Index taps_ = tiling_.rows.taps * tiling_.columns.taps;
  // The channels of one of the problem's groups, and how many of those groups a chunk may have.
  const Index group_depth_ = tiling_.stride_phases() * problem_.group_channels();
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
                                const WinogradTiling& tiling, double cycles, bool guarded) {
  return std::make_unique<Winograd>(problem, kernels, tiling, cycles, guarded);
}

}  // namespace convolt
