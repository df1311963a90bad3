// Direct convolution. A task copies the input under its block to a window, unless the input can be
// read where it is. The dense, depthwise and row kernels differ only in their lanes.
#include <cstring>
#include <span>
#include <tuple>
#include <vector>

#include "algorithms/algorithm.h"
#include "algorithms/window.h"
#include "machine.h"

namespace convolt {
namespace {

class Direct final : public Algorithm {
 public:
  Direct(const Problem& problem, const Kernels& kernels, const DirectSchedule& schedule,
         double cycles)
      : Algorithm(problem, kernels, cycles),
        schedule_(schedule),
        largest_{schedule.images.largest(), panels_.chunk_filters(), schedule.rows.largest(),
                 schedule.columns.largest()},
        slot_columns_(schedule.lanes == Lanes::pixels ? kernels.lanes : 1),
        window_(*this, schedule, panels_.chunk_channels()),
        panel_size_(checked_product({problem.depth(), panels_.panel_filters()})),
        streams_(should_stream()) {
    biases_ = packed_.add(panels_.count() * panels_.panel_filters() * element_);
    weights_ = packed_.add(checked_product({panels_.count(), panel_size_, element_}));
    arrange_workspace();
    if (!schedule.reads_in_place) in_window_ = locate_taps(false);
    if (schedule.reads_in_place || schedule.reads_inside_in_place) in_place_ = locate_taps(true);
  }

  Memory pack(const Parameters& parameters) const override {
    Memory packed(packed_bytes());
    const double cycles = double(packed_bytes()) / 8;  // a transposing copy from the last cache
    with_workspaces(panels_.chunks(), cycles, 0, [&](Tasks& tasks, std::byte*) {
      for (Index task; tasks.next(task);) pack_chunk(parameters, panels_.chunk(task), packed);
    });
    return packed;
  }

  void run(const Parameters&, const Memory& packed, const View& input, const Output& output,
           Suspects&) const override {
    const Index chunks = panels_.chunks();
    with_workspaces(schedule_.blocks() * chunks, cycles_, workspace_bytes(),
                    [&](Tasks& tasks, std::byte* workspace) {
                      Worker worker{*this, packed, input, output, workspace};
                      for (Index task; tasks.next(task);) {
                        worker.compute(task / chunks, panels_.chunk(task % chunks));
                      }
                    });
  }

  bool adds_in_place() const override {
    return schedule_.lanes == Lanes::filters && schedule_.writes_in_place && !panels_.padded();
  }

  std::string packing() const override {
    return "panels of " + std::to_string(panels_.width) + " x " + std::to_string(panels_.unit) +
           ", runs of " + std::to_string(schedule_.run_channels);
  }

  std::string describe() const override {
    const Index width = schedule_.slides ? kSlidingRows : panels_.width;
    return "register tiles of " + std::to_string(kernels_.most_slots[width]) + " x " +
           std::to_string(width) + " vectors, blocks of " + std::to_string(largest_.image) + " x " +
           std::to_string(largest_.row) + " x " + std::to_string(largest_.column) + " pixels by " +
           std::to_string(std::min(largest_.channel, problem_.filters)) + " filters";
  }

 private:
  static constexpr Index kMostPieces = 3;  // the inside of a block, and its two edges

  // Where the products find their inputs: in a window, or in the caller's array.
  struct Addressing {
    Axes slot_strides;
    std::vector<Index> offsets;
    std::vector<TapStack> stacks;
  };

  // Some outputs of a block, with the tables of their slots in a workspace.
  struct Piece {
    Axes corner, shape;
    const Addressing* addressing = nullptr;
    Index slots = 0;
    Index *input_slots, *output_slots, *scratch_slots;
  };

  // One thread's state. Consecutive tasks mostly share a block, and so its window and slots.
  struct Worker {
    const Direct& direct;
    const Memory& packed;
    const View& input;
    const Output& output;
    std::byte* workspace;
    Index block = -1;
    Piece pieces[kMostPieces]{};
    Index piece_count = 0;
    Index first_channel = -1, channels_with_zeros = 0;

    void add_piece(const Axes& corner, const Axes& shape, bool in_place) {
      if (shape.column == 0) return;
      const Addressing* addressing = in_place ? &direct.in_place_ : &direct.in_window_;
      Piece& piece = pieces[piece_count];
      if (shape != piece.shape || addressing != piece.addressing) {
        Index* tables = reinterpret_cast<Index*>(workspace + direct.tables_) +
                        3 * piece_count * direct.most_slots_;
        piece = {corner,
                 shape,
                 addressing,
                 0,
                 tables,
                 tables + direct.most_slots_,
                 tables + 2 * direct.most_slots_};
        piece.slots = direct.list_slots(shape, addressing->slot_strides, piece.input_slots);
        direct.list_slots(shape, output.view.strides, piece.output_slots);
        direct.list_slots(shape, direct.scratch_strides_, piece.scratch_slots);
      }
      piece.corner = corner;
      ++piece_count;
    }

