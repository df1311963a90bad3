// Fused Winograd convolution. A thread transforms a block of tiles once. Then each of its tasks
// multiplies them with one chunk of filters, point by point, and transforms the products straight
// to the output, so nothing transformed leaves the caches but the weights.
#include <cstring>
#include <vector>

#include "algorithms/algorithm.h"
#include "algorithms/winograd_tiles.h"

namespace convolt {
namespace {

class Winograd final : public Algorithm {
 public:
  Winograd(const Problem& problem, const Kernels& kernels, const WinogradSchedule& schedule,
           double cycles)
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
    if (schedule_.packs_late) return {};
    Memory packed(packed_bytes());
    with_workspaces(panels_.chunks(), double(packed_bytes()) / 8, taps_bytes(),
                    [&](Tasks& tasks, std::byte* workspace) {
                      for (Index task; tasks.next(task);) {
                        pack_chunk(parameters, panels_.chunk(task), packed.data(), workspace);
                      }
                    });
    return packed;
  }

  void run(const Parameters& parameters, const Memory& kept, const View& input,
           const Output& output, SuspectRows& suspects) const override {
    const Index chunks = panels_.chunks();
    with_workspaces(schedule_.tiles.parts * chunks, cycles_, workspace_bytes(),
                    [&](Tasks& tasks, std::byte* workspace) {
                      std::pair<Index, Index> transformed{-1, -1};  // block and first channel
                      for (Index task; tasks.next(task);) {
                        const Index block = task / chunks;
                        const Chunk chunk = panels_.chunk(task % chunks);
                        if (transformed != std::pair(block, chunk.first_channel)) {
                          tiles_.transform(input, block, chunk, panels_.group_channels, workspace);
                          transformed = {block, chunk.first_channel};
                        }
                        std::byte* packed = schedule_.packs_late ? workspace : kept.data();
                        if (schedule_.packs_late) {
                          pack_chunk(parameters, chunk, packed, workspace + taps_offset_);
                        }
                        multiply(packed, block, chunk, workspace);
                        transform_output(packed, output, block, chunk, workspace, suspects);
                      }
                    });
  }

  std::string packing() const override {
    if (schedule_.packs_late) return "none";
    return std::to_string(schedule_.points) + " points, " + std::to_string(panels_.per_chunk) +
           " panels of " + std::to_string(panels_.width) + " x " + std::to_string(panels_.unit);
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

  void transform_output(std::byte* packed, const Output& output, Index block, const Chunk& chunk,
                        std::byte* workspace, SuspectRows& suspects) const {
    const bool in_place = output.view.type == type_ && output.view.strides.channel == 1 &&
                          chunk.filters % panels_.unit == 0;
    const Index row_dilation = problem_.rows.dilation, filters = panels_.chunk_filters();
    const View products = array(workspace, products_);
    tiles_.for_each_run(block, [&](const WinogradTiles::Run& run) {
      Output place = output.at({run.image, chunk.first_filter, run.row, run.column});
      place.view = place.view.every(row_dilation, problem_.columns.dilation);
      const std::byte* addend = in_place ? std::exchange(place.residual, nullptr) : nullptr;
      const View sums = in_place
                            ? place.view
                            : array(workspace, scratch_, {0, 1, run.columns * filters, filters});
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
                              .bias = biases(packed, chunk).data,
                              .addend = addend,
                              .clamp = clamp(place.residual)});
      finish(sums, place, {1, chunk.filters, run.rows, run.columns});
      const Index first_row = run.image * output_rows_ + run.row;
      if (!finite) suspects.mark(first_row, first_row + (run.rows - 1) * row_dilation + 1);
    });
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
  const Index output_rows_ = problem_.rows.outputs();
  const std::vector<double> zeros_ = std::vector<double>(panels_.panel_filters());  // as a bias
  Index product_point_step_;
  std::vector<Index> offsets_, input_slots_, product_slots_;
  // Byte offsets into the packed weights, and into a workspace.
  Index biases_, weights_;
  Index products_, scratch_, taps_offset_ = 0;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const WinogradSchedule& schedule, double cycles) {
  return std::make_unique<Winograd>(problem, kernels, schedule, cycles);
}

}  // namespace convolt
