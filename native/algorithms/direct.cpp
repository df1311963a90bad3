#include "algorithms/direct.h"

#include <cstring>
#include <tuple>

#include "platform/cpu.h"

namespace convolt {

// One thread's state. Consecutive tasks mostly share a block, and so its window and slots.
struct Direct::Worker {
  const Direct& direct;
  const Operands& operands;
  std::byte* workspace;
  const Memory& packed = operands.sources.packed;
  const View& input = operands.sources.input;
  const Output& output = operands.output;
  Index block = -1;
  Part parts[kMaxParts]{};
  Index part_count = 0;
  Index first_channel = -1, channels_with_zeros = 0;

  void add_part(const Axes& corner, const Axes& shape, bool in_place) {
    if (shape.column == 0) return;
    const Addressing* addressing = in_place ? &direct.in_place_ : &direct.in_window_;
    Part& part = parts[part_count];
    if (shape != part.shape || addressing != part.addressing) {
      Index* tables =
          reinterpret_cast<Index*>(workspace + direct.tables_) + 3 * part_count * direct.max_slots_;
      part = {corner,
              shape,
              addressing,
              0,
              tables,
              tables + direct.max_slots_,
              tables + 2 * direct.max_slots_};
      part.slots = direct.list_slots(shape, addressing->slot_strides, part.input_slots);
      direct.list_slots(shape, output.view.strides, part.output_slots);
      direct.list_slots(shape, direct.scratch_strides_, part.scratch_slots);
    }
    part.corner = corner;
    ++part_count;
  }

  void enter(Index next_block) {
    const DirectTiling& tiling = direct.tiling_;
    Axes corner, shape;  // Clang before 16 cannot capture a structured binding
    std::tie(corner, shape) = direct.locate_block(next_block, operands.pieces);
    block = next_block;
    first_channel = -1;
    channels_with_zeros = 0;
    part_count = 0;

    const auto [left, right] = direct.edges(corner, shape);
    const Index inside = shape.column - left - right;
    if (inside < direct.slot_columns_) return add_part(corner, shape, tiling.reads_in_place);
    const auto add = [&](Index first, Index count, bool in_place) {
      add_part({corner.image, 0, corner.row, corner.column + first},
               {shape.image, 0, shape.row, count}, in_place);
    };
    add(left, inside, true);
    add(0, left, false);
    add(left + inside, right, false);
  }

  View window(const Part& part, const Chunk& chunk) {
    const Axes &corner = part.corner, &shape = part.shape;
    if (part.addressing == &direct.in_place_) {
      return input.at({corner.image, chunk.first_channel, direct.problem_.rows.origin(corner.row),
                       direct.problem_.columns.origin(corner.column)});
    }
    const View copy = direct.array(workspace, direct.inputs_, direct.window_.strides());
    if (first_channel == chunk.first_channel) return copy;
    direct.load(operands, {corner.image, chunk.first_channel, corner.row, corner.column},
                {shape.image, chunk.channels, shape.row, shape.column}, copy,
                chunk.channels <= channels_with_zeros, workspace);
    if (part_count == 1) {  // or else the next part overwrites it
      first_channel = chunk.first_channel;
      channels_with_zeros = std::max(channels_with_zeros, chunk.channels);
    }
    return copy;
  }

  // The input of the next task, if that is one range of memory: the next plane, or the next rows.
  std::span<const std::byte> upcoming(const Part& part, const Chunk& chunk) const {
    if (&part != parts) return {};
    if (!direct.tiling_.slides) return upcoming_block(chunk);
    const Axes &corner = part.corner, &shape = part.shape;
    const Problem& problem = direct.problem_;
    const Dimension& rows = problem.rows;
    const Index channel = (chunk.first_channel + chunk.channels) % problem.channels;
    const Index row = corner.row + (channel ? 0 : shape.row);
    const Index first = std::max<Index>(0, rows.origin(row));
    const Index end = std::min(rows.size, rows.origin(row + shape.row - 1) + rows.reach());
    const Index elements = (end - first) * input.strides.row;
    const bool one_range = direct.tiling_.columns.parts == 1 &&
                           end - first <= direct.window_.rows() &&
                           input.strides.row == problem.columns.size * chunk.channels;
    if (!one_range || elements <= 0) return {};
    return {static_cast<const std::byte*>(input.at({corner.image, channel, first}).data),
            std::size_t(elements * size_of(input.dtype))};
  }

