#include "steps/step.h"

namespace convolt {
namespace {

struct ResamplingStep final : Step, Resampling {
  static constexpr double kPieceCycles = 1e7;  // a few milliseconds

  const Kernels& kernels;
  const double column_cycles = 1 + cycles() / (double(images) * rows.outputs() * columns.outputs());
  const Index piece_columns = 1 + Index(kPieceCycles / column_cycles);

  ResamplingStep(Resampling given, const Kernels& kernels)
      : Resampling(std::move(given)), kernels(kernels) {}

  void run(Buffers buffers) const override { shares ? route(buffers) : resample(buffers); }

  double cycles() const {
    return 2.0 * images * rows.taps.size() * columns.taps.size() *
           divide_up(channels, kernels.lanes);
  }

  ResampleJob job(Buffers buffers, Index image, Index row, Index channel, Index count) const {
    const Index element = size_of(input.type);
    return {.input = input.in(buffers) + (image * input.strides[0] + channel) * element,
            .output = output.in(buffers) +
                      (image * output.strides[0] + row * output.strides[1] + channel) * element,
            .row_taps = rows.taps.data() + rows.starts[row],
            .column_taps = columns.taps.data(),
            .column_starts = columns.starts.data(),
            .rows = rows.starts[row + 1] - rows.starts[row],
            .columns = columns.outputs(),
            .channels = count,
            .output_step = output.strides[2],
            .largest = largest};
  }

  // Windows can be so large that one row takes seconds, so it is done in pieces.
  void run_row(void (*kernel)(const ResampleJob&), ResampleJob row) const {
    for (Index left = columns.outputs(); left > 0; left -= row.columns) {
      row.columns = std::min(left, piece_columns);
      kernel(row);
      if (left == row.columns || interrupted()) return;
      row.column_starts += row.columns;
      row.output =
          static_cast<std::byte*>(row.output) + row.columns * row.output_step * size_of(input.type);
    }
  }

  // A task is one row of outputs.
  void resample(Buffers buffers) const {
    const Index tasks = images * rows.outputs();
    parallel_for(tasks, threads_for(tasks, cycles()), [&](Tasks& source) {
      for (Index task; source.next(task);) {
        run_row(kernels.resample,
                job(buffers, task / rows.outputs(), task % rows.outputs(), 0, channels));
      }
    });
  }

  // Windows may overlap, so a task has all rows of some channels. A small batch is cut finer.
  void route(Buffers buffers) const {
    const Split parts = Split::into(channels, 2 * kCacheLine / size_of(input.type),
                                    divide_up(channels, divide_up(16, images)));
    const Index tasks = images * parts.parts;
    const Axes strides{input.strides[0], 1, input.strides[1], input.strides[2]};
    parallel_for(tasks, threads_for(tasks, 3 * cycles()), [&](Tasks& source) {
      for (Index task; source.next(task);) {
        const Index image = task / parts.parts, part = task % parts.parts;
        const Index channel = parts.start(part), count = parts.size(part);
        const View to = View{shares->in(buffers), input.type, strides}.at({image, channel});
        kernels.clear(to, {1, count, height, width});
        for (Index row = 0; row < rows.outputs() && !interrupted(); ++row) {
          ResampleJob one = job(buffers, image, row, channel, count);
          one.shares = to.data;
          run_row(kernels.route, one);
        }
      }
    });
  }
};

}  // namespace

StepPointer make_step(Resampling resampling, const Kernels& kernels) {
  return std::make_unique<ResamplingStep>(std::move(resampling), kernels);
}

}  // namespace convolt
