// One way to compute the forward pass.
#pragma once

#include <memory>
#include <string>

#include "algorithms/driver.h"
#include "algorithms/suspects.h"

namespace convolt {

// Where results go. A residual has the same strides, and is added before the activation.
struct Output {
  View view;
  const std::byte* residual = nullptr;

  Output at(const Axes& position) const {
    const Index bytes = offset_of(position, view.strides) * size_of(view.type);
    return {view.at(position), residual ? residual + bytes : nullptr};
  }
};

class Algorithm : public Driver {
 public:
  using Driver::Driver;

  virtual Memory pack(const Parameters&) const = 0;
  // Marks what it could not compute well: a transform smears a NaN over its whole tile, for one.
  virtual void run(const Parameters&, const Memory& packed, const View& input, const Output&,
                   Suspects&) const = 0;
  // Whether the residual may be the output itself.
  virtual bool adds_in_place() const { return false; }

  // Equal for two algorithms on the same weights if they can share the packed form.
  virtual std::string packing() const = 0;
  virtual std::string describe() const = 0;

  Index packed_bytes() const { return packed_.bytes(); }

 protected:
  // Writes the bias of `count` filters, then zeros up to `room`.
  void pack_bias(const Parameters&, Index first, Index count, const View& to, Index room) const;

  // The part of the activation that kernels apply in registers: none, if a residual is yet to come.
  Rectifier clamp(const void* late_residual) const;
  bool clamp_is_all() const {
    return problem_.activation.function == Function::none ||
           clamp(nullptr).function != Function::none;
  }

  // What is left to do for a block of sums: the move to the output unless it was computed there, a
  // residual that the kernels did not add, and the rest of the activation.
  void finish(const View& block, const Output&, const Axes& shape) const;

  // Whether weights wait in the second cache from run to run, with this share of it to themselves.
  bool weights_stay_near(Index share) const;

  Arrangement packed_;
};

using AlgorithmPointer = std::unique_ptr<const Algorithm>;

// A guarded algorithm keeps the promises of guard.h. Direct summation has no need to be.
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const DirectSchedule&,
                                double cycles, bool guarded);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const WinogradSchedule&,
                                double cycles, bool guarded);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const FourierSchedule&,
                                double cycles, bool guarded);

}  // namespace convolt
