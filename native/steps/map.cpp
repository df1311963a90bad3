// Runs all of a map's instructions on one block of the last two axes, and then on the next, so that
// the values between them stay in the first cache. An operand that the kernels cannot read where it
// is, for its strides or for being float16, is copied a block at a time.
#include "machine.h"
#include "steps/step.h"

namespace convolt {
namespace {

Rows rows_of(const View& view) { return {view.data, view.strides.row, view.strides.column == 0}; }

class MapStep final : public Step, Map {
 public:
  MapStep(Map given, const Kernels& kernels) : Map(std::move(given)), kernels_(kernels) {
    for (const Instruction& one : instructions) values_ = std::max(values_, one.target + 1);
    if (values_ > kMostValues) throw std::invalid_argument("a map has too many values");
    bool crosses = output.strides.back() > 1;
    Index kept = values_ - Index(inputs.size());
    for (const Operand& input : inputs) {
      crosses |= input.strides.back() > 1;
      kept += !in_reach(input);
    }
    const Index elements = caches().first / 2 / element_ / std::clamp<Index>(kept, 1, 8);
    // A transposing copy wants whole cache lines on both sides, and a sum down the rows wants
    // tasks.
    const Index widest = crosses       ? std::max<Index>(64, elements / rows_.total)
                         : folds_rows_ ? 256
                                       : elements;
    columns_ = Split::into(columns_.total, kernels.lanes, std::min(widest, elements));
    rows_ = Split::into(rows_.total, crosses ? kernels.lanes : 1,
                        std::max<Index>(1, elements / columns_.largest()));
    block_bytes_ = round_up(rows_.largest() * columns_.largest() * element_, kCacheLine);
    for (Index axis = 0; axis < row_axis_; ++axis) planes_ *= shape[axis];
  }

  void run(Buffers buffers) const override {
    // One task takes every block that adds to the same outputs, so the order of a sum is fixed.
    const Index down = folds_rows_ ? 1 : rows_.parts, across = folds_columns_ ? 1 : columns_.parts;
    const Index tasks = planes_ * down * across, bytes = (values_ + 1) * block_bytes_;
    const double vectors =
        double(planes_) * rows_.total * divide_up(columns_.total, kernels_.lanes);
    const int threads = threads_for(tasks, vectors * 3 * (1 + instructions.size()));
    const Memory memory(threads * bytes);
    parallel_for(tasks, threads, [&](Tasks& source) {
      Worker worker{*this, buffers, memory.data() + source.thread() * bytes};
      for (Index task; source.next(task);) {
        worker.plane = task / (down * across);
        const Index row = task / across % down, column = task % across;
        reduction == Function::none ? worker.map(row, column) : worker.reduce(row, column);
      }
    });
  }

 private:
  static constexpr Index kMostValues = 64;

  bool in_reach(const Operand& operand) const {
    return operand.type == type_ && operand.strides.back() <= 1;
  }

  struct Worker {
    const MapStep& step;
    Buffers buffers;
    std::byte* workspace;
    Index plane = 0, first_row = 0, first_column = 0, rows = 0, columns = 0;

    void enter(Index row, Index column) {
      first_row = step.rows_.start(row), rows = step.rows_.size(row);
      first_column = step.columns_.start(column), columns = step.columns_.size(column);
    }

    View block(const Operand& operand) const {
      const Index row_step = operand.strides[step.row_axis_], column_step = operand.strides.back();
      Index offset = first_row * row_step + first_column * column_step;
      for (Index axis = step.row_axis_, rest = plane; axis-- > 0; rest /= step.shape[axis]) {
        offset += rest % step.shape[axis] * operand.strides[axis];
      }
      return View{operand.in(buffers), operand.type, {0, 0, row_step, column_step}}.shifted(offset);
    }

    View temporary(Index value, Index row_step) const {
      return {workspace + value * step.block_bytes_, step.type_, {0, 0, row_step, 1}};
    }

    // The copy transposes between channels and columns, and is fastest with few channels.
    void copy(View from, View to, Index height, Index width) const {
      for (Axes* strides : {&from.strides, &to.strides}) {
        *strides = height < width ? Axes{0, strides->row, 0, strides->column}
                                  : Axes{0, strides->column, 0, strides->row};
      }
      step.kernels_.copy(from, to, {1, std::min(height, width), 1, std::max(height, width)});
    }

    // The last instruction writes to `target`, if there is one.
    View evaluate(const View* target) const {
      Rows values[kMostValues];
      for (Index index = 0; index < Index(step.inputs.size()); ++index) {
        View view = block(step.inputs[index]);
        if (!step.in_reach(step.inputs[index])) {
          copy(view, temporary(index, columns), rows, columns);
          view = temporary(index, columns);
        }
        values[index] = rows_of(view);
      }
      Rows result = values[0];
      for (const Instruction& one : step.instructions) {
        const bool last = &one == &step.instructions.back();
        result = rows_of(last && target ? *target : temporary(one.target, columns));
        step.kernels_.map(
            {one.function, values[one.first], values[one.second], result, rows, columns});
        values[one.target] = result;
      }
      return {result.data, step.type_, {0, 0, result.step, !result.repeats}};
    }

    void map(Index row, Index column) {
      enter(row, column);
      const View target = block(step.output);
      const Operand& first = step.inputs[0];
      if (step.instructions.empty() && (first.type == step.type_ || target.type == step.type_)) {
        return copy(block(first), target, rows, columns);
      }
      const View result = evaluate(step.in_reach(step.output) ? &target : nullptr);
      if (result.data != target.data) copy(result, target, rows, columns);
    }

    void reduce(Index row, Index column) {
      const bool down = step.folds_rows_;
      const View totals = temporary(step.values_, !down);
      for (Index part = 0; part < (down ? step.rows_ : step.columns_).parts; ++part) {
        if (interrupted()) return;
        enter(down ? part : row, down ? column : part);
        step.kernels_.reduce({step.reduction, rows_of(evaluate(nullptr)), totals.data, rows,
                              columns, down, part > 0});
      }
      copy(totals, block(step.output), down ? 1 : rows, down ? columns : 1);
    }
  };

  const Kernels& kernels_;
  const Type type_ = arithmetic_type(output.type);
  const Index element_ = size_of(type_), row_axis_ = Index(shape.size()) - 2;
  const bool folds_columns_ = reduction != Function::none && output.strides.back() == 0;
  const bool folds_rows_ = reduction != Function::none && !folds_columns_;
  Split rows_{shape[row_axis_]}, columns_{shape.back()};
  Index values_ = Index(inputs.size()), planes_ = 1, block_bytes_ = 0;
};

}  // namespace

StepPointer make_step(Map map, const Kernels& kernels) {
  return std::make_unique<MapStep>(std::move(map), kernels);
}

}  // namespace convolt
