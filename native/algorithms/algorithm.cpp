#include "algorithms/algorithm.h"

#include <cstring>

#include "platform/cpu.h"

namespace convolt {

void Algorithm::pack_bias(const Parameters& parameters, Index first, Index count, const View& to,
                          Index room) const {
  std::memset(to.data, 0, room * element_bytes_);
  const Axes run{.column = 1};
  if (parameters.bias) {
    const View bias{const_cast<void*>(parameters.bias), problem_.dtypes.weight, run};
    kernels_.copy(bias.shifted(first), {to.data, accumulator_, run}, {1, 1, 1, count});
  }
  const Dimension &rows = problem_.rows, &columns = problem_.columns;
  if (rows.stored_taps() * columns.stored_taps() == problem_.taps()) return;
  for (Index filter = 0; filter < count; ++filter) {
    if (!has_finite_dead_taps(parameters, first + filter)) {
      // With all bits set, it is a NaN in any dtype.
      std::memset(to.shifted(filter).data, 0xFF, element_bytes_);
    }
  }
}

bool Algorithm::has_finite_dead_taps(const Parameters& parameters, Index filter) const {
  const Dimension &rows = problem_.rows, &columns = problem_.columns;
  const Axes strides = problem_.tap_strides();
  double zero = 0;
  const View zeros{&zero, problem_.dtypes.weight, {}};
  const auto is_finite = [&](Index row, Index column, Index height, Index width) {
    const View weights{const_cast<void*>(parameters.weight),
                       problem_.dtypes.weight,
                       {0, strides.row, strides.column, strides.channel}};
    const View first = weights.shifted(problem_.weight_offset({filter, 0, row, column}));
    return kernels_.dot(first, zeros, {1, height, width, problem_.group_channels()}) == 0;
  };
  const Index left = -columns.dead_before, width = columns.stored_taps();
  return is_finite(-rows.dead_before, left, rows.dead_before, width) &&
         is_finite(rows.taps, left, rows.dead_after, width) &&
         is_finite(0, left, rows.taps, columns.dead_before) &&
         is_finite(0, columns.taps, rows.taps, columns.dead_after);
}

void Algorithm::store(const View& sums, const Output& output, const Axes& shape) const {
  // A residual has the output's strides, so it must wait for the copy.
  const Epilogue& epilogue = output.epilogue;
  const bool applies_before_copy = !epilogue.residual && !epilogue.is_empty();
  if (applies_before_copy) kernels_.apply_epilogue(sums, shape, epilogue);
  if (sums.data != output.view.data) kernels_.copy(sums, output.view, shape);
  if (epilogue.residual) kernels_.apply_epilogue(output.view, shape, epilogue);
}

bool Algorithm::weights_stay_in_l2(Index divisor) const {
  return packed_bytes() + problem_.other_weight_bytes < caches().l2 / divisor;
}

}  // namespace convolt
