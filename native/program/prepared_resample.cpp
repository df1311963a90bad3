// Pooling and resizing, and the gradient of max pooling. Operands and regions have the axes (image,
// row, column, channel).
#include "kernels/instruction_sets.h"
#include "program/prepared.h"

namespace convolt {
namespace {

// One axis of the windows, in the form that the kernels read.
class TapAxis {
 public:
  // `input_stride` is the distance between two positions.
  TapAxis(const TapTable& table, Index input_stride) : table_(table) {
    const Sizes& starts = table.starts;
    const Index count = Index(table.positions.size());
    const bool is_sound = starts.size() >= 2 && starts.front() == 0 && starts.back() == count &&
                          std::ranges::is_sorted(starts) && Index(table.weights.size()) == count;
    require(is_sound, "a table of taps is malformed");
    taps_.reserve(count);
    for (Index tap = 0; tap < count; ++tap) {
      const Index position = table.positions[tap];
      require(position >= 0, "a tap lies before its input");
      inputs_ = std::max(inputs_, checked_product({position}) + 1);
      taps_.push_back({checked_product({position, input_stride}), table.weights[tap]});
    }
  }

  Index outputs() const { return Index(table_.starts.size()) - 1; }
  // How long the input must be.
  Index inputs() const { return inputs_; }
  const Sizes& starts() const { return table_.starts; }
  const std::vector<Tap>& taps() const { return taps_; }

  Range inputs_of(const Range& outputs) const {
    const auto first = table_.positions.begin() + table_.starts[outputs.begin];
    const auto end = table_.positions.begin() + table_.starts[outputs.end];
    if (first == end) return {};
    const auto [min, max] = std::minmax_element(first, end);
    return {*min, *max + 1};
  }

 private:
  const TapTable& table_;
  std::vector<Tap> taps_;
  Index inputs_ = 1;
};

bool has_bytes(const Operand& operand) { return size_of(operand.dtype) == 1; }

template <class Pooling>
void check_operands(const Pooling& pooling, std::initializer_list<const Operand*> operands) {
  require(pooling.images >= 1 && pooling.channels >= 1, "an operand of pooling is empty");
  for (const Operand* operand : operands) {
    require(operand->strides.size() == 4, "an operand of pooling does not have four axes");
    require(pooling.channels == 1 || operand->strides[3] == 1, "pooling needs adjacent channels");
    require(operand->dtype == pooling.input.dtype, "the operands of pooling differ in dtype");
  }
}

// The windows over an input, and the `pooled` array that has one element for each.
class Windows {
 public:
  template <class Pooling>
  Windows(const Pooling& pooling, const Operand& pooled, const InstructionSet& set)
      : kernels(kernels_for(set, has_bytes(pooling.input) ? DType::float32 : pooling.input.dtype)),
        rows(pooling.rows, pooling.input.strides[1]),
        columns(pooling.columns, pooling.input.strides[2]),
        pooled_shape{pooling.images, rows.outputs(), columns.outputs(), pooling.channels},
        input_(pooling.input),
        pooled_(pooled) {
    const double vectors =
        divide_up(checked_product({pooling.channels}), kernels.lanes * (has_bytes(input_) ? 4 : 1));
    cycles = kCyclesPerTap * pooling.images * rows.taps().size() * columns.taps().size() * vectors;
    const double pixels = double(pooling.images) * rows.outputs() * columns.outputs();
    piece_columns_ = 1 + Index(kPieceCycles / (1 + cycles / pixels));
  }

  // For some channels of one row of windows.
  ResampleJob row_job(std::span<const Buffer> buffers, Index image, Index row,
                      const Range& channels) const {
    const Index element_bytes = size_of(input_.dtype);
    const Index input_offset = image * input_.strides[0] + channels.begin;
    const Index pooled_offset =
        image * pooled_.strides[0] + row * pooled_.strides[1] + channels.begin;
    return {.input = input_.address(buffers) + input_offset * element_bytes,
            .output = pooled_.address(buffers) + pooled_offset * element_bytes,
            .row_taps = rows.taps().data() + rows.starts()[row],
            .column_taps = columns.taps().data(),
            .column_starts = columns.starts().data(),
            .rows = rows.starts()[row + 1] - rows.starts()[row],
            .columns = columns.outputs(),
            .channels = channels.end - channels.begin,
            .output_step = pooled_.strides[2],
            .takes_max = true};
  }

  // Windows can be so large that one row takes seconds, so it is done in pieces.
  template <class Kernel>
  void run_row(const Kernel& kernel, ResampleJob job) const {
    for (Index left = columns.outputs(); left > 0; left -= job.columns) {
      job.columns = std::min(left, piece_columns_);
      kernel(job);
      if (left == job.columns || interrupted()) return;
      job.column_starts += job.columns;
      const Index bytes = job.columns * job.output_step * size_of(input_.dtype);
      job.output = static_cast<std::byte*>(job.output) + bytes;
    }
  }

  const Kernels& kernels;
  const TapAxis rows, columns;
  const Sizes pooled_shape;
  double cycles;

 private:
  static constexpr double kCyclesPerTap = 2;   // and per vector of channels
  static constexpr double kPieceCycles = 1e7;  // a few milliseconds

  const Operand &input_, &pooled_;
  Index piece_columns_;
};

// A task is one row of outputs.
class PreparedResample final : public PreparedInstruction {
 public:
  PreparedResample(ResampleInstruction given, const InstructionSet& set, Requirements& requirements)
      : instruction_(std::move(given)), windows_(instruction_, instruction_.output, set) {
    const Sizes input_shape{instruction_.images, windows_.rows.inputs(), windows_.columns.inputs(),
                            instruction_.channels};
    requirements.add(instruction_.input, input_shape, Access::read);
    requirements.add(instruction_.output, windows_.pooled_shape, Access::write);
  }

