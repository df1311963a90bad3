// Runs all of a map's operations on one block of the last two axes, and then on the next, so that
// the values between them stay in L1. An operand that the kernels cannot use where it is, for its
// strides or for its dtype, is copied a block at a time.
#include <bitset>

#include "kernels/instruction_sets.h"
#include "platform/cpu.h"
#include "program/prepared.h"

namespace convolt {
namespace {

// Inputs and temporaries. Each has a slot on the stack, and a block in the workspace.
constexpr Index kMaxValues = 64;

bool is_row_total(const MapOperation& operation) {
  return operation.function == Function::row_sum || operation.function == Function::row_maximum;
}

// Returns the number of values.
Index check_code(const MapInstruction& map) {
  Index values = Index(map.inputs.size());
  require(values >= 1, "a map has no input");
  require(values <= kMaxValues, "a map has too many values");
  const bool has_row_totals = std::ranges::any_of(map.code, is_row_total);
  std::bitset<kMaxValues> is_defined;
  for (Index input = 0; input < values; ++input) is_defined.set(input);
  for (const MapOperation& operation : map.code) {
    for (const Index argument : {operation.first, operation.second}) {
      const bool exists = argument >= 0 && argument < values && is_defined[argument];
      require(exists, "a map reads a value that it has not computed");
    }
    require(operation.target >= 0 && operation.target < kMaxValues, "a map has too many values");
    // A row's total is smaller than the row, so it could be overwritten before it is read.
    const bool works_in_place =
        operation.target == operation.first || operation.target == operation.second;
    require(!has_row_totals || !works_in_place, "a map with row totals cannot work in place");
    is_defined.set(operation.target);
    values = std::max(values, operation.target + 1);
  }
  return values;
}

// Whether it only copies bytes, or looks them up.
bool moves_bytes(const MapInstruction& map) {
  if (map.inputs.empty()) return false;
  const DType from = map.inputs[0].dtype, to = map.output.dtype;
  return map.code.empty() && map.reduction == Function::none && size_of(from) == 1 &&
         size_of(to) == 1 && (!map.table.empty() || from == to);
}

bool has_adjacent_columns(const MapInstruction& map) {
  return map.shape.back() == 1 ||
         (map.inputs[0].strides.back() == 1 && map.output.strides.back() == 1);
}

void check_operands(const MapInstruction& map, Requirements& requirements) {
  require(map.shape.size() >= 2, "a map has fewer than two axes");
  requirements.add(map.output, map.shape, Access::write);
  for (const Operand& input : map.inputs) {
    require(accumulator_for(input.dtype) == accumulator_for(map.output.dtype),
            "a map cannot mix float64 with another dtype");
    requirements.add(input, map.shape, Access::read);
  }
  require(map.code.empty() || !is_row_total(map.code.back()), "a map ends with a row's total");
  const bool is_known = map.reduction == Function::none || map.reduction == Function::add ||
                        map.reduction == Function::maximum;
  require(is_known, "a map can reduce only by add or maximum");
  const bool can_look_up = map.table.size() == 256 && moves_bytes(map) && has_adjacent_columns(map);
  require(map.table.empty() || can_look_up, "a table needs 256 entries, and rows of bytes");
}

Rows rows_of(const View& view) { return {view.data, view.strides.row, view.strides.column == 0}; }

// A plane is one position along all axes but the last two, which are the rows and the columns.
class PreparedMap final : public PreparedInstruction {
 public:
  PreparedMap(MapInstruction map, const InstructionSet& set)
      : map_(std::move(map)), kernels_(kernels_for(set, accumulator_)) {
    choose_blocks();
    for (Index axis = 0; axis < row_axis_; ++axis) {
      planes_ = checked_product({planes_, map_.shape[axis]});
    }
    // One task takes every block that adds to the same outputs, so the order of a sum is fixed.
    tasks_down_ = folds_rows_ ? 1 : rows_.parts;
    tasks_across_ = folds_columns_ ? 1 : columns_.parts;

    const double vectors =
        double(planes_) * rows_.total * divide_up(columns_.total, kernels_.lanes);
    const double passes = 1 + map_.code.size();
    const Index blocks = values_ + 1;  // the last holds a reduction's totals
    // A task takes several planes if they are tiny.
    const bool is_one_block = rows_.parts == 1 && columns_.parts == 1;
    const Index plane_elements = rows_.largest() * columns_.largest();
    plane_groups_ =
        Split::into(planes_, 1, is_one_block ? divide_up(kMinTaskElements, plane_elements) : 1);
    tasks_ = {
        checked_product({plane_groups_.parts, tasks_down_, tasks_across_}),
        vectors * passes *
            (moves_bytes_ && map_.table.empty() && has_adjacent_columns(map_) ? 1
                                                                              : kCyclesPerVector),
        blocks * block_bytes_};
  }

  TaskSet tasks(int) const override { return tasks_; }

