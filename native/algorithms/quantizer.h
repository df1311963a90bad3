// What the algorithms of a quantized layer share: how bytes enter a window, and how sums leave.
#pragma once

#include "algorithms/algorithm.h"

namespace convolt {

// The problem as the register tiles see it, with a channel for each word.
Problem in_words(const Problem&, Index per_word);

class Quantizer {
 public:
  // Its tables for each filter take the next place among the packed weights.
  Quantizer(const Problem&, const IntegerKernels&, Index per_word, MemoryLayout& packed);

  int weight(const Parameters&, Index offset) const;
  // `weight_sum` is that of the filter's weights.
  void pack_filter(const Parameters&, Index filter, Index weight_sum, const Memory& packed) const;
  // Makes the tables ready for that.
  void clear_tables(const Memory& packed) const;

  // The input with a stride of one word between its channels.
  View input_in_words(View input) const;
  // From such a view to a window of words. The shape's channels are words too.
  void copy(const View& input, const View& window, const Axes& shape) const;
  void pad(const View& window, const Axes& shape) const;

  // Turns sums with adjacent filters into outputs. The first is that of this filter.
  void store(const View& sums, const Output&, const Axes& shape, Index filter,
             const Memory& packed) const;

  const Problem problem;
  const IntegerKernels& kernels;
  const Index per_word;

 private:
  const Index table_bytes_, offsets_, scales_;
  // Quadruples cannot lose their zero point. It is in the padding then, and in each filter's
  // offset.
  const int subtracted_, remaining_zero_point_;
};

}  // namespace convolt
