// One way to compute the forward pass.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "algorithms/driver.h"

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
  virtual void run(const Parameters&, const Memory& packed, const View& input, const Output&,
                   SuspectRows&) const = 0;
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

AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const DirectSchedule&,
                                double cycles);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const WinogradSchedule&,
                                double cycles);
AlgorithmPointer make_algorithm(const Problem&, const Kernels&, const FourierSchedule&,
                                double cycles);

}  // namespace convolt