    void enter(Index next_block) {
      const DirectSchedule& schedule = direct.schedule_;
      Axes corner, shape;  // Clang before 16 cannot capture a structured binding
      std::tie(corner, shape) = schedule.block(next_block);
      block = next_block;
      first_channel = -1;
      channels_with_zeros = piece_count = 0;

      const auto [left, right] = direct.edges(corner, shape);
      const Index inside = shape.column - left - right;
      if (inside < direct.slot_columns_) return add_piece(corner, shape, schedule.reads_in_place);
      const auto add = [&](Index first, Index count, bool in_place) {
        add_piece({corner.image, 0, corner.row, corner.column + first},
                  {shape.image, 0, shape.row, count}, in_place);
      };
      add(left, inside, true);
      add(0, left, false);
      add(left + inside, right, false);
    }

    View window(const Piece& piece, const Chunk& chunk) {
      const Axes &corner = piece.corner, &shape = piece.shape;
      if (piece.addressing == &direct.in_place_) {
        return input.at({corner.image, chunk.first_channel, direct.problem_.rows.origin(corner.row),
                         direct.problem_.columns.origin(corner.column)});
      }
      const View copy = direct.array(workspace, direct.inputs_, direct.window_.strides());
      if (first_channel == chunk.first_channel) return copy;
      direct.window_.load(input, {corner.image, chunk.first_channel, corner.row, corner.column},
                          {shape.image, chunk.channels, shape.row, shape.column}, copy,
                          chunk.channels <= channels_with_zeros);
      if (piece_count == 1) {  // or else the next piece overwrites it
        first_channel = chunk.first_channel;
        channels_with_zeros = std::max(channels_with_zeros, chunk.channels);
      }
      return copy;
    }

    // The input of the next task, if that is one range of memory: the next plane, or the next rows.
    std::span<const std::byte> upcoming(const Piece& piece, const Chunk& chunk) const {
      if (!direct.schedule_.slides || &piece != pieces) return {};
      const Axes &corner = piece.corner, &shape = piece.shape;
      const Problem& problem = direct.problem_;
      const Dimension& rows = problem.rows;
      const Index channel = (chunk.first_channel + chunk.channels) % problem.channels;
      const Index row = corner.row + (channel ? 0 : shape.row);
      const Index first = std::max<Index>(0, rows.origin(row));
      const Index end = std::min(rows.size, rows.origin(row + shape.row - 1) + rows.reach());
      const Index elements = (end - first) * input.strides.row;
      const bool one_range = direct.schedule_.columns.parts == 1 &&
                             end - first <= direct.window_.rows() &&
                             input.strides.row == problem.columns.size * chunk.channels;
      if (!one_range || elements <= 0) return {};
      return {static_cast<const std::byte*>(input.at({corner.image, channel, first}).data),
              std::size_t(elements * size_of(input.type))};
    }

    void compute(Index next_block, const Chunk& chunk) {
      if (next_block != block) enter(next_block);
      const bool in_place =
          direct.schedule_.writes_in_place && chunk.filters % direct.panels_.unit == 0;
      for (const Piece& piece : std::span(pieces, piece_count)) {
        const Axes &corner = piece.corner, &shape = piece.shape;
        Output place = output.at({corner.image, chunk.first_filter, corner.row, corner.column});
        Output sums{direct.array(workspace, direct.scratch_, direct.scratch_strides_)};
        if (in_place) sums.view = place.view;
        if (in_place && !direct.schedule_.slides) std::swap(sums.residual, place.residual);
        const bool streams = direct.streams_ && in_place && !output.residual;
        direct.sum(packed, chunk, piece, window(piece, chunk), sums,
                   in_place ? piece.output_slots : piece.scratch_slots,
                   direct.clamp(place.residual), streams, upcoming(piece, chunk));
        direct.finish(sums.view, place, {shape.image, chunk.filters, shape.row, shape.column});
      }
    }
  };

  // If nothing reads the sums again, and they would leave the last cache before a later layer does.
  bool should_stream() const {
    const bool is_last_pass =
        clamp_is_all() && (schedule_.slides || schedule_.depth >= problem_.depth());
    // A line must fill at once. Along the channels, the next vector comes a whole tile later.
    const bool fills_lines =
        schedule_.lanes == Lanes::pixels ||
        (schedule_.lanes == Lanes::channels && kernels_.lanes * element_ == kCacheLine);
    return is_last_pass && fills_lines &&
           elements(problem_.output_shape()) > 2 * caches().last / element_;
  }

