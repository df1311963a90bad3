#include "algorithms/algorithm.h"

#include <cstring>
#include <limits>

#include "machine.h"

namespace convolt {

void Algorithm::pack_bias(const Parameters& parameters, Index first, Index count, const View& to,
                          Index room) const {
  std::memset(to.data, 0, room * element_);
  if (!parameters.bias) return;
  const Axes run{.column = 1};
  const View bias{const_cast<void*>(parameters.bias), problem_.type, run};
  kernels_.copy(bias.shifted(first), {to.data, type_, run}, {1, 1, 1, count});
}

Rectifier Algorithm::clamp(const void* late_residual) const {
  const auto [function, slope] = problem_.activation;
  if (late_residual) return {};
  if (function == Function::relu || function == Function::relu6) return {function};
  // Kernels take the larger of x and x times the slope. A slope of zero would make NaN of infinity.
  const bool leaks = slope >= std::numeric_limits<float>::min() && slope <= 1;
  return function == Function::leaky_relu && leaks ? Rectifier{function, slope} : Rectifier{};
}

void Algorithm::finish(const View& block, const Output& output, const Axes& shape) const {
  if (!output.residual && !clamp_is_all()) {
    kernels_.activate(block, shape, problem_.activation, nullptr);
  }
  if (block.data != output.view.data) kernels_.copy(block, output.view, shape);
  if (output.residual) kernels_.activate(output.view, shape, problem_.activation, output.residual);
}

bool Algorithm::weights_stay_near(Index share) const {
  return packed_bytes() + problem_.rival_bytes < caches().second / share;
}

}  // namespace convolt
