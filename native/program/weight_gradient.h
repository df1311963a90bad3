// The gradient of a convolution's weights, for one shape and with its algorithm chosen. It never
// changes, so any number of threads may run it.
#pragma once

#include "algorithms/gradient.h"
#include "cost/rank.h"
#include "program/execution.h"

namespace convolt {

class WeightGradient {
 public:
  // Throws if the problem is unsound, or if the algorithm cannot serve it.
  WeightGradient(const Problem&, const InstructionSet&, const std::string& algorithm);

  const Problem& problem() const { return problem_; }
  const GradientAlgorithm& algorithm() const { return *algorithm_; }
  // The chosen one first.
  const std::vector<GradientCandidate>& candidates() const { return candidates_; }

 private:
  friend class WeightGradientExecution;

  const Problem problem_;
  const SimplifiedProblem simplified_;  // what the algorithm computes
  const InstructionSet& instruction_set_;
  std::vector<GradientCandidate> candidates_;
  GradientPointer algorithm_;
};

class WeightGradientExecution final : public Execution {
 public:
  // `gradient` has the strides of the problem's output, and `weights` those of its weights.
  WeightGradientExecution(const WeightGradient&, const void* input, const void* gradient,
                          void* weights);

  void run_task(Index task, Workspace& workspace) override {
    weight_gradient_.algorithm_->run_task(operands_, task, workspace);
  }
  // Adds the tasks' partial sums. If a transform smeared a NaN, it starts again by direct
  // summation.
  void finish(Team&) override;

 private:
  const WeightGradient& weight_gradient_;
  GradientOperands operands_;
};

}  // namespace convolt
