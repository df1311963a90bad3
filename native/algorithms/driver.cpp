#include "algorithms/driver.h"

namespace convolt {

void Driver::move_weights(Direction direction, const void* weights, const WeightBlock& block,
                          const View& packed) const {
  struct Loop {
    Index count = 1, step = 0, packed_step = 0;
  };
  const Axes strides = problem_.tap_strides();
  const Index first = problem_.weight_offset(block.first);
  Axes next = block.first;
  next.image += block.shape.image;
  View from = View{const_cast<void*>(weights), problem_.dtypes.weight, {}}.shifted(first),
       to = packed;
  Loop filters{block.shape.image, strides.image, 1};
  Loop given[] = {{block.panels, problem_.weight_offset(next) - first, packed.strides.image},
                  {block.shape.channel, strides.channel, packed.strides.channel},
                  {block.shape.row, strides.row * block.row_step, packed.strides.row},
                  {block.shape.column, strides.column * block.column_step, packed.strides.column}};

  // The fewest loops that go forwards through the weights, the innermost first.
  for (Loop& loop : given) {
    if (loop.step >= 0) continue;
    from = from.shifted((loop.count - 1) * loop.step);
    to = to.shifted((loop.count - 1) * loop.packed_step);
    loop = {loop.count, -loop.step, -loop.packed_step};
  }
  std::ranges::sort(given, {}, &Loop::step);
  Loop loops[5];
  Index count = 0;
  for (const Loop& loop : given) {
    Loop* last = count ? &loops[count - 1] : nullptr;
    if (last && loop.step == last->count * last->step &&
        loop.packed_step == last->count * last->packed_step) {
      last->count *= loop.count;
    } else if (loop.count > 1) {
      loops[count++] = loop;
    }
  }
  // With nothing to transpose, the copy goes element by element, and best along the filters.
  if (filters.count > 1 && filters.step != 1 && loops[0].step != 1) {
    std::shift_right(loops, loops + 5, 1);
    loops[0] = std::exchange(filters, {});
  }
  const auto axes = [&](Index Loop::* member) {
    return Axes{loops[2].*member, filters.*member, loops[1].*member, loops[0].*member};
  };
  from.strides = axes(&Loop::step), to.strides = axes(&Loop::packed_step);
  for (Index outer = 0; outer < loops[4].count; ++outer) {
    for (Index inner = 0; inner < loops[3].count; ++inner) {
      View a = from.shifted(outer * loops[4].step + inner * loops[3].step);
      View b = to.shifted(outer * loops[4].packed_step + inner * loops[3].packed_step);
      if (direction == Direction::unpacking) std::swap(a, b);
      kernels_.copy(a, b, axes(&Loop::count));
    }
  }
}

void Driver::load_window(const View& input, Sampling rows, Sampling columns, const View& window,
                         const Axes& shape, bool has_zeros) const {
  // How many of the window's elements come before an input position.
  const auto count_before = [](Index position, Sampling sampling, Index count) {
    const Index distance = std::max<Index>(0, position - sampling.first);
    return std::min(count, sampling.step == 1 ? distance : divide_up(distance, sampling.step));
  };
  const Index top = count_before(0, rows, shape.row);
  const Index bottom = count_before(problem_.rows.size, rows, shape.row);
  const Index left = count_before(0, columns, shape.column);
  const Index right = count_before(problem_.columns.size, columns, shape.column);

  if (bottom > top && right > left) {
    const Axes corner{.row = rows.first + top * rows.step,
                      .column = columns.first + left * columns.step};
    copy_to_window(input.at(corner).every(rows.step, columns.step),
                   window.at({.row = top, .column = left}),
                   {shape.image, shape.channel, bottom - top, right - left});
  }
  if (has_zeros) return;
  const auto clear = [&](Index row, Index row_end, Index column, Index column_end) {
    if (row_end == row || column_end == column) return;
    pad_window(window.at({.row = row, .column = column}),
               {shape.image, shape.channel, row_end - row, column_end - column});
  };
  clear(0, top, 0, shape.column);
  clear(top, bottom, 0, left);
  clear(top, bottom, right, shape.column);
  clear(bottom, shape.row, 0, shape.column);
}

}  // namespace convolt
