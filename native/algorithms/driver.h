// What every algorithm needs to turn a schedule into calls of the kernels, on the pool's threads.
#pragma once

#include <optional>

#include "float_mode.h"
#include "memory.h"
#include "pool.h"
#include "schedule.h"

namespace convolt {

// Lays arrays out one after another in a block of memory.
class Arrangement {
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

class Driver {
 public:
  Driver(const Problem& problem, const Kernels& kernels, double cycles)
      : problem_(problem),
        kernels_(kernels),
        type_(arithmetic_type(problem.type)),
        element_(size_of(type_)),
        cycles_(cycles) {}
  virtual ~Driver() = default;

  Index workspace_bytes() const { return workspace_.bytes(); }

 protected:
  friend class Guard;
  friend class Window;
  friend class WinogradTiles;

  // Calls body(Tasks&, workspace) on each thread. Allocation fails here, before any output changes.
  template <class Body>
  void with_workspaces(Index tasks, double cycles, Index bytes, const Body& body) const {
    const int threads = threads_for(tasks, cycles);
    // In round sizes, one layer after another gets the same block and finds it in cache.
    if (threads > 1) bytes = round_up(bytes, 1 << 20);
    const Memory memory(checked_product({threads, bytes}));
    parallel_for(tasks, threads, [&](Tasks& source) {
      // float16's subnormals are normal once widened, so they need no flushing. CPUs convert them
      // whatever the mode, but QEMU would flush them.
      std::optional<FloatMode> mode;
      if (problem_.type == Type::float16) mode.emplace(false);
      body(source, memory.data() + source.thread() * bytes);
    });
  }

  // Elements of the arithmetic type, some bytes into a block.
  View array(std::byte* block, Index offset, const Axes& strides = {}) const {
    return {block + offset, type_, strides};
  }

  // Copies between the caller's weights, whatever their strides, and a form in which the filters
  // are adjacent. There an image is a panel.
  void move_weights(Direction, const void* weights, const WeightBlock&, const View& packed) const;

  // Fills a window from the image at `input`, with every `step`-th cell from `first` on. Cells
  // outside the image become zeros, unless the window has them already.
  struct Sampling {
    Index first, step;
  };
  void load_window(const View& input, Sampling rows, Sampling columns, const View& window,
                   const Axes& shape, bool has_zeros = false) const;

  // A step of at least `elements` that is an odd number of cache lines. Addresses that far apart
  // use every set of a cache.
  Index spread(Index elements) const {
    const Index line = kCacheLine / element_;
    return (divide_up(elements, line) | 1) * line;
  }

  const Problem problem_;
  const Kernels& kernels_;
  const Type type_;
  const Index element_;
  const double cycles_;
  Arrangement workspace_;
};

}  // namespace convolt
