#include "filters/passes.h"

#include <algorithm>
#include <numeric>

namespace convolt {

PreparedPass::PreparedPass(const Filter& filter, const FilterPass& pass, const FilterBlocks& blocks,
                           const Kernels& kernels)
    : pass_(pass),
      blocks_(blocks),
      kernels_(kernels),
      accumulator_(filter.accumulator),
      element_bytes_(size_of(accumulator_)),
      axis_(blocks.column_axis) {
  const bool is_mean = pass.weights.empty();
  Index tallest = 1;
  for (int axis = 0; axis < blocks.column_axis; ++axis) {
    const bool fills_tile = is_mean || filter.output.shape[axis] >= kSlidingRows;
    if (!fills_tile || pass.shape[axis] <= tallest) continue;
    tallest = pass.shape[axis];
    axis_ = axis;
  }
  if (is_mean) {
    const double taps = double(pass.shape[axis_]);
    weights_.resize(1);
    kernels.convert({const_cast<double*>(&taps), DType::float64, 1},
                    {weights_.data(), accumulator_, 1}, 1, 0);
  } else {
    stack_taps(filter);
  }
}

Index PreparedPass::shortest_row() const {
  const Split& columns = blocks_.splits[blocks_.column_axis];
  return columns.total / columns.parts * blocks_.channels;
}

Index PreparedPass::tile_length() const {
  return axis_ == blocks_.column_axis ? kSlidingRows * stack_step_ : kernels_.lanes;
}

// Along a row, outputs share their inputs if they lie whole vectors and whole pixels apart.
void PreparedPass::stack_taps(const Filter& filter) {
  const Index triple = 3 * kernels_.lanes;
  const bool has_triples = blocks_.channels % 3 == 0 && shortest_row() >= kSlidingRows * triple;
  stack_step_ = has_triples ? triple : kernels_.lanes;
  if (axis_ != blocks_.column_axis) stack_step_ = blocks_.strides[axis_];
  std::vector<Tap> taps;
  for (Index number = 0; number < Index(pass_.weights.size()); ++number) {
    Tap tap{0, pass_.weights[number]};
    Index rest = number;
    for (int axis = blocks_.column_axis; axis >= 0; --axis) {
      tap.offset += rest % pass_.shape[axis] * blocks_.strides[axis];
      rest /= pass_.shape[axis];
    }
    if (tap.weight != 0 || !filter.skips_zeros) taps.push_back(tap);
  }
  std::ranges::stable_sort(taps, {}, [&](const Tap& tap) { return tap.offset % stack_step_; });
  std::vector<double> ordered;
  for (const Tap& tap : taps) {
    const bool continues =
        !stacks_.empty() && tap.offset == stacks_.back().input + stacks_.back().taps * stack_step_;
    if (!continues) stacks_.push_back({0, tap.offset, Index(ordered.size())});
    ++stacks_.back().taps;
    ordered.push_back(tap.weight);
  }
  stacks_.push_back({});
  weights_.resize(ordered.size());
  kernels_.convert({ordered.data(), DType::float64, 1}, {weights_.data(), accumulator_, 1},
                   Index(ordered.size()), 0);
}

double PreparedPass::cycles() const {
  constexpr double kMeanCycles = 12, kStoreCycles = 2;
  return pass_.weights.empty() ? kMeanCycles : kStoreCycles + 0.6 * double(weights_.size());
}

void PreparedPass::run(std::byte* input, const Target& target, const Position& extents,
                       std::byte* scratch) const {
  const Index length = extents[blocks_.column_axis] * blocks_.channels;
  const bool is_along_rows = axis_ == blocks_.column_axis;
  if (pass_.weights.empty()) {
    Position lines = extents;
    lines[axis_] = 1;
    blocks_.for_each_row(lines, FilterBlocks::kNoAxis, [&](const Position&, Index offset) {
      const Index start = offset * element_bytes_;
      if (is_along_rows) return sum_along_rows(input + start, target.data + start, length);
      sum_down_rows(input + start, target.data + start, extents[axis_], length, scratch);
    });
    return;
  }
  const Index output_step = is_along_rows ? stack_step_ : target.strides[axis_];
  blocks_.for_each_row(extents, axis_, [&](const Position& place, Index offset) {
    const Index start =
        std::inner_product(&place[0], &place[blocks_.column_axis], target.strides, Index{0});
    filter_row(input + offset * element_bytes_, target.data + start * element_bytes_, output_step,
               std::max(length, tile_length()));
  });
}

void PreparedPass::filter_row(std::byte* input, std::byte* output, Index output_step,
                              Index length) const {
  const auto filter = [&](Index start, Index spacing, Index count) {
    kernels_.filter({input + start * element_bytes_, output + start * element_bytes_,
                     stacks_.data(), weights_.data(), stack_step_, output_step, spacing, count});
  };
  const Index tile = tile_length();
  const bool has_triples = tile > kSlidingRows * kernels_.lanes;
  if (!has_triples) return filter(0, tile, length);
  // Three tiles interleave.
  for (Index next = 0; next < length; next += tile) {
    filter(std::min(next, length - tile), kernels_.lanes, stack_step_);
  }
}

// Neither kind of sum subtracts. A running sum would, and so carry a NaN or the rounding of an
// outlier to the end of the line.

// Doubles the taps that each input stands for, and adds those sums that make up the size in binary.
void PreparedPass::sum_along_rows(std::byte* input, std::byte* output, Index length) const {
  const Index taps = pass_.shape[axis_], pixel = blocks_.channels * element_bytes_;
  Index covered = 0;
  for (Index span = 1; covered < taps; span *= 2) {
    if (taps & span) {
      std::byte* part = input + covered * pixel;
      combine(covered ? Function::add : Function::none, part, covered ? output : part, output,
              length);
      covered += span;
    }
    if (covered == taps) break;
    const Index needed = length + (taps - 2 * span) * blocks_.channels;
    combine(Function::add, input, input + span * pixel, input, needed);
  }
  divide_by_taps(output, length);
}

// Van Herk's way: a window is the end of one group of `taps` rows and the start of the next.
void PreparedPass::sum_down_rows(std::byte* input, std::byte* output, Index rows, Index length,
                                 std::byte* scratch) const {
  const Index taps = pass_.shape[axis_], step = blocks_.strides[axis_] * element_bytes_;
  const auto in = [&](Index row) { return input + row * step; };
  for (Index first = 0; first < rows; first += taps) {
    for (Index row = first + taps - 2; row >= first; --row) {
      combine(Function::add, in(row), in(row + 1), in(row), length);
    }
    std::byte* start = nullptr;  // the sum of the next group's first rows
    for (Index row = first; row < std::min(first + taps, rows); ++row) {
      std::byte *last = in(row + taps - 1), *sums = output + row * step;
      if (start) combine(Function::add, start, last, scratch, length);
      if (row > first) start = start ? scratch : last;
      combine(start ? Function::add : Function::none, in(row), start ? start : in(row), sums,
              length);
      divide_by_taps(sums, length);
    }
  }
}

void PreparedPass::combine(Function function, std::byte* first, std::byte* second,
                           std::byte* output, Index length) const {
  kernels_.map({function, {first, 0, false}, {second, 0, false}, {output, 0, false}, 1, length});
}

void PreparedPass::divide_by_taps(std::byte* sums, Index length) const {
  const Rows row{sums, 0, false}, taps{const_cast<double*>(weights_.data()), 0, true};
  kernels_.map({Function::divide, row, taps, row, 1, length});
}

}  // namespace convolt
