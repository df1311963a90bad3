// What every algorithm needs to turn a tiling into tasks, and a task into calls of the kernels.
#pragma once

#include "algorithms/tiling.h"
#include "platform/memory.h"
#include "platform/threads.h"

namespace convolt {

// Lays arrays out one after another in a block of memory.
class MemoryLayout {
 public:
  Index add(Index bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes, kCacheLine)); }
  Index bytes() const { return bytes_; }

 private:
  Index bytes_ = 0;
};

// Some of the caller's weights. In these axes an image is a filter.
struct WeightBlock {
  Axes first, shape;  // the channel counts from the start of the first filter's group
  Index row_step = 1, column_step = 1;  // between the taps that are meant
  Index panels = 1;                     // it repeats on the filters that follow
};

enum class Direction { packing, unpacking };

// What the forward pass reads.
struct Sources {
  Parameters parameters;
  const Memory& packed;
  View input;
};

class Driver {
 public:
  Driver(const Problem& problem, const Kernels& kernels, double cycles)
      : problem_(problem),
        kernels_(kernels),
        accumulator_(problem.dtypes.accumulator),
        element_bytes_(size_of(accumulator_)),
        cycles_(cycles) {}
  virtual ~Driver() = default;

  TaskSet tasks() const { return task_set(task_count(), cycles_, workspace_bytes()); }
  Index workspace_bytes() const { return workspace_.bytes(); }

 protected:
  friend class Guard;
  friend class Window;
  friend class WinogradTiles;

  virtual Index task_count() const = 0;

  TaskSet task_set(Index count, double cycles, Index workspace_bytes) const {
    // float16's subnormals are normal once widened, so they need no flushing. CPUs convert them
    // whatever the mode, but QEMU would flush them.
    const bool is_half = problem_.dtypes.input == DType::float16;
    return {count, cycles, workspace_bytes, is_half ? Subnormals::keep : Subnormals::flush};
  }

  // Elements of the accumulator's dtype, some bytes into a block.
  View array(std::byte* block, Index offset, const Axes& strides = {}) const {
    return {block + offset, accumulator_, strides};
  }

  // Copies between the caller's weights, whatever their strides, and a form in which the filters
  // are adjacent. There an image is a panel.
  void move_weights(Direction, const void* weights, const WeightBlock&, const View& packed) const;

  // Fills a window from the image at `input`, with every `step`-th element from `first` on.
  // Elements outside the image become zeros, unless the window has them already.
  struct Sampling {
    Index first, step;
  };
  void load_window(const View& input, Sampling rows, Sampling columns, const View& window,
                   const Axes& shape, bool has_zeros = false) const;

  // How it copies, and how it writes those zeros.
  virtual void copy_to_window(const View& input, const View& window, const Axes& shape) const {
    kernels_.copy(input, window, shape);
  }
  virtual void pad_window(const View& window, const Axes& shape) const {
    kernels_.clear(window, shape);
  }

  // A step of at least `elements` that is an odd number of cache lines. Addresses that far apart
  // use every set of a cache.
  Index spread(Index elements) const {
    const Index line = kCacheLine / element_bytes_;
    return (divide_up(elements, line) | 1) * line;
  }

  const Problem problem_;
  const Kernels& kernels_;
  const DType accumulator_;
  const Index element_bytes_;
  const double cycles_;
  MemoryLayout workspace_;
};

}  // namespace convolt