  // How many of a block's columns, on the left and on the right, cannot be read in place.
  std::pair<Index, Index> edges(const Axes& corner, const Axes& shape) const {
    if (!schedule_.reads_inside_in_place ||
        problem_.rows.part(corner.row, shape.row).reads_padding()) {
      return {shape.column, 0};
    }
    const Dimension columns = problem_.columns.part(corner.column, shape.column);
    const auto outputs_over = [&](Index padding) {
      return round_up(divide_up(std::max<Index>(0, padding), columns.stride), slot_columns_);
    };
    return {outputs_over(columns.before), outputs_over(columns.after)};
  }

  void arrange_workspace() {
    if (!schedule_.reads_in_place) inputs_ = workspace_.add(window_.bytes());
    Axes scratch = largest_;
    scratch.column = std::max(scratch.column, slot_columns_);
    if (schedule_.lanes == Lanes::pixels) {
      const Index plane = spread(scratch.row * scratch.column);
      scratch_strides_ = {scratch.channel * plane, plane, scratch.column, 1};
    } else {
      scratch_strides_ = interleaved_strides(scratch);
    }
    if (!schedule_.writes_in_place || panels_.padded()) {
      scratch_ = workspace_.add(scratch.image * scratch_strides_.image * element_);
    }

    most_slots_ = largest_.image * divide_up(largest_.row, schedule_.slot_rows()) *
                  divide_up(largest_.column, slot_columns_);
    const Index pieces = schedule_.reads_inside_in_place ? kMostPieces : 1;
    tables_ = workspace_.add(3 * pieces * most_slots_ * sizeof(Index));
  }

  // Finds each product's input, relative to its slot, in the order of the weights.
  Addressing locate_taps(bool in_place) const {
    const Dimension &rows = problem_.rows, &columns = problem_.columns;
    const Axes strides = in_place ? problem_.input_strides : window_.strides();
    Axes slot_strides = window_.output_steps();
    std::vector<Index> taps = window_.tap_offsets();
    if (in_place) {
      slot_strides = View{.strides = strides}.every(rows.stride, columns.stride).strides;
      for (Index tap = 0; tap < problem_.taps(); ++tap) {
        taps[tap] = tap / columns.taps * rows.dilation * strides.row +
                    tap % columns.taps * columns.dilation * strides.column;
      }
    }
    // Runs go tap by tap. The channels that are left over keep the order of the caller's weights.
    const Index in_runs = schedule_.run_channels, channels = problem_.group_channels();
    std::vector<Index> offsets;
    offsets.reserve(problem_.taps() * (in_runs / kRunLength + channels - in_runs));
    for (const Index tap : taps) {
      for (Index channel = 0; channel < in_runs; channel += kRunLength) {
        offsets.push_back(tap + channel);
      }
    }
    for (Index channel = in_runs; channel < channels; ++channel) {
      for (const Index tap : taps) offsets.push_back(tap + channel * strides.channel);
    }
    if (schedule_.slides) return {slot_strides, {}, stack_taps(offsets)};
    return {slot_strides, std::move(offsets), {}};
  }

  std::vector<TapStack> stack_taps(const std::vector<Index>& offsets) const {
    const Dimension& rows = problem_.rows;
    const Index columns = problem_.columns.taps, period = rows.stride / rows.dilation;
    std::vector<TapStack> stacks;
    for (Index channel = 0; channel < problem_.group_channels(); ++channel) {
      for (Index phase = 0; phase < std::min(period, rows.taps); ++phase) {
        for (Index row = phase; row < rows.taps; row += kTallestStack * period) {
          const Index taps = std::min<Index>(kTallestStack, divide_up(rows.taps - row, period));
          const Index first = (channel * rows.taps + row) * columns;
          for (Index k = first; k < first + columns; ++k) {
            stacks.push_back({taps, offsets[k], k * panels_.unit});
          }
        }
      }
    }
    std::ranges::stable_sort(stacks, std::greater{}, &TapStack::taps);
    stacks.push_back({});
    return stacks;
  }

  Index list_slots(const Axes& shape, const Axes& strides, Index* table) const {
    return convolt::list_slots(shape, strides, schedule_.slot_rows(), slot_columns_, table);
  }

  View biases(const Memory& packed, const Chunk& chunk) const {
    return array(packed.data(), biases_).shifted(chunk.first_panel * panels_.panel_filters());
  }
  View weights(const Memory& packed, const Chunk& chunk) const {
    return array(packed.data(), weights_, {panel_size_, 1, 0, chunk.width * panels_.unit})
        .shifted(chunk.first_panel * panel_size_);
  }

