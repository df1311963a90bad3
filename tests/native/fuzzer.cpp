// Feeds the C interface any geometry. It must give the right result, or an error and no write.
#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "include/conv.h"

namespace {

// A call is made only if its arrays and the check's loops stay this small.
constexpr double kMostCells = 30'000, kMostProducts = 300'000;
constexpr float kUntouched = -12345;

struct Axis {
  int size, taps, stride, pad, dilation;

  double outputs() const {
    const double room = size + 2.0 * pad - dilation * (taps - 1.0) - 1;
    const bool sound = size > 0 && taps > 0 && stride > 0 && pad >= 0 && dilation > 0 && room >= 0;
    return sound ? std::floor(room / stride) + 1 : 0;
  }
  long long under(long long output, long long tap) const {
    return output * stride - pad + tap * dilation;
  }
};

// Mostly small and sound, and now and then anything.
int number(FuzzedDataProvider& data, int least, int most) {
  if (data.ConsumeIntegral<unsigned char>() < 248) return data.ConsumeIntegralInRange(least, most);
  return data.ConsumeIntegral<int>();
}

Axis axis(FuzzedDataProvider& data) {
  return {number(data, 1, 70), number(data, 1, 15), number(data, 1, 5), number(data, 0, 9),
          number(data, 1, 4)};
}

std::vector<float> cells(double count, int step) {
  std::vector<float> values(count);
  for (std::size_t at = 0; at < values.size(); ++at) values[at] = int(at * step % 7) - 3;
  return values;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  FuzzedDataProvider data(bytes, size);
  const int form = data.ConsumeIntegralInRange(0, 6);
  const int images = number(data, 1, 3), channels = number(data, 1, 40),
            filters = number(data, 1, 70);
  Axis y = axis(data), x = axis(data);
  if (form >= 3 && form != 5) y.dilation = x.dilation = 1;
  if (form == 4) y.stride = x.stride = 1;
  if (form >= 5) y = {1, 1, 1, 0, 1};
  const bool sound = images > 0 && channels > 0 && filters > 0 && y.outputs() && x.outputs();
  const double terms = double(channels) * y.taps * x.taps;
  std::array<double, 4> counts = {double(images) * channels * y.size * x.size, filters * terms,
                                  double(filters), y.outputs() * x.outputs() * images * filters};
  // A call that must be refused gets arrays in which the sanitizer sees any access.
  if (!sound) counts = {1, 1, 1, 1};
  for (const double count : counts) {
    if (count > kMostCells || (sound && counts[3] * terms > kMostProducts)) return -1;
  }
  const auto input = cells(counts[0], 3), kernel = cells(counts[1], 5),
             shifts = cells(counts[2], 1);
  const float* bias = data.ConsumeBool() ? shifts.data() : nullptr;
  std::vector<float> output(counts[3], kUntouched);

  const auto planar = [&](auto function, auto... options) {
    function(input.data(), images, channels, y.size, x.size, kernel.data(), y.taps, x.taps,
             options..., bias, output.data(), filters);
  };
  const auto linear = [&](auto function, auto... options) {
    function(input.data(), images, channels, x.size, kernel.data(), x.taps, x.stride, x.pad,
             options..., bias, output.data(), filters);
  };
  if (form < 3) {
    planar(std::array{conv2d_fp32, conv2d_direct_fp32, conv2d_gemm_fp32}[form], y.stride, x.stride,
           y.pad, x.pad, y.dilation, x.dilation);
  }
  if (form == 3) planar(conv2d_fft_fp32, y.stride, x.stride, y.pad, x.pad);
  if (form == 4) planar(conv2d_winograd_fp32, y.pad, x.pad);
  if (form == 5) linear(conv1d_fp32, x.dilation);
  if (form == 6) linear(conv1d_fft_fp32);

  if (convolt_last_error()) {
    // Only a padded size past what can be addressed excuses a sound call.
    const bool huge = (y.size + 2.0 * y.pad) * (x.size + 2.0 * x.pad) > 1e12;
    if ((sound && !huge) || output[0] != kUntouched) std::abort();
    return 0;
  }
  if (!sound) std::abort();
  const long long rows = y.outputs(), columns = x.outputs();
  for (long long at = 0; at < counts[3]; ++at) {
    const long long plane = at / columns / rows, filter = plane % filters;
    double sum = bias ? bias[filter] : 0;
    for (long long term = 0; term < terms; ++term) {
      const long long row = y.under(at / columns % rows, term / x.taps % y.taps);
      const long long column = x.under(at % columns, term % x.taps);
      if (row < 0 || row >= y.size || column < 0 || column >= x.size) continue;
      const long long channel = plane / filters * channels + term / x.taps / y.taps;
      sum += input[(channel * y.size + row) * x.size + column] * kernel[filter * terms + term];
    }
    if (!(std::abs(output[at] - sum) < 0.05)) std::abort();
  }
  return 0;
}
