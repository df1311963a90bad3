// Multiply-adds and nothing else, to measure a core's peak. roofline.py compiles it.
#include "simd/vector.h"

// Returns the floating-point operations done.
extern "C" double multiply_adds(long rounds, float factor, float* result) {
  using namespace convolt;
  constexpr int kChains = 12;  // more than the latency times the ports
  Floats sums[kChains];
  unrolled<kChains>([&](auto i) { sums[i] = broadcast(factor + i); });
  const Floats step = broadcast(factor);
  for (long round = 0; round < rounds; ++round) {
    unrolled<kChains>([&](auto i) { sums[i] = multiply_add(sums[i], step, step); });
  }
  unrolled<kChains>([&](auto i) { *result += sums[i][0] + sums[i][kLanes<float> - 1]; });
  return 2.0 * rounds * kChains * kLanes<float>;
}
