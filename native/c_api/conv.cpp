// The functions of include/conv.h. Each names its algorithm and its geometry, and calls convolve().
#include "include/conv.h"

#include <cstdio>
#include <cstring>
#include <map>

#include "kernels/instruction_sets.h"
#include "program/convolution.h"

namespace convolt {
namespace {

// A fixed buffer, since running out of memory must be reported too.
thread_local char last_error[256];

struct Axis {
  int size = 1, taps = 1, stride = 1, padding = 0, dilation = 1;

  auto operator<=>(const Axis&) const = default;
};

// The rows of a one-dimensional convolution.
constexpr Axis kOneRow;

struct Geometry {
  int images, channels, filters;
  Axis rows, columns;

  auto operator<=>(const Geometry&) const = default;
};

// Everything that decides a Convolution.
struct Call {
  std::string_view algorithm;
  DType dtype;
  Geometry geometry;

  auto operator<=>(const Call&) const = default;
};

Dimension to_dimension(const Axis& axis) {
  if (axis.padding < 0) {
    throw std::invalid_argument("padding is " + std::to_string(axis.padding) +
                                ", expected at least 0");
  }
  return {axis.size, axis.taps, axis.stride, axis.dilation, axis.padding, axis.padding};
}

std::unique_ptr<const Convolution> make_convolution(const Call& call) {
  Problem problem;
  problem.images = call.geometry.images;
  problem.channels = call.geometry.channels;
  problem.filters = call.geometry.filters;
  problem.rows = to_dimension(call.geometry.rows);
  problem.columns = to_dimension(call.geometry.columns);
  problem.dtypes = DTypes::of(call.dtype, call.dtype, call.dtype);
  problem.make_contiguous(false);
  const InstructionSet& set = instruction_set();
  Request request{.algorithm = std::string(call.algorithm), .packs_each_call = true};
  try {
    return std::make_unique<Convolution>(problem, set, request);
  } catch (const std::invalid_argument&) {
    // The geometry is sound, so the algorithm cannot serve it. KML's callers expect a result.
    request.algorithm = "auto";
    return std::make_unique<Convolution>(problem, set, request);
  }
}

// Choosing a tiling takes microseconds, which a small layer would notice. Each thread keeps the
// convolutions that it has used most recently.
const Convolution& cached_convolution(const Call& call) {
  constexpr std::size_t kMaxEntries = 128;  // more than a network has shapes
  struct Entry {
    std::unique_ptr<const Convolution> convolution;
    Index last_use = 0;
  };
  thread_local std::map<Call, Entry> cache;
  thread_local Index uses = 0;

  auto found = cache.find(call);
  if (found == cache.end()) {
    if (cache.size() == kMaxEntries) {
      const auto last_use = [](const auto& item) { return item.second.last_use; };
      cache.erase(std::ranges::min_element(cache, {}, last_use));
    }
    found = cache.emplace(call, Entry{make_convolution(call)}).first;
  }
  found->second.last_use = ++uses;
  return *found->second.convolution;
}

void compute(const Call& call, const void* input, const Parameters& parameters, void* output) {
  require(input, "input is NULL");
  require(parameters.weight, "kernel is NULL");
  require(output, "output is NULL");
  const Convolution& convolution = cached_convolution(call);
  const Problem& problem = convolution.problem();

  const Index element_bytes = size_of(call.dtype);
  const Index output_bytes = elements(problem.output_shape()) * element_bytes;
  const auto overlaps_output = [&](const void* array, Index count) {
    const auto start = std::uintptr_t(array), target = std::uintptr_t(output);
    return array && start < target + output_bytes && target < start + count * element_bytes;
  };
  if (overlaps_output(input, elements(problem.input_shape())) ||
      overlaps_output(parameters.weight, problem.filters * problem.depth()) ||
      overlaps_output(parameters.bias, problem.filters)) {
    const Memory result(output_bytes);
    convolution.run({parameters, nullptr, input, result.data()});
    std::memcpy(output, result.data(), output_bytes);
  } else {
    convolution.run({parameters, nullptr, input, output});
  }
}

template <class T>
void convolve(std::string_view algorithm, const Geometry& geometry, const T* input, const T* kernel,
              const T* bias, T* output) noexcept {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, __fp16>);
  constexpr DType kDType = std::is_same_v<T, float> ? DType::float32 : DType::float16;
  last_error[0] = 0;
  try {
    compute({algorithm, kDType, geometry}, input, {kernel, bias}, output);
  } catch (const std::bad_alloc&) {
    std::snprintf(last_error, sizeof last_error, "out of memory");
  } catch (const std::exception& error) {
    std::snprintf(last_error, sizeof last_error, "%s", error.what());
  }
}

}  // namespace
}  // namespace convolt

