// A task is one block. The copy into its window settles borders, dtype, strides and byte order.
#include "filters/filter.h"

#include <algorithm>
#include <cstring>

#include "algorithms/driver.h"
#include "filters/passes.h"
#include "kernels/instruction_sets.h"
#include "program/operand.h"

namespace convolt {
namespace {

void validate(const Filter& filter) {
  const std::size_t rank = filter.borders.size();
  require(rank >= 1 && rank <= kMaxFilterRank, "a filter takes arrays of up to 32 axes");
  require(filter.origin.size() == rank, "a filter's origin has the wrong rank");
  for (const FilterArray* array : {&filter.input, &filter.output}) {
    require(array->shape.size() == rank + 1, "a filter's array has the wrong rank");
    require(std::ranges::min(array->shape) > 0, "a filter's array is empty");
    require(array->dtype != DType::float16, "a filter takes no float16");
  }
  require(filter.input.shape[rank] == filter.output.shape[rank], "a filter changes no channels");
  require(filter.accumulator == DType::float32 || filter.accumulator == DType::float64,
          "a filter sums in float32 or float64");
  std::vector<int> passes_along(rank);
  for (const FilterPass& pass : filter.passes) {
    require(pass.shape.size() == rank && std::ranges::min(pass.shape) > 0, "a kernel is malformed");
    Index taps = 1;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      taps = checked_product({taps, pass.shape[axis]});
      passes_along[axis] += pass.shape[axis] > 1;
    }
    const Index given = pass.weights.empty() ? std::ranges::max(pass.shape) : pass.weights.size();
    require(taps == given, "a kernel's weights do not fit its shape");
  }
  require(std::ranges::max(passes_along) <= 1, "two passes of a filter share an axis");
}

// Copies elements while it reverses the bytes of each.
void copy_swapped(const Run& from, const Run& to, Index count) {
  const Index bytes = size_of(from.dtype);
  for (Index i = 0; i < count; ++i) {
    const std::byte* element = static_cast<const std::byte*>(from.data) + i * from.step * bytes;
    std::reverse_copy(element, element + bytes,
                      static_cast<std::byte*>(to.data) + i * to.step * bytes);
  }
}

class PreparedFilter {
 public:
  PreparedFilter(const Filter& filter, const Kernels& kernels)
      : filter_(filter), kernels_(kernels), blocks_(filter, kernels.lanes) {
    for (const FilterPass& pass : filter.passes)
      passes_.emplace_back(filter, pass, blocks_, kernels);
    writes_in_place_ = can_write_in_place();
    window_ = workspace_.add(checked_product({blocks_.window_elements, element_bytes_}));
    for (std::size_t i = 0; i < std::min(std::size(results_), passes_.size()); ++i) {
      results_[i] = workspace_.add(blocks_.strip_elements * element_bytes_);
    }
    scratch_ = workspace_.add(blocks_.row_elements * Index(sizeof(double)));
  }

  TaskSet tasks() const {
    constexpr double kCopyCycles = 8;  // for one vector, into the window and out to the result
    double vectors = 1.0 / kernels_.lanes, cycles = kCopyCycles;
    for (const Index size : filter_.output.shape) vectors *= double(size);
    for (const PreparedPass& pass : passes_) cycles += pass.cycles();
    // A plain copy is padding or a cast, and should change no value.
    const Subnormals subnormals = passes_.empty() ? Subnormals::keep : Subnormals::flush;
    return {blocks_.count, vectors * cycles, workspace_.bytes(), subnormals};
  }

  void run_task(Index task, std::byte* workspace) const {
    Box block;
    for (int axis = columns_; axis >= 0; --axis) {
      const Split& split = blocks_.splits[axis];
      block.first[axis] = split.start(task % split.parts);
      block.extents[axis] = split.size(task % split.parts);
      task /= split.parts;
    }
    const int axis = blocks_.strip_axis;
    const Split strips = blocks_.strips(block.extents[axis]);
    const auto window_at = [&](Index position) {
      return workspace + window_ + position * blocks_.strides[axis] * element_bytes_;
    };
    const Box inputs = inputs_of(block);
    Index loaded = 0;
    for (Index number = 0; number < strips.parts && !interrupted(); ++number) {
      const Range range = strips.range(number);
      const Index needed = range.end + blocks_.halo[axis];
      load(inputs.part(axis, {loaded, needed}), window_at(loaded), workspace + scratch_);
      loaded = needed;
      compute(block.part(axis, range), window_at(range.begin), workspace);
    }
  }

