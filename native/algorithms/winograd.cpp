// Fused Winograd convolution. A thread transforms a block of tiles once. Then each of its tasks
// multiplies them with one chunk of filters, point by point, and transforms the products straight
// to the output, so nothing transformed leaves the caches but the weights.
#include <cstring>
#include <vector>

#include "algorithms/algorithm.h"
#include "machine.h"

namespace convolt {
namespace {

class Winograd final : public Algorithm {
 public:
  Winograd(const Problem& problem, const Kernels& kernels, const WinogradSchedule& schedule,
           double cycles)
      : Algorithm(problem, kernels, cycles),
        schedule_(schedule),
        transforms_(kernels.winograd[schedule.points / 2 - 2]),
        points_(schedule.points * schedule.points),
        panel_size_(panels_.group_channels * panels_.panel_filters()) {
    biases_ = packed_.add(panels_.count() * panels_.panel_filters() * element_);
    zeros_ = packed_.add(panels_.panel_filters() * element_);
    weights_ = packed_.add(checked_product({panels_.count(), points_, panel_size_, element_}));

    const Index tiles = schedule.tiles.largest(), filters = panels_.chunk_filters();
    const Index channels = round_up(panels_.chunk_channels(), kernels.lanes);
    input_tile_step_ = channels * element_ % 1024 ? channels : spread(channels);
    input_point_step_ = spread(tiles * input_tile_step_);
    product_point_step_ = spread(tiles * filters);
    inputs_ = workspace_.add(checked_product({points_, input_point_step_, element_}));
    products_ = workspace_.add(points_ * product_point_step_ * element_);

    // The window is read once, right after it is written, so it should stay in the first cache.
    const Index run = std::min(tiles, schedule.columns.tiles) * schedule.columns.outputs;
    const Index columns = run + schedule.columns.taps - 1, line = kCacheLine / element_;
    const Index fitting = caches().first / 2 / (schedule.points * columns * element_);
    window_channels_ = std::min(channels, std::max(line, fitting / line * line));
    window_strides_ = {0, 1, spread(columns * window_channels_), window_channels_};
    window_ = workspace_.add(schedule.points * window_strides_.row * element_);
    scratch_ = workspace_.add(schedule.rows.outputs * run * filters * element_);

    for (Index k = 0, depth = panels_.group_channels; k < depth;) {
      offsets_.push_back(k);
      k += k + kRunLength <= depth ? kRunLength : 1;
    }
    for (Index tile = 0; tile < tiles; ++tile) {
      input_slots_.push_back(tile * input_tile_step_);
      product_slots_.push_back(tile * filters);
    }
  }

  Memory pack(const Parameters& parameters) const override {
    Memory packed(packed_bytes());
    std::memset(packed.data() + zeros_, 0, panels_.panel_filters() * element_);
    const Index bytes = kPackedChannels * taps_ * panels_.panel_filters() * element_;
    with_workspaces(panels_.chunks(), double(packed_bytes()) / 8, bytes,
                    [&](Tasks& tasks, std::byte* workspace) {
                      for (Index task; tasks.next(task);) {
                        pack_chunk(parameters, panels_.chunk(task), packed, workspace);
                      }
                    });
    return packed;
  }

  void run(const Memory& packed, const View& input, const Output& output,
           SuspectRows& suspects) const override {
    const Index chunks = panels_.chunks();
    with_workspaces(schedule_.tiles.parts * chunks, cycles_, workspace_bytes(),
                    [&](Tasks& tasks, std::byte* workspace) {
                      std::pair<Index, Index> transformed{-1, -1};  // block and first channel
                      for (Index task; tasks.next(task);) {
                        const Index block = task / chunks;
                        const Chunk chunk = panels_.chunk(task % chunks);
                        if (transformed != std::pair(block, chunk.first_channel)) {
                          transform_input(input, block, chunk, workspace);
                          transformed = {block, chunk.first_channel};
                        }
                        multiply(packed, block, chunk, workspace);
                        transform_output(packed, output, block, chunk, workspace, suspects);
                      }
                    });
  }