using convolt::Axis;
using convolt::convolve;
using convolt::kOneRow;

const char* convolt_last_error() { return convolt::last_error[0] ? convolt::last_error : nullptr; }

void conv2d_fp32(const float* input, int batch, int channels, int height, int width,
                 const float* kernel, int taps_y, int taps_x, int stride_y, int stride_x, int pad_y,
                 int pad_x, int dilation_y, int dilation_x, const float* bias, float* output,
                 int filters) {
  const Axis rows{height, taps_y, stride_y, pad_y, dilation_y};
  const Axis columns{width, taps_x, stride_x, pad_x, dilation_x};
  convolve("auto", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_fp16(const __fp16* input, int batch, int channels, int height, int width,
                 const __fp16* kernel, int taps_y, int taps_x, int stride_y, int stride_x,
                 int pad_y, int pad_x, int dilation_y, int dilation_x, const __fp16* bias,
                 __fp16* output, int filters) {
  const Axis rows{height, taps_y, stride_y, pad_y, dilation_y};
  const Axis columns{width, taps_x, stride_x, pad_x, dilation_x};
  convolve("auto", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_direct_fp32(const float* input, int batch, int channels, int height, int width,
                        const float* kernel, int taps_y, int taps_x, int stride_y, int stride_x,
                        int pad_y, int pad_x, int dilation_y, int dilation_x, const float* bias,
                        float* output, int filters) {
  const Axis rows{height, taps_y, stride_y, pad_y, dilation_y};
  const Axis columns{width, taps_x, stride_x, pad_x, dilation_x};
  convolve("direct", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_direct_fp16(const __fp16* input, int batch, int channels, int height, int width,
                        const __fp16* kernel, int taps_y, int taps_x, int stride_y, int stride_x,
                        int pad_y, int pad_x, int dilation_y, int dilation_x, const __fp16* bias,
                        __fp16* output, int filters) {
  const Axis rows{height, taps_y, stride_y, pad_y, dilation_y};
  const Axis columns{width, taps_x, stride_x, pad_x, dilation_x};
  convolve("direct", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_gemm_fp32(const float* input, int batch, int channels, int height, int width,
                      const float* kernel, int taps_y, int taps_x, int stride_y, int stride_x,
                      int pad_y, int pad_x, int dilation_y, int dilation_x, const float* bias,
                      float* output, int filters) {
  const Axis rows{height, taps_y, stride_y, pad_y, dilation_y};
  const Axis columns{width, taps_x, stride_x, pad_x, dilation_x};
  convolve("direct", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_gemm_fp16(const __fp16* input, int batch, int channels, int height, int width,
                      const __fp16* kernel, int taps_y, int taps_x, int stride_y, int stride_x,
                      int pad_y, int pad_x, int dilation_y, int dilation_x, const __fp16* bias,
                      __fp16* output, int filters) {
  const Axis rows{height, taps_y, stride_y, pad_y, dilation_y};
  const Axis columns{width, taps_x, stride_x, pad_x, dilation_x};
  convolve("direct", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_fft_fp32(const float* input, int batch, int channels, int height, int width,
                     const float* kernel, int taps_y, int taps_x, int stride_y, int stride_x,
                     int pad_y, int pad_x, const float* bias, float* output, int filters) {
  const Axis rows{height, taps_y, stride_y, pad_y};
  const Axis columns{width, taps_x, stride_x, pad_x};
  convolve("fft", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_fft_fp16(const __fp16* input, int batch, int channels, int height, int width,
                     const __fp16* kernel, int taps_y, int taps_x, int stride_y, int stride_x,
                     int pad_y, int pad_x, const __fp16* bias, __fp16* output, int filters) {
  const Axis rows{height, taps_y, stride_y, pad_y};
  const Axis columns{width, taps_x, stride_x, pad_x};
  convolve("fft", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_winograd_fp32(const float* input, int batch, int channels, int height, int width,
                          const float* kernel, int taps_y, int taps_x, int pad_y, int pad_x,
                          const float* bias, float* output, int filters) {
  const Axis rows{.size = height, .taps = taps_y, .padding = pad_y};
  const Axis columns{.size = width, .taps = taps_x, .padding = pad_x};
  convolve("winograd", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv2d_winograd_fp16(const __fp16* input, int batch, int channels, int height, int width,
                          const __fp16* kernel, int taps_y, int taps_x, int pad_y, int pad_x,
                          const __fp16* bias, __fp16* output, int filters) {
  const Axis rows{.size = height, .taps = taps_y, .padding = pad_y};
  const Axis columns{.size = width, .taps = taps_x, .padding = pad_x};
  convolve("winograd", {batch, channels, filters, rows, columns}, input, kernel, bias, output);
}

void conv1d_fp32(const float* input, int batch, int channels, int length, const float* kernel,
                 int taps, int stride, int pad, int dilation, const float* bias, float* output,
                 int filters) {
  const Axis columns{length, taps, stride, pad, dilation};
  convolve("auto", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_fp16(const __fp16* input, int batch, int channels, int length, const __fp16* kernel,
                 int taps, int stride, int pad, int dilation, const __fp16* bias, __fp16* output,
                 int filters) {
  const Axis columns{length, taps, stride, pad, dilation};
  convolve("auto", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_direct_fp32(const float* input, int batch, int channels, int length,
                        const float* kernel, int taps, int stride, int pad, int dilation,
                        const float* bias, float* output, int filters) {
  const Axis columns{length, taps, stride, pad, dilation};
  convolve("direct", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_direct_fp16(const __fp16* input, int batch, int channels, int length,
                        const __fp16* kernel, int taps, int stride, int pad, int dilation,
                        const __fp16* bias, __fp16* output, int filters) {
  const Axis columns{length, taps, stride, pad, dilation};
  convolve("direct", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_gemm_fp32(const float* input, int batch, int channels, int length, const float* kernel,
                      int taps, int stride, int pad, int dilation, const float* bias, float* output,
                      int filters) {
  const Axis columns{length, taps, stride, pad, dilation};
  convolve("direct", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_gemm_fp16(const __fp16* input, int batch, int channels, int length,
                      const __fp16* kernel, int taps, int stride, int pad, int dilation,
                      const __fp16* bias, __fp16* output, int filters) {
  const Axis columns{length, taps, stride, pad, dilation};
  convolve("direct", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_fft_fp32(const float* input, int batch, int channels, int length, const float* kernel,
                     int taps, int stride, int pad, const float* bias, float* output, int filters) {
  const Axis columns{length, taps, stride, pad};
  convolve("fft", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_fft_fp16(const __fp16* input, int batch, int channels, int length, const __fp16* kernel,
                     int taps, int stride, int pad, const __fp16* bias, __fp16* output,
                     int filters) {
  const Axis columns{length, taps, stride, pad};
  convolve("fft", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_winograd_fp32(const float* input, int batch, int channels, int length,
                          const float* kernel, int taps, int pad, const float* bias, float* output,
                          int filters) {
  const Axis columns{.size = length, .taps = taps, .padding = pad};
  convolve("winograd", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}

void conv1d_winograd_fp16(const __fp16* input, int batch, int channels, int length,
                          const __fp16* kernel, int taps, int pad, const __fp16* bias,
                          __fp16* output, int filters) {
  const Axis columns{.size = length, .taps = taps, .padding = pad};
  convolve("winograd", {batch, channels, filters, kOneRow, columns}, input, kernel, bias, output);
}
