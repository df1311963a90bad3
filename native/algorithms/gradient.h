// The gradient of a convolution's weights, which is a sum over all outputs.
//
// A task sums one piece of the weights over one part of the outputs. The parts are then added in
// order. The tiling alone decides them, so no sum depends on the number of threads.
#pragma once

#include <atomic>
#include <memory>

#include "algorithms/driver.h"

namespace convolt {

// A problem's input, and the gradient of its output.
struct GradientSources {
  View input, gradient;
};

// What all tasks of one run share.
struct GradientOperands {
  GradientSources sources;
  void* weights;        // where their gradient goes
  Memory partial_sums;  // of `partial_sum_bytes()`
  // False once a transform has met a NaN or an infinity, which it then smeared.
  std::atomic<bool> finite = true;
};

class GradientAlgorithm : public Driver {
 public:
  Index partial_sum_bytes() const;

  void run_task(GradientOperands&, Index task, Workspace&) const;
  // The filters whose weights a task adds to.
  Range filters_of(Index task) const;
  // After all tasks, adds their partial sums and writes the result.
  void add_partial_sums(const GradientOperands&, Team&) const;

 protected:
  // `taps` is how many sums a filter has per channel.
  GradientAlgorithm(const Problem&, const Kernels&, const GradientTiling&, Index taps,
                    double cycles);

  // A chunk of filters, with only some channels of each group.
  struct Piece : Chunk {
    Index channel_in_group, depth;  // the first of those, and how many
  };
  Piece piece(Index index) const;

  // Sums over the blocks from `first` to `end`, each panel `panel_size_` after the last.
  virtual bool sum(const GradientSources&, const Piece&, Index first, Index end, const View& sums,
                   std::byte* workspace) const = 0;
  // Writes the sums of one panel, which has so many filters, to the weights.
  virtual void unpack_panel(const Piece&, Index panel, Index filters, const View& sums,
                            void* weights) const = 0;

  // Copies the gradient of some outputs, a panel of filters at a time. There an image is a panel.
  void load_panels(const View& gradient, const Piece&, Index rows, Index columns,
                   const View& panels) const;

  const GradientTiling tiling_;
  const Panels& panels_ = tiling_.panels();
  const Index panel_size_;

 private:
  void unpack(const Piece&, const View& sums, void* weights) const;
  Index task_count() const final { return tiling_.blocks.parts * pieces_; }

  const Index pieces_ = tiling_.pieces();
  const Index piece_size_;
  const Index sums_;  // byte offset into a workspace
};

using GradientPointer = std::unique_ptr<const GradientAlgorithm>;

GradientPointer make_gradient(const Problem&, const Kernels&, const GradientTiling&,
                              const DirectTiling&, double cycles);
GradientPointer make_gradient(const Problem&, const Kernels&, const GradientTiling&,
                              const WinogradTiling&, double cycles);

}  // namespace convolt
