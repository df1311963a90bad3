// One pass of a filter over a strip that is in cache.
#pragma once

#include "filters/blocks.h"

namespace convolt {

class PreparedPass {
 public:
  PreparedPass(const Filter&, const FilterPass&, const FilterBlocks&, const Kernels&);

  // Rows of adjacent elements of the accumulator's dtype.
  struct Target {
    std::byte* data;
    const Index* strides;
  };

  // `extents` are those of the result. A mean spoils its input, and needs a row of scratch.
  void run(std::byte* input, const Target&, const Position& extents, std::byte* scratch) const;
  // Whether it writes nothing beyond the end of a row.
  bool stays_within_rows() const {
    return !pass_.weights.empty() && shortest_row() >= tile_length();
  }

  const std::vector<Index>& shape() const { return pass_.shape; }
  // For one vector of outputs.
  double cycles() const;

 private:
  Index shortest_row() const;
  // The elements of a row that one register tile covers.
  Index tile_length() const;
  void filter_row(std::byte* input, std::byte* output, Index output_step, Index length) const;
  void stack_taps(const Filter&);
  void sum_along_rows(std::byte* input, std::byte* output, Index length) const;
  void sum_down_rows(std::byte* input, std::byte* output, Index rows, Index length,
                     std::byte* scratch) const;
  void combine(Function, std::byte* first, std::byte* second, std::byte* output,
               Index length) const;
  void divide_by_taps(std::byte* sums, Index length) const;

  const FilterPass& pass_;
  const FilterBlocks& blocks_;
  const Kernels& kernels_;
  const DType accumulator_;
  const Index element_bytes_;
  // That of a mean, or the one along which taps are stacked.
  int axis_;
  Index stack_step_ = 0;
  std::vector<TapStack> stacks_;
  std::vector<double> weights_;  // room for them in either dtype
};

}  // namespace convolt
