// The instructions of a program, as plain data. A Program checks and runs them.
#pragma once

#include <optional>
#include <variant>

#include "program/convolution.h"
#include "program/operand.h"
#include "program/weight_gradient.h"

namespace convolt {

// Weights that are packed on every run.
struct WeightOperands {
  Operand weight;
  std::optional<Operand> bias;
};

// Weights that come packed with each run, at this index.
using PackedWeightsIndex = Index;

// output = activation(convolution(input) + bias + residual). The operands have the strides of the
// convolution's problem, and their own are not read.
struct ConvolutionInstruction {
  std::shared_ptr<const Convolution> convolution;
  std::variant<std::shared_ptr<const PackedWeights>, WeightOperands, PackedWeightsIndex> weights;
  Operand input, output;
  std::optional<Operand> residual;
};

// The gradient of the weights from that of the output. The strides are those of the problem.
struct WeightGradientInstruction {
  std::shared_ptr<const WeightGradient> weight_gradient;
  Operand input, gradient, output;
};

// target = function(first, second). Values are numbered: first the inputs, then the temporaries.
struct MapOperation {
  Function function;
  Index first, second, target;
};

// Element-wise operations on operands of one shape, which has at least two axes. The result is the
// last operation's, or else the first input.
struct MapInstruction {
  Sizes shape;
  std::vector<Operand> inputs;
  Operand output;
  std::vector<MapOperation> code;
  // Add or maximum folds the result along whichever of the last two axes has no output stride.
  Function reduction = Function::none;
  // In place of code, 256 bytes in which those of one input are looked up. Columns must be
  // adjacent.
  std::vector<std::uint8_t> table{};
};

// Along one axis, output i has the taps from starts[i] up to starts[i + 1].
struct TapTable {
  Sizes starts;
  Sizes positions;  // of each tap's input
  std::vector<double> weights;
};

// Pooling or resizing: an output is the weighted sum, or the maximum, over all pairs of a row tap
// and a column tap. The operands are (images, rows, columns, channels), with adjacent channels.
// Bytes have only the maximum.
struct ResampleInstruction {
  Index images, channels;
  TapTable rows, columns;
  Operand input, output;
  bool takes_max;
};

// Adds each window's gradient to the first of its largest inputs. The input and the output are
// (images, height, width, channels), with equal strides and adjacent channels.
struct MaxPoolGradientInstruction {
  Index images, channels, height, width;
  TapTable rows, columns;
  Operand input, gradient, output;
};

using Instruction = std::variant<ConvolutionInstruction, WeightGradientInstruction, MapInstruction,
                                 ResampleInstruction, MaxPoolGradientInstruction>;

}  // namespace convolt
