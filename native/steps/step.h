// A network runs as a list of steps, each one threaded pass over a few arrays.
#pragma once

#include <memory>
#include <vector>

#include "plan.h"

namespace convolt {

// Where the buffers of one run begin.
using Buffers = std::byte* const*;

// A strided array: a constant, or a part of one of a run's buffers.
struct Operand {
  Index buffer = -1;
  std::byte* constant = nullptr;
  Index offset = 0;  // in elements
  Type type = Type::float32;
  std::vector<Index> strides;  // none is negative

  // Null for an operand that is absent.
  std::byte* in(Buffers buffers) const {
    return (buffer < 0 ? constant : buffers[buffer]) + offset * size_of(type);
  }
};

// Steps hold nothing that changes, so many threads may run one.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(Buffers) const = 0;
};

using StepPointer = std::unique_ptr<const Step>;

// Values are numbered: first the inputs, then the temporaries.
struct Instruction {
  Function function;
  Index first, second, target;
};

// Element-wise instructions over operands of one shape, which has at least two axes. The result is
// the last instruction's, or else the first input.
struct Map {
  std::vector<Index> shape;
  std::vector<Operand> inputs;
  Operand output;
  std::vector<Instruction> instructions;
  // Add or maximum folds the result along whichever of the last two axes has no output stride.
  Function reduction = Function::none;
};

StepPointer make_step(Map, const Kernels&);

// Along one axis, output i reads taps[starts[i]] up to taps[starts[i + 1]].
struct TapTable {
  std::vector<Index> starts;
  std::vector<Tap> taps;

  Index outputs() const { return Index(starts.size()) - 1; }
};

// Both operands are (images, rows, columns, channels), with the channels adjacent.
struct Resampling {
  Index images, channels;
  TapTable rows, columns;
  Operand input, output;
  bool largest;
  // With these, the step goes backwards: it reads `output` as the gradient of the largest, and
  // writes that of the input, which has so many rows and columns, to `shares`.
  std::optional<Operand> shares;
  Index height = 0, width = 0;
};

StepPointer make_step(Resampling, const Kernels&);

// Without packed weights, it packs `weight` and `bias` on every run.
struct Convolution {
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<const Memory> packed;
  Operand input, weight, bias, residual, output;
};

StepPointer make_step(Convolution);

struct WeightGradientStep final : Step {
  std::shared_ptr<const GradientPlan> plan;
  Operand input, gradient, output;

  void run(Buffers buffers) const override {
    plan->run(input.in(buffers), gradient.in(buffers), output.in(buffers));
  }
};

}  // namespace convolt
