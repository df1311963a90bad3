// An algorithm turns one schedule into calls of the kernels, on the pool's threads.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "float_mode.h"
#include "memory.h"
#include "pool.h"
#include "schedule.h"

namespace convolt {

// Transforms smear a NaN or an infinity over a whole tile, so an algorithm marks the output rows
// where it met one, to be computed again directly. Rows are numbered through the batch.
class SuspectRows {
 public:
  explicit SuspectRows(Index rows) : band_(divide_up(rows, kBands)) {}

  void mark(Index first, Index end) {
    for (Index band = first / band_; band <= (end - 1) / band_; ++band) {
      words_[band / 64] |= std::uint64_t{1} << band % 64;
    }
    any_ = true;
  }
  bool any() const { return any_; }
  bool has(Index row) const { return words_[row / band_ / 64] >> row / band_ % 64 & 1; }

 private:
  // A fixed number keeps memory bounded. Only a larger batch is marked more coarsely than by row.
  static constexpr Index kBands = 2048;
  Index band_;
  std::atomic<std::uint64_t> words_[kBands / 64] = {};
  std::atomic<bool> any_ = false;
};

// Lays arrays out one after another in a block of memory.
class Arrangement {
 public:
  Index add(Index bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes, kCacheLine)); }
  Index bytes() const { return bytes_; }

 private:
  Index bytes_ = 0;
};

// Where results go. A residual has the same strides, and is added before the activation.
struct Output {
  View view;
  const std::byte* residual = nullptr;

  Output at(const Axes& position) const {
    const Index bytes = offset_of(position, view.strides) * size_of(view.type);
    return {view.at(position), residual ? residual + bytes : nullptr};
  }
};

class Algorithm {
 public:
  virtual ~Algorithm() = default;

  virtual Memory pack(const Parameters&) const = 0;
  virtual void run(const Memory& packed, const View& input, const Output&, SuspectRows&) const = 0;
  // Whether the residual may be the output itself.
  virtual bool adds_in_place() const { return false; }

  // Equal for two algorithms on the same weights if they can share the packed form.
  virtual std::string packing() const = 0;
  virtual std::string describe() const = 0;

  Index packed_bytes() const { return packed_.bytes(); }
  Index workspace_bytes() const { return workspace_.bytes(); }

 protected:
  Algorithm(const Problem& problem, const Kernels& kernels, double cycles)
      : problem_(problem),
        kernels_(kernels),
        type_(arithmetic_type(problem.type)),
        element_(size_of(type_)),
        cycles_(cycles) {}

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

  // `count` elements of the arithmetic type, some bytes into a block.
  View array(std::byte* block, Index offset, const Axes& strides = {}) const {
    return {block + offset, type_, strides};
  }
  // The caller's weights or bias, from some element on.
  View parameter(const void* data, Index first, const Axes& strides) const {
    return View{const_cast<void*>(data), problem_.type, strides}.shifted(first);
  }

  // Writes the bias of `count` filters, then zeros up to `room`.
  void pack_bias(const Parameters&, Index first, Index count, const View& to, Index room) const;

  // The part of the activation that kernels apply in registers: none, if a residual is yet to come.
  Function clamp(const void* late_residual) const {
    const Function function = problem_.activation.function;
    const bool clamps = function == Function::relu || function == Function::relu6;
    return clamps && !late_residual ? function : Function::none;
  }

  // What is left to do for a block of sums: the move to the output unless it was computed there, a
  // residual that the kernels did not add, and the rest of the activation.
  void finish(const View& block, const Output&, const Axes& shape) const;

  // Whether weights wait in the second cache from run to run, with this share of it to themselves.
  bool weights_stay_near(Index share) const;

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
  Arrangement packed_, workspace_;
};

using AlgorithmPointer = std::unique_ptr<const Algorithm>;

AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const DirectSchedule&,
                                double cycles);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const WinogradSchedule&,
                                double cycles);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const FourierSchedule&,
                                double cycles);

}  // namespace convolt