  // A panel is its filters' weights, transposed.
  void pack_chunk(const Parameters& parameters, const Chunk& chunk, const Memory& packed) const {
    const Index depth = problem_.depth(), size = chunk.width * panels_.unit;
    pack_bias(parameters, chunk.first_filter, chunk.filters, biases(packed, chunk),
              chunk.panels * size);
    const Index in_runs = schedule_.run_channels, others = problem_.group_channels() - in_runs;
    const Index taps = problem_.taps(), columns = problem_.columns.taps;
    const auto transpose = [&](Index first, Index panels, Index filters) {
      const View to = weights(packed, chunk).at({first});
      if (filters < size) std::memset(to.data, 0, size * depth * element_);
      const auto move = [&](Index channel, Index channels, Index channel_step, Index tap_step) {
        const Axes strides{panel_size_, channel_step * size, columns * tap_step * size,
                           tap_step * size};
        move_weights(Direction::packing, parameters.weight,
                     {.first = {chunk.first_filter + first * size, channel},
                      .shape = {filters, channels, problem_.rows.taps, columns},
                      .panels = panels},
                     View{to.data, type_, strides}.shifted(channel * taps * size));
      };
      if (panels && in_runs) move(0, in_runs, 1, in_runs);
      if (panels && others) move(in_runs, others, taps, 1);
    };
    transpose(0, chunk.filters / size, size);
    if (chunk.filters % size) transpose(chunk.filters / size, 1, chunk.filters % size);
  }

  void sum(const Memory& packed, const Chunk& chunk, const Piece& piece, const View& window,
           const Output& output, const Index* output_slots, Rectifier clamp, bool streams,
           std::span<const std::byte> upcoming) const {
    const View& sums = output.view;
    const Addressing& addressing = *piece.addressing;
    const Index period = problem_.rows.stride / problem_.rows.dilation;
    const Index depth = problem_.depth(), size = chunk.width * panels_.unit;
    const View panel = weights(packed, chunk);
    TileJob job{.input = window.data,
                .weights = panel.data,
                .bias = biases(packed, chunk).data,
                .output = sums.data,
                .addend = output.residual,
                .input_slots = piece.input_slots,
                .output_slots = output_slots,
                .offsets = addressing.offsets.data(),
                .runs = 0,
                .singles = 0,
                .slots = piece.slots,
                .width = chunk.width,
                .output_step = schedule_.slides ? sums.strides.row : sums.strides.channel,
                .panels = chunk.panels,
                .input_panel_step = chunk.channels_per_panel * window.strides.channel,
                .weight_panel_step = panel_size_,
                .bias_panel_step = size,
                .output_panel_step = size * sums.strides.channel,
                .stacks = addressing.stacks.data(),
                .input_row_step = addressing.slot_strides.row,
                .stacked_weight_step = period * problem_.columns.taps * size,
                .upcoming = upcoming.data(),
                .upcoming_bytes = Index(upcoming.size()),
                .clamp = clamp,
                .streams = streams};
    if (schedule_.slides) return kernels_.slide(schedule_.lanes, job);

    // A lone tile has no work to hide a fetch behind, and the CPU's own prefetcher streams faster.
    const bool near = weights_stay_near(2) || piece.slots == 1;
    const Index in_runs = schedule_.run_channels * problem_.taps();
    for (Index done = 0; done < depth; done += schedule_.depth) {
      if (done && interrupted()) return;
      const Index count = std::min(schedule_.depth, depth - done);
      job.offsets += job.runs + job.singles;
      job.runs = std::clamp<Index>(in_runs - done, 0, count) / kRunLength;
      job.singles = count - job.runs * kRunLength;
      job.weights = panel.shifted(done * size).data;
      // A later part of a long sum starts from zero, which also keeps its rounding error down.
      if (done) job.bias = nullptr, job.addend = sums.data;
      job.clamp = done + count == depth ? clamp : Rectifier{};
      const Index read = count * size * chunk.panels;
      job.upcoming = panel.shifted(done * size + (near ? 0 : read)).data;
      job.upcoming_bytes = near ? 0 : read * element_;
      kernels_.multiply(schedule_.lanes, job);
    }
  }

  const DirectSchedule schedule_;
  const Panels& panels_ = schedule_.panels;
  const Axes largest_;  // block
  const Index slot_columns_;
  const Window window_;
  const Index panel_size_;
  const bool streams_;
  Axes scratch_strides_;
  Addressing in_window_, in_place_;
  Index most_slots_ = 0;  // of a block
  // Byte offsets into the packed weights, and into a workspace.
  Index biases_ = 0, weights_ = 0;
  Index inputs_ = 0, scratch_ = 0, tables_ = 0;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const DirectSchedule& schedule, double cycles, bool) {
  return std::make_unique<Direct>(problem, kernels, schedule, cycles);
}

}  // namespace convolt
