// One way to compute the forward pass.
#pragma once

#include <memory>
#include <string>

#include "algorithms/driver.h"
#include "algorithms/repair_mask.h"

namespace convolt {

// Where results go, and what is still to be done to the sums on their way there.
struct Output {
  View view;
  Epilogue epilogue;

  Output at(const Axes& position) const {
    Output part{view.at(position), epilogue};
    if (epilogue.residual) {
      const View residual{const_cast<void*>(epilogue.residual), view.dtype, view.strides};
      part.epilogue.residual = residual.at(position).data;
    }
    return part;
  }
};

// What all tasks of one run share.
struct Operands {
  Sources sources;
  Output output;  // without the bias, which is among the packed weights
  // Takes the outputs that could not be computed well: a transform smears a NaN over its tile.
  RepairMask& repairs;
  // For `review`: the bits of the largest rounding error to be expected, and below them its place.
  std::atomic<std::uint64_t>& worst_noise;
  Index pieces = 1;  // into which each block is cut
};

class Algorithm : public Driver {
 public:
  using Driver::Driver;

  virtual Memory pack(const Parameters&, Team&) const = 0;

  // With many threads, each block is cut into up to so many pieces, which multiplies the number of
  // tasks. That changes no bit of the result.
  virtual Index max_pieces() const { return 1; }
  virtual void run_task(const Operands&, Index task, Workspace&) const = 0;
  // After all tasks, it may mark more outputs for repair.
  virtual void review(const Operands&) const {}
  // The smallest region that holds a task's outputs.
  virtual Region output_region(Index task, Index pieces) const = 0;
  // Whether the residual may be the output itself.
  virtual bool adds_in_place() const { return false; }

  // Equal for two algorithms on the same weights if they can share the packed form.
  virtual std::string packing_key() const = 0;
  virtual std::string describe() const = 0;

  Index packed_bytes() const { return packed_.bytes(); }

 protected:
  // Writes the bias of `count` filters, then zeros up to `room`. It is NaN for a filter that has an
  // infinite or NaN weight among its dead taps, since that would meet a zero.
  void pack_bias(const Parameters&, Index first, Index count, const View& to, Index room) const;

  // Applies what is left of the epilogue to a block of sums, and moves the block to the output
  // unless it was computed there.
  void store(const View& sums, const Output&, const Axes& shape) const;

  // Whether the weights of all layers fill less than 1 / `divisor` of L2, and so stay there.
  bool weights_stay_in_l2(Index divisor) const;

  MemoryLayout packed_;

 private:
  bool has_finite_dead_taps(const Parameters&, Index filter) const;
};

using AlgorithmPointer = std::unique_ptr<const Algorithm>;

// A guarded algorithm keeps the promises of guard.h. Direct summation has no need to be.
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const DirectTiling&, double cycles,
                                bool guarded);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const WinogradTiling&,
                                double cycles, bool guarded);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const FourierTiling&, double cycles,
                                bool guarded);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const QuantizedTiling&,
                                double cycles, bool guarded);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const QuantizedWinogradTiling&,
                                double cycles, bool guarded);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const ScaledTiling&, double cycles,
                                bool guarded);

}  // namespace convolt
