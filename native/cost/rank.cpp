#include "cost/model.h"

namespace convolt {
namespace {

constexpr const char* kNotDepthwise = "it needs one channel and one filter per group";

// A smaller problem takes microseconds anyway, and direct sums are exact on whole numbers.
constexpr double kFewMultiplies = 1 << 20;

bool may_transform(const Problem& problem, const std::string& name) {
  return name == "auto" && problem.multiplies() > kFewMultiplies;
}

// Strided Winograd saves a fifth of a layer's time, but its weights take up to 16 times the memory.
// In a network, the few wide layers of that kind would set the peak.
bool wastes_memory(const Model& model, Index points) {
  constexpr double kMaxBytes = 6 << 20;
  const Problem& problem = model.problem;
  const double phases = double(problem.rows.stride) * problem.columns.stride;
  const double weights = phases * points * points * problem.channels * problem.filters;
  return problem.other_weight_bytes > 0 && phases > 1 && weights * model.element_bytes > kMaxBytes;
}

[[noreturn]] void refuse(const Problem& problem, const std::string& name, const char* obstacle) {
  throw std::invalid_argument("algorithm '" + name + "' cannot serve a " +
                              std::to_string(problem.rows.taps) + "x" +
                              std::to_string(problem.columns.taps) + " kernel at stride (" +
                              std::to_string(problem.rows.stride) + ", " +
                              std::to_string(problem.columns.stride) + "): " + obstacle);
}

// Estimates are off by a tenth or so, and "high" must never be the slower. Those of
// the transforms, which larger kernels have as rivals, are off by more.
constexpr double kScaledHandicap = 1.15, kGatheringHandicap = 1.22;

// All of these give the same bits.
std::vector<Candidate> rank_quantized(const Model& model, const std::string& name) {
  const char* obstacle = "a quantized layer has only direct and Winograd forms";
  std::vector<Candidate> found;
  for (const Index per_word : {1, 2, 4}) {
    if (name != "auto" && name != "direct" && name != kQuantizedKernels[per_word / 2]) continue;
    obstacle = quantized_obstacle(model, per_word);
    if (!obstacle) found.push_back(best_quantized(model, per_word));
  }
  for (const Index points : {4, 6}) {
    const char* kernel = kQuantizedWinogradKernels[winograd_index(points)];
    if (name != "auto" && name != "winograd" && name != kernel) continue;
    obstacle = quantized_winograd_obstacle(model.problem, points);
    if (!obstacle) found.push_back(best_quantized_winograd(model, points));
  }
  if (found.empty()) refuse(model.problem, name, obstacle);
  std::ranges::stable_sort(found, {}, [&](const Candidate& one) { return model.total(one); });
  return found;
}

}  // namespace

std::vector<Candidate> rank_candidates(const Problem& problem, const Kernels& kernels,
                                       const Request& request) {
  const Model model{problem, kernels, request.packs_each_call};
  const std::string asked = request.algorithm.substr(0, request.algorithm.find('+'));
  const std::string name = asked.substr(asked.find(':') + 1);
  if (problem.quantization) return rank_quantized(model, name);
  const bool any = may_transform(problem, name);
  const char* obstacle = "there is no such algorithm";
  std::vector<Candidate> found;

  if (name == "auto" || name == "direct") found.push_back(best_direct(model, {}));
  for (const Lanes lanes : {Lanes::filters, Lanes::channels, Lanes::pixels}) {
    if (name != kDirectKernels[int(lanes)]) continue;
    obstacle = kNotDepthwise;
    if (lanes != Lanes::channels || problem.depthwise()) found.push_back(best_direct(model, lanes));
  }

  for (const Index points : {8, 4, 6}) {
    if (!any && name != "winograd" && name != kWinogradKernels[winograd_index(points)]) continue;
    if (any && wastes_memory(model, points)) continue;
    obstacle = winograd_obstacle(problem, points);
    if (!obstacle) found.push_back(best_winograd(model, points));
  }

  // Its transforms alone cost more than a 5x5 kernel.
  if ((any && problem.taps() > 25) || name == "fft") {
    obstacle = "it needs a kernel that spans at most 4096 elements, and spectra of at most 256 MiB";
    if (const auto best = best_fourier(model)) found.push_back(*best);
  }

  const bool may_scale =
      request.algorithm.ends_with("+high") && problem.multiplies() > kFewMultiplies;
  if (may_scale || name == kScaledKernel) {
    obstacle = scaled_obstacle(problem);
    if (!obstacle) {
      found.push_back(best_scaled(model));
      found.back().cycles *= problem.taps() > 1 ? kGatheringHandicap : kScaledHandicap;
    }
  }

  if (found.empty()) refuse(problem, name, obstacle);
  std::ranges::stable_sort(found, {}, [&](const Candidate& one) { return model.total(one); });
  return found;
}

std::vector<GradientCandidate> rank_gradients(const Problem& problem, const Kernels& kernels,
                                              const std::string& name) {
  const Model model{problem, kernels, false};
  const char* obstacle = "the weight gradient has only direct and Winograd forms";
  std::vector<GradientCandidate> found;
  for (const Lanes lanes : {Lanes::filters, Lanes::channels}) {
    if (name != "auto" && name != "direct" && name != kDirectKernels[int(lanes)]) continue;
    obstacle = kNotDepthwise;
    if (lanes == Lanes::channels && !problem.depthwise()) continue;
    found.push_back(best_direct_gradient(model, lanes));
  }
  const bool any = may_transform(problem, name) || name == "winograd";
  for (const Index points : {8, 4, 6}) {
    if (!any && name != kWinogradKernels[winograd_index(points)]) continue;
    obstacle = winograd_shape_obstacle(problem, points);
    if (!obstacle) found.push_back(best_winograd_gradient(model, points));
  }
  if (found.empty()) refuse(problem, name, obstacle);
  std::ranges::stable_sort(found, {}, &GradientCandidate::cycles);
  return found;
}

}  // namespace convolt
