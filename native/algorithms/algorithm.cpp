#include "algorithms/algorithm.h"

#include <cstring>

#include "platform/cpu.h"

namespace convolt {

void Algorithm::pack_bias(const Parameters& parameters, Index first, Index count, const View& to,
                          Index room) const {
  std::memset(to.data, 0, room * element_bytes_);
  if (!parameters.bias) return;
  const Axes run{.column = 1};
  const View bias{const_cast<void*>(parameters.bias), problem_.dtypes.weight, run};
  kernels_.copy(bias.shifted(first), {to.data, accumulator_, run}, {1, 1, 1, count});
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