  // The last chunk has no further weights to fetch, so it fetches what the next window will copy.
  std::span<const std::byte> upcoming_block(const Chunk& chunk) const {
    const DirectTiling& tiling = direct.tiling_;
    const bool is_last = chunk.first_filter + chunk.filters == direct.problem_.filters;
    const bool has_next = block + 1 < tiling.blocks() * operands.pieces;
    if (tiling.lanes != Lanes::filters || tiling.reads_in_place || !is_last || !has_next) return {};
    const auto [corner, shape] = direct.locate_block(block + 1, operands.pieces);
    return direct.layer().inputs_under(input, corner, shape);
  }

  void compute(Index next_block, const Chunk& chunk) {
    if (next_block != block) enter(next_block);
    const bool in_place =
        direct.tiling_.writes_in_place && chunk.filters % direct.panels_.unit == 0;
    for (const Part& part : std::span(parts, part_count)) {
      const Axes &corner = part.corner, &shape = part.shape;
      Output target = output.at({corner.image, chunk.first_filter, corner.row, corner.column});
      target.epilogue.bias = direct.biases(packed, chunk).data;
      const View scratch = direct.array(workspace, direct.scratch_, direct.scratch_strides_);
      const bool adds_residual = in_place && !direct.tiling_.slides;
      const Output sums{in_place ? target.view : scratch,
                        target.epilogue.take_register_part(adds_residual)};
      const bool streams = direct.streams_ && in_place && !output.epilogue.residual;
      direct.sum(packed, chunk, part, window(part, chunk), sums,
                 in_place ? part.output_slots : part.scratch_slots, streams, upcoming(part, chunk));
      direct.finish_block(sums.view, target, {shape.image, chunk.filters, shape.row, shape.column},
                          chunk, packed);
    }
  }
};

Direct::Direct(const Problem& problem, const Kernels& kernels, const DirectTiling& tiling,
               double cycles, Index spare_channels)
    : Algorithm(problem, kernels, cycles),
      tiling_(tiling),
      window_(*this, tiling, panels_.chunk_channels() + spare_channels),
      largest_block_{tiling.images.largest(), panels_.chunk_filters(), tiling.rows.largest(),
                     tiling.columns.largest()},
      slot_columns_(tiling.lanes == Lanes::pixels ? kernels.lanes : 1),
      panel_size_(checked_product({problem.depth(), panels_.panel_filters()})),
      streams_(should_stream()) {
  biases_ = packed_.add(panels_.count() * panels_.panel_filters() * element_bytes_);
  weights_ = packed_.add(checked_product({panels_.count(), panel_size_, element_bytes_}));
  arrange_workspace();
  if (!tiling.reads_in_place) in_window_ = locate_taps(false);
  if (tiling.reads_in_place || tiling.reads_inside_in_place) in_place_ = locate_taps(true);
}

Memory Direct::pack(const Parameters& parameters, Team& team) const {
  Memory packed(packed_bytes());
  pack_chunks(parameters, packed, team);
  return packed;
}

void Direct::pack_chunks(const Parameters& parameters, const Memory& packed, Team& team) const {
  const double cycles = double(packed_bytes()) / 8;  // a transposing copy from the last-level cache
  team.run(task_set(panels_.chunks(), cycles, 0),
           [&](Index chunk, Workspace&) { pack_chunk(parameters, panels_.chunk(chunk), packed); });
}

// A task is one block of outputs by one chunk of filters, and the chunks of a block are
// neighbours.
Index Direct::task_count() const { return tiling_.blocks() * chunks_; }

Index Direct::max_pieces() const {
  const Axes units = smallest_block_in_slots();
  const Index longest = std::max({units.image, units.row, units.column});
  return std::clamp<Index>(elements(units) / kMinPieceSlots, 1, longest);
}

void Direct::run_task(const Operands& operands, Index task, Workspace& workspace) const {
  Worker& worker = workspace.state<Worker>(*this, operands, workspace.data());
  worker.compute(task / chunks_, panels_.chunk(task % chunks_));
}

Region Direct::output_region(Index task, Index pieces) const {
  auto [first, shape] = locate_block(task / chunks_, pieces);
  const Chunk chunk = panels_.chunk(task % chunks_);
  first.channel = chunk.first_filter;
  shape.channel = chunk.filters;
  return region_of(first, shape);
}

bool Direct::adds_in_place() const {
  return tiling_.lanes == Lanes::filters && tiling_.writes_in_place && !panels_.padded();
}

std::string Direct::packing_key() const {
  return "panels of " + std::to_string(panels_.width) + " x " + std::to_string(panels_.unit) +
         ", runs of " + std::to_string(tiling_.run_channels);
}

std::string Direct::describe() const {
  const Index width = tiling_.slides ? kSlidingRows : panels_.width;
  return "register tiles of " + std::to_string(max_slots()[width]) + " x " + std::to_string(width) +
         " vectors, blocks of " + std::to_string(largest_block_.image) + " x " +
         std::to_string(largest_block_.row) + " x " + std::to_string(largest_block_.column) +
         " pixels by " + std::to_string(std::min(largest_block_.channel, problem_.filters)) +
         " filters";
}

Axes Direct::smallest_block_in_slots() const {
  const auto units = [](const Split& split) {
    return std::max<Index>(1, split.total / split.unit / split.parts);
  };
  return {units(tiling_.images), 1, units(tiling_.rows), units(tiling_.columns)};
}

// The first output and the shape of a block, given that the tiling's are each cut into so many
// pieces along one axis.
std::pair<Axes, Axes> Direct::locate_block(Index number, Index pieces) const {
  if (pieces == 1) return tiling_.block(number);
  Axes corner, shape;
  std::tie(corner, shape) = tiling_.block(number / pieces);
  const auto cut = [&](Index Axes::* axis, Index unit) {
    const Split split{shape.*axis, unit, pieces};
    corner.*axis += split.start(number % pieces);
    shape.*axis = split.size(number % pieces);
  };
  const Axes units = smallest_block_in_slots();
  if (units.image >= pieces) {
    cut(&Axes::image, 1);
  } else if (units.row >= pieces) {
    cut(&Axes::row, tiling_.rows.unit);
  } else {
    cut(&Axes::column, tiling_.columns.unit);
  }
  return {corner, shape};
}

// If nothing reads the sums again, and they would leave the last-level cache before a later layer
// does.
bool Direct::should_stream() const {
  const Activation& activation = problem_.activation;
  const bool needs_no_pass =
      activation.function == Function::none || activation.fits_in_registers();
  const bool sums_at_once = tiling_.slides || tiling_.depth >= problem_.depth();
  // A line must fill at once. Along the channels, the next vector comes a whole tile later.
  const bool fills_lines =
      tiling_.lanes == Lanes::pixels ||
      (tiling_.lanes == Lanes::channels && kernels_.lanes * element_bytes_ == kCacheLine);
  return needs_no_pass && sums_at_once && fills_lines &&
         elements(problem_.output_shape()) > 2 * caches().last_level / element_bytes_;
}

// How many of a block's columns, on the left and on the right, cannot be read in place.
std::pair<Index, Index> Direct::edges(const Axes& corner, const Axes& shape) const {
  if (!tiling_.reads_inside_in_place || problem_.rows.part(corner.row, shape.row).reads_padding()) {
    return {shape.column, 0};
  }
  const Dimension columns = problem_.columns.part(corner.column, shape.column);
  const auto outputs_over = [&](Index padding) {
    return round_up(divide_up(std::max<Index>(0, padding), columns.stride), slot_columns_);
  };
  return {outputs_over(columns.before), outputs_over(columns.after)};
}

void Direct::arrange_workspace() {
  if (!tiling_.reads_in_place) inputs_ = workspace_.add(window_.bytes());
  Axes scratch = largest_block_;
  scratch.column = std::max(scratch.column, slot_columns_);
  if (tiling_.lanes == Lanes::pixels) {
    const Index plane = spread(scratch.row * scratch.column);
    scratch_strides_ = {scratch.channel * plane, plane, scratch.column, 1};
  } else {
    scratch_strides_ = interleaved_strides(scratch);
  }
  if (!tiling_.writes_in_place || panels_.padded()) {
    scratch_ = workspace_.add(scratch.image * scratch_strides_.image * element_bytes_);
  }

  max_slots_ = largest_block_.image * divide_up(largest_block_.row, tiling_.slot_rows()) *
               divide_up(largest_block_.column, slot_columns_);
  const Index parts = tiling_.reads_inside_in_place ? kMaxParts : 1;
  tables_ = workspace_.add(3 * parts * max_slots_ * sizeof(Index));
}

// Finds each product's input, relative to its slot, in the order of the weights.
Direct::Addressing Direct::locate_taps(bool in_place) const {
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
  const Index in_runs = tiling_.run_channels, channels = problem_.group_channels();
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
  if (tiling_.slides) return {slot_strides, {}, stack_taps(offsets)};
  return {slot_strides, std::move(offsets), {}};
}

std::vector<TapStack> Direct::stack_taps(const std::vector<Index>& offsets) const {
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

Index Direct::list_slots(const Axes& shape, const Axes& strides, Index* table) const {
  return convolt::list_slots(shape, strides, tiling_.slot_rows(), slot_columns_, table);
}

View Direct::biases(const Memory& packed, const Chunk& chunk) const {
  return array(packed.data(), biases_).shifted(chunk.first_panel * panels_.panel_filters());
}
View Direct::weights(const Memory& packed, const Chunk& chunk) const {
  return array(packed.data(), weights_, {panel_size_, 1, 0, chunk.width * panels_.unit})
      .shifted(chunk.first_panel * panel_size_);
}

// A panel is its filters' weights, transposed.
void Direct::pack_chunk(const Parameters& parameters, const Chunk& chunk,
                        const Memory& packed) const {
  const Index depth = problem_.depth(), size = chunk.width * panels_.unit;
  pack_bias(parameters, chunk.first_filter, chunk.filters, biases(packed, chunk),
            chunk.panels * size);
  const Index in_runs = tiling_.run_channels, others = problem_.group_channels() - in_runs;
  const Index taps = problem_.taps(), columns = problem_.columns.taps;
  const auto transpose = [&](Index first, Index panels, Index filters) {
    const View to = weights(packed, chunk).at({first});
    if (filters < size) std::memset(to.data, 0, size * depth * element_bytes_);
    const auto move = [&](Index channel, Index channels, Index channel_step, Index tap_step) {
      const Axes strides{panel_size_, channel_step * size, columns * tap_step * size,
                         tap_step * size};
      move_weights(Direction::packing, parameters.weight,
                   {.first = {chunk.first_filter + first * size, channel},
                    .shape = {filters, channels, problem_.rows.taps, columns},
                    .panels = panels},
                   View{to.data, accumulator_, strides}.shifted(channel * taps * size));
    };
    if (panels && in_runs) move(0, in_runs, 1, in_runs);
    if (panels && others) move(in_runs, others, taps, 1);
  };
  transpose(0, chunk.filters / size, size);
  if (chunk.filters % size) transpose(chunk.filters / size, 1, chunk.filters % size);
}

void Direct::sum(const Memory& packed, const Chunk& chunk, const Part& part, const View& window,
                 const Output& output, const Index* output_slots, bool streams,
                 std::span<const std::byte> upcoming) const {
  const View& sums = output.view;
  const Addressing& addressing = *part.addressing;
  const Index period = problem_.rows.stride / problem_.rows.dilation;
  const Index depth = problem_.depth(), size = chunk.width * panels_.unit;
  const View panel = weights(packed, chunk);
  TileJob job{.input = window.data,
              .weights = panel.data,
              .output = sums.data,
              .epilogue = output.epilogue,
              .input_slots = part.input_slots,
              .output_slots = output_slots,
              .offsets = addressing.offsets.data(),
              .runs = 0,
              .singles = 0,
              .slots = part.slots,
              .width = chunk.width,
              .output_step = tiling_.slides ? sums.strides.row : sums.strides.channel,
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

              .streams = streams};
  if (tiling_.slides) return kernels_.slide(tiling_.lanes, job);

  // A lone tile has no work to hide a fetch behind, and the CPU's own prefetcher streams faster.
  const bool skips_prefetch = weights_stay_in_l2(2) || part.slots == 1;
  const Index in_runs = tiling_.run_channels * problem_.taps();
  for (Index done = 0; done < depth; done += tiling_.depth) {
    if (done && interrupted()) return;
    const Index count = std::min(tiling_.depth, depth - done);
    job.offsets += job.runs + job.singles;
    job.runs = std::clamp<Index>(in_runs - done, 0, count) / kRunLength;
    job.singles = count - job.runs * kRunLength;
    job.weights = panel.shifted(done * size).data;
    // A later part of a long sum starts from zero, which also keeps its rounding error down.
    if (done > 0) job.epilogue = {.residual = sums.data};
    const bool is_last_part = done + count == depth;
    job.fetches_output = done == 0 && output_slots != part.scratch_slots;
    job.epilogue.activation = is_last_part ? output.epilogue.activation : Activation{};
    const Index read = count * size * chunk.panels;
    const Index ahead = skips_prefetch ? 0 : read;
    const bool fetches_input = is_last_part && !upcoming.empty();
    job.upcoming = fetches_input ? upcoming.data() : panel.shifted(done * size + ahead).data;
    job.upcoming_bytes = fetches_input ? Index(upcoming.size()) : ahead * element_bytes_;
    multiply(job, packed, chunk, done / tiling_.depth);
  }
}

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const DirectTiling& tiling, double cycles, bool) {
  return std::make_unique<Direct>(problem, kernels, tiling, cycles);
}

}  // namespace convolt