 private:
  struct Box {
    Position first{}, extents{};

    Box part(int axis, const Range& range) const {
      Box cut = *this;
      cut.first[axis] += range.begin;
      cut.extents[axis] = range.end - range.begin;
      return cut;
    }
  };

  Box inputs_of(Box outputs) const {
    for (int axis = 0; axis <= columns_; ++axis) {
      outputs.first[axis] += filter_.origin[axis];
      outputs.extents[axis] += blocks_.halo[axis];
    }
    return outputs;
  }

  // Whether the last pass can write straight to the output, which overlaps its stores with sums.
  bool can_write_in_place() const {
    const FilterArray& output = filter_.output;
    const bool has_dense_rows = output.strides[columns_] == blocks_.channels &&
                                (blocks_.channels == 1 || output.strides.back() == 1);
    return has_dense_rows && output.dtype == filter_.accumulator && !output.is_swapped &&
           !passes_.empty() && passes_.back().stays_within_rows();
  }

  void compute(const Box& strip, std::byte* values, std::byte* workspace) const {
    Box held = inputs_of(strip);
    std::byte* scratch = workspace + scratch_;
    for (std::size_t number = 0; number < passes_.size(); ++number) {
      const PreparedPass& pass = passes_[number];
      if (number && filter_.rounds_each_pass) round(values, held.extents, scratch);
      for (int axis = 0; axis <= columns_; ++axis) {
        if (number && pass.shape()[axis] > 1) refill(values, held, axis);
      }
      for (int axis = 0; axis <= columns_; ++axis) held.extents[axis] -= pass.shape()[axis] - 1;
      if (writes_in_place_ && &pass == &passes_.back()) {
        const FilterArray& output = filter_.output;
        std::byte* corner = output.data + output_offset(strip, {}) * element_bytes_;
        return pass.run(values, {corner, output.strides.data()}, held.extents, scratch);
      }
      std::byte* results = workspace + results_[number % 2];
      pass.run(values, {results, blocks_.strides.data()}, held.extents, scratch);
      values = results;
    }
    store(values, strip, scratch);
  }

  Index output_offset(const Box& box, const Position& place) const {
    Index offset = 0;
    for (int axis = 0; axis <= columns_; ++axis) {
      offset += (box.first[axis] + place[axis]) * filter_.output.strides[axis];
    }
    return offset;
  }

  template <class Body>
  void for_each_row(std::byte* values, const Position& extents, const Body& body) const {
    blocks_.for_each_row(extents, FilterBlocks::kNoAxis, [&](const Position& place, Index offset) {
      body(place, values + offset * element_bytes_);
    });
  }

  void load(const Box& box, std::byte* window, std::byte* scratch) const {
    const FilterArray& input = filter_.input;
    const auto segment = [&](int axis, Index place) {
      return segment_at(box.first[axis] + place, input.shape[axis], filter_.borders[axis]);
    };
    const Index width = box.extents[columns_], column_stride = input.strides[columns_];
    for_each_row(window, box.extents, [&](const Position& place, std::byte* row) {
      Index offset = 0;
      for (int axis = 0; axis < columns_; ++axis) {
        const Index source = segment(axis, place[axis]).source;
        if (source == Segment::kConstant) return fill(row, width);
        offset += source * input.strides[axis];
      }
      for (Index done = 0, count; done < width; done += count) {
        const auto [source, step, length] = segment(columns_, done);
        count = std::min(length, width - done);
        std::byte* pixels = row + done * blocks_.channels * element_bytes_;
        if (source == Segment::kConstant) {
          fill(pixels, count);
          continue;
        }
        for_each_run(input, offset + source * column_stride, step * column_stride, pixels, count,
                     [&](Run from, const Run& to, Index elements) {
                       const Run native{scratch, from.dtype, 1};
                       if (input.is_swapped) copy_swapped(from, native, elements);
                       kernels_.convert(input.is_swapped ? native : from, to, elements, 0);
                     });
      }
    });
  }