  std::string packing() const override {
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

  // Tiles that lie side by side. `row` and `column` are those of the first output, the others
  // follow a dilation apart, and `rows` and `columns` of them exist.
  struct Run {
    Index slot, tiles, image, row, column, rows, columns;
  };

  template <class Body>
  void for_each_run(Index block, const Body& body) const {
    const TileAxis &down = schedule_.rows, &across = schedule_.columns;
    const Index first = schedule_.tiles.start(block), end = schedule_.tiles.start(block + 1);
    const Index row_dilation = problem_.rows.dilation, column_dilation = problem_.columns.dilation;
    for (Index tile = first, tiles; tile < end; tile += tiles) {
      Index rest = tile;
      const auto digit = [&](Index base) { return std::exchange(rest, rest / base) % base; };
      const Index tile_column = digit(across.tiles), column_phase = digit(across.phases);
      const Index tile_row = digit(down.tiles), row_phase = digit(down.phases);
      tiles = std::min(across.tiles - tile_column, end - tile);
      const Index row = row_phase + tile_row * down.outputs * row_dilation;
      const Index column = column_phase + tile_column * across.outputs * column_dilation;
      // A later phase may be a cell shorter, and so lack its last tile.
      if (row >= output_rows_ || column >= output_columns_) continue;
      const Index rows = std::min(down.outputs, divide_up(output_rows_ - row, row_dilation));
      const Index columns =
          std::min(tiles * across.outputs, divide_up(output_columns_ - column, column_dilation));
      body(Run{tile - first, divide_up(columns, across.outputs), rest, row, column, rows, columns});
    }
  }

  // Channels are numbered strand by strand. Calls body(first tap's row, its column, the input's
  // channel, place, count) for each strand's share of `count` channels.
  template <class Body>
  void for_each_strand(Index first, Index count, const Body& body) const {
    const Index channels = problem_.channels, across = schedule_.columns.strands;
    for (Index place = 0, share; place < count; place += share) {
      const Index strand = (first + place) / channels, channel = (first + place) % channels;
      share = std::min(count - place, channels - channel);
      body(strand / across, strand % across, channel, place, share);
    }
  }

  void transform_input(const View& input, Index block, const Chunk& chunk,
                       std::byte* workspace) const {
    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    const View window = array(workspace, window_, window_strides_);
    const View inputs = array(workspace, inputs_);
    // Where the last merged group is short, its zero weights must meet finite values.
    if (chunk.channels % panels_.group_channels) {
      std::memset(inputs.data, 0, points_ * input_point_step_ * element_);
      std::memset(window.data, 0, schedule_.points * window_strides_.row * element_);
    }
    for_each_run(block, [&](const Run& run) {
      const Index length = run.tiles * schedule_.columns.outputs + schedule_.columns.taps - 1;
      for (Index channel = 0; channel < chunk.channels; channel += window_channels_) {
        const Index channels = std::min(window_channels_, chunk.channels - channel);
        for_each_strand(
            chunk.first_channel + channel, channels,
            [&](Index row, Index column, Index source, Index place, Index count) {
              load_window(input.at({run.image, source}),
                          {rows.origin(run.row) + row, rows.dilation * rows.stride},
                          {columns.origin(run.column) + column, columns.dilation * columns.stride},
                          window.at({0, place}), {1, count, schedule_.points, length},
                          channel > 0 && schedule_.strands() == 1);
            });
        transforms_.input(
            {.space = window.data,
             .row_step = window.strides.row,
             .column_step = window.strides.column,
             .transformed = inputs.shifted(run.slot * input_tile_step_ + channel).data,
             .point_step = input_point_step_,
             .tile_step = input_tile_step_,
             .tiles = run.tiles,
             .channels = channels,
             .tile_columns = schedule_.columns.outputs});
      }
    });
  }

  // Within a chunk the weights are in the order of use: by point, panel, channel and filter.
  View weights(const Memory& packed, const Chunk& chunk) const {
    return array(packed.data(), weights_).shifted(chunk.first_panel * points_ * panel_size_);
  }
  View biases(const Memory& packed, const Chunk& chunk) const {
    return array(packed.data(), biases_).shifted(chunk.first_panel * panels_.panel_filters());
  }

  void multiply(const Memory& packed, Index block, const Chunk& chunk, std::byte* workspace) const {
    const Index size = chunk.width * panels_.unit, depth = panels_.group_channels;
    const Index point_step = chunk.panels * depth * size;
    const View chunk_weights = weights(packed, chunk);
    TileJob job{.input = nullptr,
                .weights = nullptr,
                .bias = packed.data() + zeros_,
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
                .upcoming_bytes = weights_stay_near(4) ? 0 : point_step * element_,
                .clamp = Function::none};
    for (Index point = 0; point < points_; ++point) {
      job.input = array(workspace, inputs_).shifted(point * input_point_step_).data;
      job.weights = chunk_weights.shifted(point * point_step).data;
      job.output = array(workspace, products_).shifted(point * product_point_step_).data;
      job.upcoming = chunk_weights.shifted((point + 1) * point_step).data;
      kernels_.multiply(Lanes::filters, job);
    }
  }

  void transform_output(const Memory& packed, const Output& output, Index block, const Chunk& chunk,
                        std::byte* workspace, SuspectRows& suspects) const {
    const bool in_place = output.view.type == type_ && output.view.strides.channel == 1 &&
                          chunk.filters % panels_.unit == 0;
    const Index row_dilation = problem_.rows.dilation, filters = panels_.chunk_filters();
    const View products = array(workspace, products_);
    for_each_run(block, [&](const Run& run) {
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

  // Gathers the taps of some filters and channels, filters last. A filter has no weight for the
  // channels of the other groups that were merged with its own, so those are zeros.
  void gather_taps(const Parameters& parameters, Index first_filter, Index filters,
                   Index first_channel, Index channels, const View& to) const {
    const Index taps = problem_.taps(), depth = problem_.depth();
    const Index group_filters = problem_.group_filters();
    const Index group_channels = problem_.group_channels();
    if (filters < to.strides.column || panels_.group_channels > group_channels) {
      std::memset(to.data, 0, channels * taps * to.strides.column * element_);
    }
    for (Index filter = first_filter, end; filter < first_filter + filters; filter = end) {
      const Index group = filter / group_filters, group_start = group * group_channels;
      end = std::min(first_filter + filters, (group + 1) * group_filters);
      const Index low = std::max(first_channel, group_start);
      const Index high = std::min(first_channel + channels, group_start + group_channels);
      if (low >= high) continue;
      kernels_.copy(parameter(parameters.weight, filter * depth + (low - group_start) * taps,
                              {0, depth, 0, 1}),
                    to.at({0, filter - first_filter, 0, (low - first_channel) * taps}),
                    {1, end - filter, 1, (high - low) * taps});
    }
  }

  // The same for a strided convolution, which has one group. Later strands may lack their last tap.
  void gather_strands(const Parameters& parameters, Index first_filter, Index filters,
                      Index first_channel, Index channels, const View& to) const {
    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    const Index size = to.strides.column, depth = problem_.depth();
    std::memset(to.data, 0, channels * taps_ * size * element_);
    // Channels take the place of images here.
    const View from = parameter(parameters.weight, first_filter * depth,
                                {problem_.taps(), depth, columns.taps, 1});
    const View taps{to.data, type_, {taps_ * size, 1, schedule_.columns.taps * size, size}};
    for_each_strand(first_channel, channels,
                    [&](Index row, Index column, Index source, Index place, Index count) {
                      kernels_.copy(
                          from.at({source, 0, row, column}).every(rows.stride, columns.stride),
                          taps.at({place}),
                          {count, filters, divide_up(rows.taps - row, rows.stride),
                           divide_up(columns.taps - column, columns.stride)});
                    });
  }

  void pack_chunk(const Parameters& parameters, const Chunk& chunk, const Memory& packed,
                  std::byte* workspace) const {
    const Index size = chunk.width * panels_.unit, depth = panels_.group_channels;
    pack_bias(parameters, chunk.first_filter, chunk.filters, biases(packed, chunk),
              chunk.panels * size);
    const View taps = array(workspace, 0, {0, 1, 0, size});
    const auto gather =
        schedule_.strands() > 1 ? &Winograd::gather_strands : &Winograd::gather_taps;
    for (Index panel = 0; panel < chunk.panels; ++panel) {
      for (Index channel = 0; channel < depth; channel += kPackedChannels) {
        const Index channels = std::min(kPackedChannels, depth - channel);
        (this->*gather)(parameters, chunk.first_filter + panel * size,
                        std::min(size, chunk.filters - panel * size),
                        chunk.first_channel + panel * chunk.channels_per_panel + channel, channels,
                        taps);
        transforms_.weights(
            {.taps = taps.data,
             .channels = channels,
             .row_taps = schedule_.rows.taps,
             .column_taps = schedule_.columns.taps,
             .filters = size,
             .transformed = weights(packed, chunk).shifted((panel * depth + channel) * size).data,
             .point_step = chunk.panels * depth * size});
      }
    }
  }

  const WinogradSchedule schedule_;
  const Panels& panels_ = schedule_.panels;
  const Kernels::Winograd& transforms_;
  const Index points_, panel_size_;
  const Index taps_ = schedule_.rows.taps * schedule_.columns.taps;
  const Index output_rows_ = problem_.rows.outputs(), output_columns_ = problem_.columns.outputs();
  Index input_tile_step_, input_point_step_, product_point_step_, window_channels_;
  Axes window_strides_;
  std::vector<Index> offsets_, input_slots_, product_slots_;
  // Byte offsets into the packed weights, and into a workspace.
  Index biases_, zeros_, weights_;
  Index inputs_, products_, window_, scratch_;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const WinogradSchedule& schedule, double cycles) {
  return std::make_unique<Winograd>(problem, kernels, schedule, cycles);
}

}  // namespace convolt