  std::unique_ptr<Execution> start(const RunArguments& arguments, Team&) const override {
    return std::make_unique<StatelessExecution<PreparedMap>>(*this, arguments.buffers);
  }

  void run_task(std::span<const Buffer> buffers, Index number, Workspace& workspace) const {
    const Task task = locate(number);
    for (Index plane = task.planes.begin; plane < task.planes.end; ++plane) {
      Block block{*this, buffers, workspace.data(), plane};
      if (map_.reduction == Function::none) {
        block.map(task.row_part, task.column_part);
      } else {
        block.reduce(task.row_part, task.column_part);
      }
    }
  }

  Sizes output_shape() const override {
    Sizes shape = map_.shape;
    if (folds_rows_) shape[row_axis_] = 1;
    if (folds_columns_) shape.back() = 1;
    return shape;
  }

  Index input_count() const override { return Index(map_.inputs.size()); }

  Region output_region(Index number, int) const override {
    const Task task = locate(number);
    Region region(map_.shape.size());
    Index first = task.planes.begin, last = task.planes.end - 1;
    for (Index axis = row_axis_ - 1; axis >= 0; --axis) {
      const Index size = map_.shape[axis];
      const bool wraps = first / size != last / size;
      region[axis] = wraps ? Range{0, size} : Range{first % size, last % size + 1};
      first /= size;
      last /= size;
    }
    region[row_axis_] = folds_rows_ ? Range{0, 1} : rows_.range(task.row_part);
    region.back() = folds_columns_ ? Range{0, 1} : columns_.range(task.column_part);
    return region;
  }

  Region input_region(const Region& output, Index) const override {
    Region region = output;
    if (folds_rows_) region[row_axis_] = {0, rows_.total};
    if (folds_columns_ || has_row_totals_) region.back() = {0, columns_.total};
    return region;
  }

  bool is_fusible() const override { return true; }

 private:
  static constexpr double kCyclesPerVector = 3;    // two loads and a store
  static constexpr Index kMinTaskElements = 2048;  // which take about a microsecond

  struct Task {
    Range planes;
    Index row_part, column_part;
  };

  Task locate(Index number) const {
    return {plane_groups_.range(number / tasks_across_ / tasks_down_),
            number / tasks_across_ % tasks_down_, number % tasks_across_};
  }

  bool is_usable_in_place(const Operand& operand) const {
    return operand.dtype == accumulator_ && operand.strides.back() <= 1;
  }

  void choose_blocks() {
    bool transposes = map_.output.strides.back() > 1;
    Index held_values = values_ - Index(map_.inputs.size());
    for (const Operand& input : map_.inputs) {
      if (input.strides.back() > 1) transposes = true;
      if (!is_usable_in_place(input)) ++held_values;
    }
    const Index element_bytes = moves_bytes_ ? 1 : size_of(accumulator_);
    const Index elements = caches().l1 / 2 / element_bytes / std::clamp<Index>(held_values, 1, 8);
    Index max_columns = elements;
    if (transposes) {  // the copy wants whole cache lines on both sides
      max_columns = std::max<Index>(64, elements / rows_.total);
    } else if (folds_rows_) {  // only the columns can be cut into tasks
      max_columns = 256;
    }
    if (!has_row_totals_) {
      columns_ = Split::into(columns_.total, kernels_.lanes, std::min(max_columns, elements));
    }
    rows_ = Split::into(rows_.total, transposes ? kernels_.lanes : 1,
                        std::max<Index>(1, elements / columns_.largest()));
    block_bytes_ = round_up(rows_.largest() * columns_.largest() * element_bytes, kCacheLine);
  }

  // The block that a task is working on.
  struct Block {
    const PreparedMap& owner;
    std::span<const Buffer> buffers;
    std::byte* workspace;
    Index plane;
    Index first_row = 0, first_column = 0, rows = 0, columns = 0;

    void move_to(Index row_part, Index column_part) {
      first_row = owner.rows_.start(row_part);
      rows = owner.rows_.size(row_part);
      first_column = owner.columns_.start(column_part);
      columns = owner.columns_.size(column_part);
    }

    View view_of(const Operand& operand) const {
      const Sizes& shape = owner.map_.shape;
      const Index row_step = operand.strides[owner.row_axis_], column_step = operand.strides.back();
      Index offset = first_row * row_step + first_column * column_step;
      Index rest = plane;
      for (Index axis = owner.row_axis_ - 1; axis >= 0; --axis) {
        offset += rest % shape[axis] * operand.strides[axis];
        rest /= shape[axis];
      }
      const View start{operand.address(buffers), operand.dtype, {0, 0, row_step, column_step}};
      return start.shifted(offset);
    }

    View temporary(Index value, Index row_step) const {
      return {workspace + value * owner.block_bytes_, owner.accumulator_, {0, 0, row_step, 1}};
    }

    // The copy kernel transposes between channels and columns, and is fastest with few channels.
    void copy(View from, View to, Index height, Index width) const {
      for (Axes* strides : {&from.strides, &to.strides}) {
        *strides = height < width ? Axes{0, strides->row, 0, strides->column}
                                  : Axes{0, strides->column, 0, strides->row};
      }
      owner.kernels_.copy(from, to, {1, std::min(height, width), 1, std::max(height, width)});
    }

