#include "program/weight_gradient.h"

#include "kernels/instruction_sets.h"

namespace convolt {

WeightGradient::WeightGradient(const Problem& problem, const InstructionSet& set,
                               const std::string& algorithm)
    : problem_(problem), simplified_(problem), instruction_set_(set) {
  const FloatMode mode;  // the caller's rounding must not sway the choice
  const Kernels& kernels = kernels_for(set, problem.dtypes.accumulator);
  candidates_ = rank_gradients(simplified_, kernels, algorithm);
  const GradientCandidate& chosen = candidates_.front();
  const auto make = [&](const auto& form) {
    return make_gradient(simplified_, kernels, chosen.tiling, form, chosen.cycles);
  };
  algorithm_ = retry_without_free_list([&] { return std::visit(make, chosen.tiling.form); });
}

WeightGradientExecution::WeightGradientExecution(const WeightGradient& weight_gradient,
                                                 const void* input, const void* gradient,
                                                 void* weights)
    : weight_gradient_(weight_gradient),
      operands_{.sources = {weight_gradient.simplified_.input_view(input),
                            weight_gradient.simplified_.output_view(gradient)},
                .weights = weights,
                .partial_sums = Memory(weight_gradient.algorithm_->partial_sum_bytes())} {}

void WeightGradientExecution::finish(Team& team) {
  if (operands_.finite) return weight_gradient_.algorithm_->add_partial_sums(operands_, team);
  operands_.partial_sums = Memory();
  const WeightGradient direct(weight_gradient_.problem_, weight_gradient_.instruction_set_,
                              "direct");
  const GradientSources& sources = operands_.sources;
  WeightGradientExecution repair(direct, sources.input.data, sources.gradient.data,
                                 operands_.weights);
  complete(repair, direct.algorithm_->tasks(), team);
}

}  // namespace convolt
