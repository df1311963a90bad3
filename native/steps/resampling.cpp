// A task is one row of outputs.
#include "steps/step.h"

namespace convolt {
namespace {

struct ResamplingStep final : Step, Resampling {
  const Kernels& kernels;

  ResamplingStep(Resampling given, const Kernels& kernels)
      : Resampling(std::move(given)), kernels(kernels) {}

  void run(Buffers buffers) const override {
    const Index tasks = images * rows.outputs(), element = size_of(input.type);
    const double cycles =
        2.0 * images * rows.taps.size() * columns.taps.size() * divide_up(channels, kernels.lanes);
    parallel_for(tasks, threads_for(tasks, cycles), [&](Tasks& source) {
      for (Index task; source.next(task);) {
        const Index image = task / rows.outputs(), row = task % rows.outputs();
        kernels.resample({.input = input.in(buffers) + image * input.strides[0] * element,
                          .output = output.in(buffers) +
                                    (image * output.strides[0] + row * output.strides[1]) * element,
                          .row_taps = rows.taps.data() + rows.starts[row],
                          .column_taps = columns.taps.data(),
                          .column_starts = columns.starts.data(),
                          .rows = rows.starts[row + 1] - rows.starts[row],
                          .columns = columns.outputs(),
                          .channels = channels,
                          .output_step = output.strides[2],
                          .largest = largest});
      }
    });
  }
};

}  // namespace

StepPointer make_step(Resampling resampling, const Kernels& kernels) {
  return std::make_unique<ResamplingStep>(std::move(resampling), kernels);
}

}  // namespace convolt