    // Returns the result. The last operation writes to `target`, if there is one.
    View evaluate(const View* target) const {
      const MapInstruction& map = owner.map_;
      Rows values[kMaxValues];
      for (Index index = 0; index < Index(map.inputs.size()); ++index) {
        View view = view_of(map.inputs[index]);
        if (!owner.is_usable_in_place(map.inputs[index])) {
          copy(view, temporary(index, columns), rows, columns);
          view = temporary(index, columns);
        }
        values[index] = rows_of(view);
      }
      Rows result = values[0];
      for (const MapOperation& operation : map.code) {
        const bool is_last = &operation == &map.code.back();
        const Rows first = values[operation.first], second = values[operation.second];
        void* const own = temporary(operation.target, columns).data;
        const auto is_per_row = [](const Rows& value) { return value.repeats && value.step <= 1; };
        if (is_row_total(operation)) {
          const bool sums = operation.function == Function::row_sum;
          owner.kernels_.reduce(
              {sums ? Function::add : Function::maximum, first, own, rows, columns, false, false});
          result = {own, 1, true};
        } else if (owner.has_row_totals_ && !is_last && is_per_row(first) && is_per_row(second)) {
          // One number for each row, which the kernel takes as a single row.
          owner.kernels_.map({operation.function,
                              {first.data, 0, first.step == 0},
                              {second.data, 0, second.step == 0},
                              {own, 0, false},
                              1,
                              rows});
          result = {own, 1, true};
        } else {
          result = target && is_last ? rows_of(*target) : Rows{own, columns, false};
          owner.kernels_.map({operation.function, first, second, result, rows, columns});
        }
        values[operation.target] = result;
      }
      return {result.data, owner.accumulator_, {0, 0, result.step, result.repeats ? 0 : 1}};
    }

    void map(Index row_part, Index column_part) {
      move_to(row_part, column_part);
      const Operand &first = owner.map_.inputs[0], &output = owner.map_.output;
      const View target = view_of(output);
      if (owner.moves_bytes_ && !has_adjacent_columns(owner.map_)) {
        return integers_beside(owner.kernels_).rearrange(view_of(first), target, rows, columns);
      }
      if (owner.moves_bytes_) {
        const auto& table = owner.map_.table;
        return integers_beside(owner.kernels_)
            .lookup({rows_of(view_of(first)), rows_of(target), rows, columns,
                     table.empty() ? nullptr : table.data()});
      }
      // The copy kernel converts one side only.
      const bool is_one_copy = owner.map_.code.empty() && (first.dtype == owner.accumulator_ ||
                                                           output.dtype == owner.accumulator_);
      if (is_one_copy) return copy(view_of(first), target, rows, columns);
      const bool writes_in_place =
          owner.is_usable_in_place(output) && (output.strides.back() == 1 || columns == 1);
      const View result = evaluate(writes_in_place ? &target : nullptr);
      if (result.data != target.data) copy(result, target, rows, columns);
    }

    void reduce(Index row_part, Index column_part) {
      const bool down = owner.folds_rows_;
      const View totals = temporary(owner.values_, down ? 0 : 1);
      const Index parts = down ? owner.rows_.parts : owner.columns_.parts;
      for (Index part = 0; part < parts; ++part) {
        if (interrupted()) return;
        move_to(down ? part : row_part, down ? column_part : part);
        owner.kernels_.reduce({.function = owner.map_.reduction,
                               .input = rows_of(evaluate(nullptr)),
                               .totals = totals.data,
                               .rows = rows,
                               .columns = columns,
                               .down = down,
                               .continues = part > 0});
      }
      copy(totals, view_of(owner.map_.output), down ? 1 : rows, down ? columns : 1);
    }
  };

  const MapInstruction map_;
  const Index values_ = check_code(map_);
  const DType accumulator_ = accumulator_for(map_.output.dtype);
  const Kernels& kernels_;
  const Index row_axis_ = Index(map_.shape.size()) - 2;
  const bool folds_columns_ = map_.reduction != Function::none && map_.output.strides.back() == 0;
  const bool folds_rows_ = map_.reduction != Function::none && !folds_columns_;
  const bool has_row_totals_ = std::ranges::any_of(map_.code, is_row_total);
  const bool moves_bytes_ = moves_bytes(map_);
  Split plane_groups_, rows_{map_.shape[row_axis_]}, columns_{map_.shape.back()};
  Index planes_ = 1, tasks_down_ = 1, tasks_across_ = 1, block_bytes_ = 0;
  TaskSet tasks_;
};

}  // namespace

PreparedPointer prepare(MapInstruction map, const InstructionSet& set, Requirements& requirements) {
  check_operands(map, requirements);
  return std::make_unique<PreparedMap>(std::move(map), set);
}

}  // namespace convolt