  TaskSet tasks(int) const override {
    return {checked_product({instruction_.images, rows_}), windows_.cycles};
  }

  std::unique_ptr<Execution> start(const RunArguments& arguments, Team&) const override {
    return std::make_unique<StatelessExecution<PreparedResample>>(*this, arguments.buffers);
  }

  void run_task(std::span<const Buffer> buffers, Index task, Workspace&) const {
    ResampleJob job =
        windows_.row_job(buffers, task / rows_, task % rows_, {0, instruction_.channels});
    job.takes_max = instruction_.takes_max;
    if (!has_bytes(instruction_.input)) return windows_.run_row(windows_.kernels.resample, job);
    const auto max_pool = integers_beside(windows_.kernels).max_pool;
    const bool is_signed = instruction_.input.dtype == DType::int8;
    windows_.run_row([&](const ResampleJob& piece) { max_pool(piece, is_signed); }, job);
  }

  Sizes output_shape() const override { return windows_.pooled_shape; }
  Index input_count() const override { return 1; }

  Region output_region(Index task, int) const override {
    return {Range::starting_at(task / rows_, 1),
            Range::starting_at(task % rows_, 1),
            {0, windows_.columns.outputs()},
            {0, instruction_.channels}};
  }

  Region input_region(const Region& output, Index) const override {
    return {output[0], windows_.rows.inputs_of(output[1]), windows_.columns.inputs_of(output[2]),
            output[3]};
  }

  bool is_fusible() const override { return true; }

 private:
  const ResampleInstruction instruction_;
  const Windows windows_;
  const Index rows_ = windows_.rows.outputs();
};

// Windows may overlap, so a task has all rows of some channels of one image.
class PreparedMaxPoolGradient final : public PreparedInstruction {
 public:
  PreparedMaxPoolGradient(MaxPoolGradientInstruction given, const InstructionSet& set,
                          Requirements& requirements)
      : instruction_(std::move(given)), windows_(instruction_, instruction_.gradient, set) {
    const Operand& input = instruction_.input;
    require(instruction_.output.strides == input.strides,
            "the gradient of max pooling does not have its input's strides");
    require(windows_.rows.inputs() <= instruction_.height &&
                windows_.columns.inputs() <= instruction_.width,
            "a tap lies beyond its input");
    requirements.add(input, output_shape(), Access::read);
    requirements.add(instruction_.gradient, windows_.pooled_shape, Access::read);
    requirements.add(instruction_.output, output_shape(), Access::write);

    // A small batch is cut finer, but into no less than a pair of cache lines.
    const Index parts_per_image = divide_up(kWantedTasks, instruction_.images);
    channels_ = Split::into(instruction_.channels, 2 * kCacheLine / size_of(input.dtype),
                            divide_up(instruction_.channels, parts_per_image));
  }

  // Each tap is read twice, and its gradient is written.
  TaskSet tasks(int) const override {
    return {checked_product({instruction_.images, channels_.parts}), 3 * windows_.cycles};
  }

  std::unique_ptr<Execution> start(const RunArguments& arguments, Team&) const override {
    return std::make_unique<StatelessExecution<PreparedMaxPoolGradient>>(*this, arguments.buffers);
  }

  void run_task(std::span<const Buffer> buffers, Index task, Workspace&) const {
    const Index image = task / channels_.parts;
    const Range channels = channels_.range(task % channels_.parts);
    const Operand& output = instruction_.output;
    const Axes strides{output.strides[0], 1, output.strides[1], output.strides[2]};
    const View target =
        View{output.address(buffers), output.dtype, strides}.at({image, channels.begin});
    windows_.kernels.clear(
        target, {1, channels.end - channels.begin, instruction_.height, instruction_.width});
    for (Index row = 0; row < windows_.rows.outputs() && !interrupted(); ++row) {
      ResampleJob job = windows_.row_job(buffers, image, row, channels);
      job.input_gradient = target.data;
      windows_.run_row(windows_.kernels.max_pool_gradient, job);
    }
  }

  Sizes output_shape() const override {
    return {instruction_.images, instruction_.height, instruction_.width, instruction_.channels};
  }
  Index input_count() const override { return 2; }

  Region output_region(Index task, int) const override {
    return {Range::starting_at(task / channels_.parts, 1),
            {0, instruction_.height},
            {0, instruction_.width},
            channels_.range(task % channels_.parts)};
  }

  // Whole planes, as the tasks have them.
  Region input_region(const Region& output, Index input) const override {
    const bool is_gradient = input == 1;
    const Sizes shape = is_gradient ? windows_.pooled_shape : output_shape();
    return {output[0], {0, shape[1]}, {0, shape[2]}, output[3]};
  }

  bool is_fusible() const override { return true; }

 private:
  static constexpr Index kWantedTasks = 16;

  const MaxPoolGradientInstruction instruction_;
  const Windows windows_;
  Split channels_;
};

}  // namespace

PreparedPointer prepare(ResampleInstruction instruction, const InstructionSet& set,
                        Requirements& requirements) {
  check_operands(instruction, {&instruction.input, &instruction.output});
  require(instruction.takes_max || !has_bytes(instruction.input), "bytes cannot be averaged");
  return std::make_unique<PreparedResample>(std::move(instruction), set, requirements);
}

PreparedPointer prepare(MaxPoolGradientInstruction instruction, const InstructionSet& set,
                        Requirements& requirements) {
  check_operands(instruction, {&instruction.input, &instruction.gradient, &instruction.output});
  require(!has_bytes(instruction.input), "bytes have no gradient");
  return std::make_unique<PreparedMaxPoolGradient>(std::move(instruction), set, requirements);
}

}  // namespace convolt
