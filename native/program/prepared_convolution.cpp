// The two instructions whose tasks come from an algorithm: a convolution, and its weights'
// gradient.
#include "program/prepared.h"

namespace convolt {
namespace {

class PreparedConvolution final : public PreparedInstruction {
 public:
  PreparedConvolution(ConvolutionInstruction given, Requirements& requirements)
      : instruction_(std::move(given)) {
    const ArrayLayout output = output_layout(problem());
    requirements.add(instruction_.input, input_layout(problem()), Access::read);
    requirements.add(instruction_.output, output, Access::write);
    if (instruction_.residual) {
      require(convolution().takes_residual(), "this convolution cannot add a residual");
      requirements.add(*instruction_.residual, output, Access::read);
    }
    if (const auto* operands = std::get_if<WeightOperands>(&instruction_.weights)) {
      requirements.add(operands->weight, weight_layout(problem()), Access::read);
      if (operands->bias) requirements.add(*operands->bias, bias_layout(problem()), Access::read);
    } else if (const auto* index = std::get_if<PackedWeightsIndex>(&instruction_.weights)) {
      requirements.add_packed(*index, convolution().packing_key());
    } else {
      check_packing(packed_weights({}), convolution().packing_key());
    }
  }

  TaskSet tasks(int threads) const override { return convolution().tasks(threads); }

  std::unique_ptr<Execution> start(const RunArguments& arguments, Team& team) const override {
    const std::span buffers = arguments.buffers;
    ConvolutionArrays arrays{
        {}, nullptr, instruction_.input.address(buffers), instruction_.output.address(buffers)};
    if (instruction_.residual) arrays.residual = instruction_.residual->address(buffers);
    if (const auto* operands = std::get_if<WeightOperands>(&instruction_.weights)) {
      arrays.parameters.weight = operands->weight.address(buffers);
      if (operands->bias) arrays.parameters.bias = operands->bias->address(buffers);
    } else {
      const PackedWeights& packed = packed_weights(arguments);
      arrays.parameters = packed.parameters();
      arrays.packed = &packed.memory;
    }
    return std::make_unique<ConvolutionExecution>(convolution(), arrays, team, arguments.threads);
  }

  Sizes output_shape() const override { return output_layout(problem()).shape; }
  Index input_count() const override { return instruction_.residual ? 2 : 1; }
  Region output_region(Index task, int threads) const override {
    return convolution().output_region(task, threads);
  }

  Region input_region(const Region& output, Index input) const override {
    const bool is_residual = input == 1;
    return is_residual ? output : problem().input_region(output);
  }

  bool is_fusible() const override { return convolution().is_direct(); }

 private:
  const Convolution& convolution() const { return *instruction_.convolution; }
  const Problem& problem() const { return convolution().problem(); }

  const PackedWeights& packed_weights(const RunArguments& arguments) const {
    if (const auto* index = std::get_if<PackedWeightsIndex>(&instruction_.weights)) {
      return *arguments.packed[*index];
    }
    return *std::get<std::shared_ptr<const PackedWeights>>(instruction_.weights);
  }

  const ConvolutionInstruction instruction_;
};

// Its output has the axes (filter, channel in its group, row, column).
class PreparedWeightGradient final : public PreparedInstruction {
 public:
  PreparedWeightGradient(WeightGradientInstruction given, Requirements& requirements)
      : instruction_(std::move(given)) {
    requirements.add(instruction_.input, input_layout(problem()), Access::read);
    requirements.add(instruction_.gradient, output_layout(problem()), Access::read);
    requirements.add(instruction_.output, weight_layout(problem()), Access::write);
  }

  TaskSet tasks(int) const override { return algorithm().tasks(); }

  std::unique_ptr<Execution> start(const RunArguments& arguments, Team&) const override {
    const std::span buffers = arguments.buffers;
    return std::make_unique<WeightGradientExecution>(
        *instruction_.weight_gradient, instruction_.input.address(buffers),
        instruction_.gradient.address(buffers), instruction_.output.address(buffers));
  }

  Sizes output_shape() const override {
    return {problem().filters, problem().group_channels(), problem().rows.taps,
            problem().columns.taps};
  }
  Index input_count() const override { return 2; }

  // A task has whole filters, as far as regions go.
  Region output_region(Index task, int) const override {
    const Sizes shape = output_shape();
    return {algorithm().filters_of(task), {0, shape[1]}, {0, shape[2]}, {0, shape[3]}};
  }

  // A weight is a sum over all outputs of its filter.
  Region input_region(const Region& output, Index input) const override {
    Region gradient = region_of({}, problem().output_shape());
    gradient[1] = output[0];
    const bool is_gradient = input == 1;
    return is_gradient ? gradient : problem().input_region(gradient);
  }

  bool is_fusible() const override { return false; }

 private:
  const GradientAlgorithm& algorithm() const { return instruction_.weight_gradient->algorithm(); }
  const Problem& problem() const { return instruction_.weight_gradient->problem(); }

  const WeightGradientInstruction instruction_;
};

}  // namespace

PreparedPointer prepare(ConvolutionInstruction instruction, const InstructionSet&,
                        Requirements& requirements) {
  return std::make_unique<PreparedConvolution>(std::move(instruction), requirements);
}

PreparedPointer prepare(WeightGradientInstruction instruction, const InstructionSet&,
                        Requirements& requirements) {
  return std::make_unique<PreparedWeightGradient>(std::move(instruction), requirements);
}

}  // namespace convolt