  void store(std::byte* results, const Box& box, std::byte* scratch) const {
    const FilterArray& output = filter_.output;
    for_each_row(results, box.extents, [&](const Position& place, std::byte* row) {
      for_each_run(output, output_offset(box, place), output.strides[columns_], row,
                   box.extents[columns_], [&](const Run& to, const Run& from, Index elements) {
                     const Run native{scratch, to.dtype, 1};
                     kernels_.convert(from, output.is_swapped ? native : to, elements,
                                      filter_.nudge);
                     if (output.is_swapped) copy_swapped(native, to, elements);
                   });
    });
  }

  // Calls body(run of the array, run of the row, elements) for some pixels that lie `step` apart.
  template <class Body>
  void for_each_run(const FilterArray& array, Index offset, Index step, std::byte* row,
                    Index pixels, const Body& body) const {
    const Index channels = blocks_.channels, channel_stride = array.strides.back();
    const auto run = [&](Index first, Index stride) {
      return Run{array.data + first * size_of(array.dtype), array.dtype, stride};
    };
    if (channels > 1 && step == channels * channel_stride) {
      return body(run(offset, channel_stride), Run{row, filter_.accumulator, 1}, pixels * channels);
    }
    for (Index channel = 0; channel < channels; ++channel) {
      body(run(offset + channel * channel_stride, step),
           Run{row + channel * element_bytes_, filter_.accumulator, channels}, pixels);
    }
  }

  void fill(std::byte* row, Index pixels) const {
    const Run value{const_cast<double*>(&filter_.fill), DType::float64, 0};
    kernels_.convert(value, {row, filter_.accumulator, 1}, pixels * blocks_.channels, 0);
  }

  // The earlier passes have filtered what lies beyond a constant border too.
  void refill(std::byte* values, const Box& held, int axis) const {
    if (filter_.borders[axis] != Border::constant) return;
    const auto place_of = [&](Index position) {
      return std::clamp<Index>(position - held.first[axis], 0, held.extents[axis]);
    };
    const Range outside[] = {{0, place_of(0)},
                             {place_of(filter_.input.shape[axis]), held.extents[axis]}};
    for (const Range& range : outside) {
      if (range.begin == range.end) continue;
      const Position extents = held.part(axis, range).extents;
      for_each_row(values + range.begin * blocks_.strides[axis] * element_bytes_, extents,
                   [&](const Position&, std::byte* row) { fill(row, extents[columns_]); });
    }
  }

  void round(std::byte* values, const Position& extents, std::byte* scratch) const {
    const Index length = extents[columns_] * blocks_.channels;
    for_each_row(values, extents, [&](const Position&, std::byte* row) {
      const Run sums{row, filter_.accumulator, 1}, rounded{scratch, filter_.output.dtype, 1};
      kernels_.convert(sums, rounded, length, filter_.nudge);
      kernels_.convert(rounded, sums, length, 0);
    });
  }

  const Filter& filter_;
  const Kernels& kernels_;
  const FilterBlocks blocks_;
  const int columns_ = blocks_.column_axis;
  const Index element_bytes_ = size_of(filter_.accumulator);
  std::vector<PreparedPass> passes_;
  bool writes_in_place_;
  MemoryLayout workspace_;
  Index window_, results_[2] = {}, scratch_;  // byte offsets into a workspace
};

}  // namespace

void run_filter(const Filter& filter, const InstructionSet& set) {
  validate(filter);
  const FloatMode mode;  // for the weights' conversion
  const PreparedFilter prepared(filter, kernels_for(set, filter.accumulator));
  const TaskSet tasks = prepared.tasks();
  parallel_region(is_worth_sharing(tasks), [&](Team& team) {
    team.run(tasks, [&](Index task, Workspace& space) { prepared.run_task(task, space.data()); });
  });
}

}  // namespace convolt
