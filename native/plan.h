// A convolution of one shape, ready to run from any number of threads.
#pragma once

#include "algorithms/algorithm.h"
#include "cost/rank.h"
#include "gradient/gradient.h"

namespace convolt {

class Plan {
 public:
  Plan(const Problem&, const InstructionSet&, const Request&);

  Memory pack(const Parameters& parameters) const { return algorithm_->pack(parameters); }

  // `packed` comes from pack(parameters), of this plan or of one with the same packing.
  // A residual has the output's strides, and is added before the activation.
  void run(const Parameters&, const Memory& packed, const void* input, void* output,
           const void* residual = nullptr) const;
  // FFT writes a plane at a time, and float16 would be rounded twice.
  bool takes_residual() const;
  // Whether `run` ever reads its parameters.
  bool may_repair() const {
    return !std::holds_alternative<DirectSchedule>(candidates_.front().schedule);
  }

  const InstructionSet& instruction_set() const { return instruction_set_; }
  const Algorithm& algorithm() const { return *algorithm_; }
  // The chosen one first.
  const std::vector<Candidate>& candidates() const { return candidates_; }

 private:
  void repair(const Parameters&, const Suspects&, const View& input, const Output&) const;

  Problem problem_;
  const InstructionSet& instruction_set_;
  std::vector<Candidate> candidates_;
  AlgorithmPointer algorithm_;
  bool repairs_parts_of_rows_ = false;
};

// The gradient of a convolution's weights. It has their strides, and `gradient` has the output's.
class GradientPlan {
 public:
  GradientPlan(const Problem&, const InstructionSet&, const std::string& algorithm);

  void run(const void* input, const void* gradient, void* weights) const;

  Index workspace_bytes() const { return algorithm_->workspace_bytes(); }
  // The chosen one first.
  const std::vector<GradientCandidate>& candidates() const { return candidates_; }

 private:
  Problem problem_;
  const InstructionSet& instruction_set_;
  std::vector<GradientCandidate> candidates_;
  GradientPointer algorithm_;
};

}  // namespace convolt
