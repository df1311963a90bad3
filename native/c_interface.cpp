// The functions of include/conv.h, all thin wrappers over convolve().
#include <cstdio>
#include <cstring>
#include <map>

#include "include/conv.h"
#include "machine.h"
#include "plan.h"

namespace convolt {
namespace {

// A fixed buffer, since running out of memory must be reported too.
thread_local char last_error[256];

// Size, taps, stride, padding and dilation.
using Axis = std::array<int, 5>;

// Everything that decides a plan.
struct Call {
  std::string_view algorithm;
  Type type;
  int images, channels, filters;
  Axis rows, columns;

  auto operator<=>(const Call&) const = default;
};

Dimension dimension(const Axis& axis) {
  const auto [size, taps, stride, padding, dilation] = axis;
  if (padding < 0) {
    throw std::invalid_argument("padding is " + std::to_string(padding) + ", expected at least 0");
  }
  return {size, taps, stride, dilation, padding, padding};
}

struct Planned {
  Problem problem;
  Plan plan;
};

Planned make_plan(const Call& call) {
  Problem problem;
  problem.images = call.images;
  problem.channels = call.channels;
  problem.filters = call.filters;
  problem.rows = dimension(call.rows);
  problem.columns = dimension(call.columns);
  problem.type = call.type;
  problem.make_contiguous(false);
  const InstructionSet& set = default_instruction_set();
  try {
    return {problem, Plan(problem, set, {std::string(call.algorithm), true})};
  } catch (const std::invalid_argument&) {
    // The geometry is sound, so the algorithm cannot serve it. KML's callers expect a result.
    return {problem, Plan(problem, set, {"auto", true})};
  }
}

// Planning takes microseconds, which a small layer would notice.
const Planned& planned(const Call& call) {
  constexpr std::size_t kMostPlans = 128;  // more than a network has shapes
  thread_local std::map<Call, Planned> plans;
  if (const auto found = plans.find(call); found != plans.end()) return found->second;
  if (plans.size() >= kMostPlans) plans.clear();
  return plans.emplace(call, make_plan(call)).first->second;
}

void compute(const Call& call, const void* input, const Parameters& parameters, void* output) {
  if (!input) throw std::invalid_argument("input is NULL");
  if (!parameters.weight) throw std::invalid_argument("kernel is NULL");
  if (!output) throw std::invalid_argument("output is NULL");
  const auto& [problem, plan] = planned(call);
  const Memory packed = plan.pack(parameters);

  const Index element = size_of(call.type), bytes = elements(problem.output_shape()) * element;
  const auto overwrites = [&](const void* array, Index count) {
    const auto start = std::uintptr_t(array), target = std::uintptr_t(output);
    return array && start < target + bytes && target < start + count * element;
  };
  if (overwrites(input, elements(problem.input_shape())) ||
      overwrites(parameters.weight, problem.filters * problem.depth()) ||
      overwrites(parameters.bias, problem.filters)) {
    const Memory result(bytes);
    plan.run(parameters, packed, input, result.data());
    std::memcpy(output, result.data(), bytes);
  } else {
    plan.run(parameters, packed, input, output);
  }
}

void convolve(const Call& call, const void* input, const Parameters& parameters,
              void* output) noexcept {
  last_error[0] = 0;
  try {
    compute(call, input, parameters, output);
  } catch (const std::bad_alloc&) {
    std::snprintf(last_error, sizeof last_error, "out of memory");
  } catch (const std::exception& error) {
    std::snprintf(last_error, sizeof last_error, "%s", error.what());
  }
}

}  // namespace
}  // namespace convolt

const char* convolt_last_error() { return convolt::last_error[0] ? convolt::last_error : nullptr; }

// The signatures differ only in the options between the kernel's size and the bias.
#define LIST(...) __VA_ARGS__
#define DEFINE(name, T, algorithm, sizes, options, rows, columns)                               \
  void name(const T* input, int batch, int channels, LIST sizes, const T* kernel, LIST options, \
            const T* bias, T* output, int filters) {                                            \
    convolt::convolve({algorithm,                                                               \
                       convolt::Type(sizeof(T)),                                                \
                       batch,                                                                   \
                       channels,                                                                \
                       filters,                                                                 \
                       {LIST rows},                                                             \
                       {LIST columns}},                                                         \
                      input, {kernel, bias}, output);                                           \
  }
#define BOTH_TYPES(name, ...) \
  DEFINE(name##_fp32, float, __VA_ARGS__) DEFINE(name##_fp16, __fp16, __VA_ARGS__)
#define CONV_1D(name, algorithm, options, stride, dilation)                            \
  BOTH_TYPES(name, algorithm, (int length), (int taps, LIST options), (1, 1, 1, 0, 1), \
             (length, taps, stride, pad, dilation))
#define CONV_2D(name, algorithm, options, stride_y, stride_x, dilation_y, dilation_x)          \
  BOTH_TYPES(name, algorithm, (int height, int width), (int taps_y, int taps_x, LIST options), \
             (height, taps_y, stride_y, pad_y, dilation_y),                                    \
             (width, taps_x, stride_x, pad_x, dilation_x))
#define GENERAL(variant, algorithm)                                                           \
  CONV_1D(conv1d##variant, algorithm, (int stride, int pad, int dilation), stride, dilation)  \
  CONV_2D(conv2d##variant, algorithm,                                                         \
          (int stride_y, int stride_x, int pad_y, int pad_x, int dilation_y, int dilation_x), \
          stride_y, stride_x, dilation_y, dilation_x)

GENERAL(, "auto")
GENERAL(_direct, "direct")
GENERAL(_gemm, "direct")
CONV_1D(conv1d_fft, "fft", (int stride, int pad), stride, 1)
CONV_2D(conv2d_fft, "fft", (int stride_y, int stride_x, int pad_y, int pad_x), stride_y, stride_x,
        1, 1)
CONV_1D(conv1d_winograd, "winograd", (int pad), 1, 1)
CONV_2D(conv2d_winograd, "winograd", (int pad_y, int pad_x), 1, 1, 1, 1)
