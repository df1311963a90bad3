// Keeps the rounding noise of Winograd and FFT from changing answers, as docs/promises.md says.
//
// A transform mixes a whole tile, so each of its outputs is off by a share of the tile's largest
// input. That matters in two cases:
// - All inputs of an output are *quiet*: far smaller than that largest one.
// - A filter's weights share one sign, and its sum is within the noise of zero.
// Such an output is *doubtful*. A few are summed again one by one, and many are marked for repair.
#pragma once

#include "algorithms/driver.h"
#include "algorithms/repair_mask.h"

namespace convolt {

// What is known of the inputs that went into a transform, in the channels of one group. The flags
// are set only where a filter of one sign can use them.
struct TileInputs {
  double largest = 0;  // magnitude
  bool whole = false;
  bool mixed = false;  // every output has inputs of both signs

  // No level of an 8-bit picture is quiet but zero.
  double quiet() const { return largest / 256; }
};

class Guard {
 public:
  struct Noise {
    // The most that a sum over one channel is off, in roundings of the tile's largest input times
    // the magnitudes of the weights.
    double roundings;
    Index channels;  // that are added up between the transforms
  };

  // One call of `correct` has at most `filters` filters.
  Guard(Driver&, MemoryLayout& packed, Noise, Index filters);

  // Whether any filter has weights of one sign, and whether those of any such are whole numbers.
  struct Bank {
    bool one_signed, whole;
  };

  // Notes in the packed weights which filters are of one sign.
  void classify(const Parameters&, const Memory& packed, Team&) const;
  Bank bank(const Memory& packed) const {
    return *reinterpret_cast<const Bank*>(packed.data() + bank_);
  }

  // False if every output of the block has an input in the group's channels that is not quiet.
  // It reads only a few, so a true answer may be wrong.
  bool may_be_quiet(const View& input, const OutputBlock&, Index group, const TileInputs&) const;

  // True only if every output of the block has inputs of both signs. It does not look where the
  // answer would save little.
  bool is_mixed(const View& input, const OutputBlock&, Index group) const;

  // Whether the filter's sums are whole numbers that rounding gives back exactly.
  bool is_exact(const Memory& packed, Index filter, const TileInputs&) const;

  // Whether `correct` would find nothing to do for a filter whose sums, before the bias, are all at
  // least so large in magnitude, and none of whose outputs is quiet.
  bool needs_no_correction(const Memory& packed, Index filter, const TileInputs&, double smallest,
                           const void* bias) const;

  // Corrects the block's sums, which `job` describes but for its limits. `inputs` starts with the
  // group of the first filter. False if too many are doubtful.
  bool correct(const Sources&, const OutputBlock&, const TileInputs* inputs, SumsJob job,
               std::byte* workspace) const;

 private:
  struct Filter {
    double size = 0;  // the sum of the magnitudes of its weights if they share a sign, or else zero
    bool whole = false, has_zeros = false;
  };

  Filter* filters(const Memory& packed) const {
    return reinterpret_cast<Filter*>(packed.data() + filters_);
  }
  bool shows_both_signs(const void* weights, Index filter) const;
  Filter measure(const void* weights, Index filter, std::byte* scratch) const;
  template <class Test>
  bool any_shared_inputs(const View& input, const OutputBlock&, Index group, const Test&) const;
  double noise(const Filter&, const TileInputs&) const;
  double sum_directly(const Sources&, const Axes& output) const;

  const Driver& driver_;
  const Problem& problem_;
  // As shares of the largest input times a filter's size: at worst, and on unrelated inputs.
  const double worst_noise_, random_noise_;
  const double underflow_noise_;
  const Index patch_side_;
  bool looks_for_signs_;
  std::vector<Index> samples_;  // offsets from a filter's first weight
  double repairs_per_output_;   // that are still cheaper than summing all of them directly
  Index bank_, filters_;        // byte offsets into the packed weights
  Index limits_, doubts_;       // and into a workspace
};

}  // namespace convolt
