// The gradient of a convolution's weights, which is a sum over all outputs.
//
// A task sums one piece of the weights over one part of the outputs. The parts are then added in
// order. The schedule alone decides them, so no sum depends on the number of threads.
#pragma once

#include <memory>

#include "algorithms/driver.h"

namespace convolt {

// A problem's input, and the gradient of its output.
struct GradientSources {
  View input, gradient;
};

class WeightGradient : public Driver {
 public:
  // False if a transform met a NaN or an infinity, which it then smeared.
  bool run(const GradientSources&, void* weights) const;

 protected:
  // `taps` is how many sums a filter has per channel.
  WeightGradient(const Problem&, const Kernels&, const GradientSchedule&, Index taps,
                 double cycles);

  // A chunk of filters, with only some channels of each group.
  struct Piece : Chunk {
    Index channel_in_group, depth;  // the first of those, and how many
  };
  Piece piece(Index index) const;

  // Sums over the blocks from `first` to `end`, each panel `panel_size_` after the last.
  virtual bool sum(const GradientSources&, const Piece&, Index first, Index end, const View& sums,
                   std::byte* workspace) const = 0;
  virtual void unpack(const Piece&, const View& sums, void* weights) const = 0;

  // Copies the gradient of some outputs, a panel of filters at a time. There an image is a panel.
  void load_panels(const View& gradient, const Piece&, Index rows, Index columns,
                   const View& panels) const;

  const GradientSchedule schedule_;
  const Panels& panels_ = schedule_.panels();
  const Index panel_size_;

 private:
  const Index piece_size_;
  const Index sums_;  // byte offset into a workspace
};

using GradientPointer = std::unique_ptr<const WeightGradient>;

GradientPointer make_gradient(const Problem&, const Kernels&, const GradientSchedule&,
                              const DirectSchedule&, double cycles);
GradientPointer make_gradient(const Problem&, const Kernels&, const GradientSchedule&,
                              const WinogradSchedule&, double cycles);

}  // namespace convolt
