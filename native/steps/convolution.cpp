#include "steps/step.h"

namespace convolt {
namespace {

struct ConvolutionStep final : Step, Convolution {
  explicit ConvolutionStep(Convolution given) : Convolution(std::move(given)) {}

  void run(Buffers buffers) const override {
    const Parameters parameters{weight.in(buffers), bias.in(buffers)};
    const Memory fresh = packed ? Memory() : plan->pack(parameters);
    plan->run(parameters, packed ? *packed : fresh, input.in(buffers), output.in(buffers),
              residual.in(buffers));
  }
};

}  // namespace

StepPointer make_step(Convolution convolution) {
  return std::make_unique<ConvolutionStep>(std::move(convolution));
}

}  // namespace convolt
