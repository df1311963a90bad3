// Picks the algorithm, tile and blocking of a convolution by estimating cycles. It looks only at
// the geometry, the instruction set and the cache sizes: never at a clock or the number of threads,
// so the same call always gives the same bits.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "algorithms/tiling.h"

namespace convolt {

// The forms of an algorithm. Tests and benchmarks can ask for one by name.
constexpr const char* kDirectKernels[] = {"dense", "depthwise", "row"};  // in the order of Lanes
constexpr const char* kWinogradKernels[] = {"winograd4", "winograd6", "winograd8"};
// For quantized layers, by the integers in a word. With one, a depthwise layer is "depthwise".
constexpr const char* kQuantizedKernels[] = {"dense", "int16", "int8"};
constexpr const char* kQuantizedWinogradKernels[] = {"winograd4-int16", "winograd6-int16"};
constexpr const char* kScaledKernel = "scaled-int16";

struct Candidate {
  const char* algorithm;  // direct, winograd or fft
  const char* kernel;
  std::variant<DirectTiling, WinogradTiling, FourierTiling, QuantizedTiling,
               QuantizedWinogradTiling, ScaledTiling>
      tiling;
  // On one core.
  double cycles, packing_cycles;
};

struct Request {
  // "auto", an algorithm, or one kernel of it. For tests, "auto:" and a kernel is that kernel as
  // "auto" would run it. "+high" at the end allows 16-bit integers for floats.
  std::string algorithm = "auto";
  // Whether the weights are packed for this call alone.
  bool packs_each_call = false;

  // Whoever names a transform gets it as it is, with its noise.
  bool is_guarded() const { return algorithm.starts_with("auto"); }
  // A transform may serve the whole kernel, and not what is left of it without its dead taps.
  bool names_transform() const {
    return algorithm.find("winograd") != algorithm.npos || algorithm.ends_with("fft");
  }
};

// Every way that meets the request, the cheapest first. Throws, saying why, if there is none.
std::vector<Candidate> rank_candidates(const Problem&, const Kernels&, const Request&);

struct GradientCandidate {
  const char* kernel;
  GradientTiling tiling;
  double cycles;
};

// Every way to compute the gradient of the weights, the cheapest first. Throws if there is none.
std::vector<GradientCandidate> rank_gradients(const Problem&, const Kernels&,
                                              const std::string& algorithm);

}  // namespace convolt
