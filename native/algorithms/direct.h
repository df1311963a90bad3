// Direct convolution. A task copies the input under its block to a window, unless the input can be
// read where it is. The dense, depthwise and row kernels differ only in their lanes.
#pragma once

#include <span>
#include <vector>

#include "algorithms/algorithm.h"
#include "algorithms/window.h"

namespace convolt {

// On floats. A subclass on integers sees a problem with a channel for each word, and replaces the
// steps that know what a word holds.
class Direct : public Algorithm {
 public:
  // Each pixel of a window has room for `spare_channels` more.
  Direct(const Problem&, const Kernels&, const DirectTiling&, double cycles,
         Index spare_channels = 0);

  Memory pack(const Parameters&, Team&) const override;
  Index task_count() const override;
  Index max_pieces() const override;
  void run_task(const Operands&, Index task, Workspace&) const override;
  Region output_region(Index task, Index pieces) const override;
  bool adds_in_place() const override;
  std::string packing_key() const override;
  std::string describe() const override;

 protected:
  // The problem with the channels of the caller's input.
  virtual const Problem& layer() const { return problem_; }
  virtual const int* max_slots() const { return kernels_.max_slots; }
  virtual void pack_chunk(const Parameters&, const Chunk&, const Memory& packed) const;
  // Fills a window, as Window::load does.
  virtual void load(const Operands& operands, const Axes& corner, const Axes& shape,
                    const View& window, bool has_zeros, std::byte* /*workspace*/) const {
    window_.load(operands.sources.input, corner, shape, window, has_zeros);
  }
  // A long sum takes several passes.
  virtual void multiply(TileJob& job, const Memory& /*packed*/, const Chunk&,
                        Index /*pass*/) const {
    kernels_.multiply(tiling_.lanes, job);
  }
  virtual void finish_block(const View& sums, const Output& output, const Axes& shape, const Chunk&,
                            const Memory& /*packed*/) const {
    store(sums, output, shape);
  }

  void pack_chunks(const Parameters&, const Memory& packed, Team&) const;
  View biases(const Memory& packed, const Chunk&) const;
  // With the axes (panel, filter, unused, product).
  View weights(const Memory& packed, const Chunk&) const;
  // Where a channel's tap stands among the products of a sum.
  Index weight_index(Index channel, Index tap) const {
    const Index in_runs = tiling_.run_channels;
    return channel < in_runs ? tap * in_runs + channel : channel * problem_.taps() + tap;
  }

  const DirectTiling tiling_;
  const Panels& panels_ = tiling_.panels;
  const Window window_;

 private:
  static constexpr Index kMaxParts = 3;  // the inside of a block, and its two edges
  // Two register tiles. With fewer, a task spends its time on fetching weights.
  static constexpr Index kMinPieceSlots = 12;

  // Where the products find their inputs: in a window, or in the caller's array.
  struct Addressing {
    Axes slot_strides;
    std::vector<Index> offsets;
    std::vector<TapStack> stacks;
  };

  // Some outputs of a block, with the tables of their slots in a workspace.
  struct Part {
    Axes corner, shape;
    const Addressing* addressing = nullptr;
    Index slots = 0;
    Index *input_slots, *output_slots, *scratch_slots;
  };

  struct Worker;

  Axes smallest_block_in_slots() const;
  std::pair<Axes, Axes> locate_block(Index number, Index pieces) const;
  bool should_stream() const;
  std::pair<Index, Index> edges(const Axes& corner, const Axes& shape) const;
  void arrange_workspace();
  Addressing locate_taps(bool in_place) const;
  std::vector<TapStack> stack_taps(const std::vector<Index>& offsets) const;
  Index list_slots(const Axes& shape, const Axes& strides, Index* table) const;
  void sum(const Memory& packed, const Chunk&, const Part&, const View& window, const Output&,
           const Index* output_slots, bool streams, std::span<const std::byte> upcoming) const;

  const Index chunks_ = panels_.chunks();
  const Axes largest_block_;
  const Index slot_columns_;
  const Index panel_size_;
  const bool streams_;
  Axes scratch_strides_;
  Addressing in_window_, in_place_;
  Index max_slots_ = 0;  // of a block
  // Byte offsets into the packed weights, and into a workspace.
  Index biases_ = 0, weights_ = 0;
  Index inputs_ = 0, scratch_ = 0, tables_ = 0;
};

}  // namespace convolt
