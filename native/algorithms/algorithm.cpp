#include "algorithms/algorithm.h"

#include <cstring>

#include "machine.h"

namespace convolt {

void Algorithm::pack_bias(const Parameters& parameters, Index first, Index count, const View& to,
                          Index room) const {
  std::memset(to.data, 0, room * element_);
  if (!parameters.bias) return;
  const Axes run{.column = 1};
  kernels_.copy(parameter(parameters.bias, first, run), {to.data, type_, run}, {1, 1, 1, count});
}

void Algorithm::finish(const View& block, const Output& output, const Axes& shape) const {
  if (!output.residual && problem_.activation.function != clamp(nullptr)) {
    kernels_.activate(block, shape, problem_.activation, nullptr);
  }
  if (block.data != output.view.data) kernels_.copy(block, output.view, shape);
  if (output.residual) kernels_.activate(output.view, shape, problem_.activation, output.residual);
}

bool Algorithm::weights_stay_near(Index share) const {
  return packed_bytes() + problem_.rival_bytes < caches().second / share;
}

void Algorithm::load_window(const View& input, Sampling rows, Sampling columns, const View& window,
                            const Axes& shape, bool has_zeros) const {
  // How many of the window's cells come before an input position.
  const auto before = [](Index position, Sampling sampling, Index count) {
    const Index distance = std::max<Index>(0, position - sampling.first);
    return std::min(count, sampling.step == 1 ? distance : divide_up(distance, sampling.step));
  };
  const Index top = before(0, rows, shape.row);
  const Index bottom = before(problem_.rows.size, rows, shape.row);
  const Index left = before(0, columns, shape.column);
  const Index right = before(problem_.columns.size, columns, shape.column);

  if (bottom > top && right > left) {
    const Axes corner{.row = rows.first + top * rows.step,
                      .column = columns.first + left * columns.step};
    kernels_.copy(input.at(corner).every(rows.step, columns.step),
                  window.at({.row = top, .column = left}),
                  {shape.image, shape.channel, bottom - top, right - left});
  }
  if (has_zeros) return;
  const auto clear = [&](Index row, Index row_end, Index column, Index column_end) {
    if (row_end == row || column_end == column) return;
    kernels_.clear(window.at({.row = row, .column = column}),
                   {shape.image, shape.channel, row_end - row, column_end - column});
  };
  clear(0, top, 0, shape.column);
  clear(top, bottom, 0, left);
  clear(top, bottom, right, shape.column);
  clear(bottom, shape.row, 0, shape.column);
}

}  // namespace convolt
