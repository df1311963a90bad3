#include "algorithms/guard.h"

#include <cmath>
#include <cstring>
#include <span>

namespace convolt {
namespace {

// A block with more doubtful outputs than this is not worth correcting one by one.
constexpr Index kMaxDoubts = 4096;
// As far as the kernels can round a float32.
constexpr double kLargestRounded = 1 << 22;
// So many random weights all but surely show both signs.
constexpr Index kSamples = 16;
// Smaller patches are fewer, but after a ReLU they are more often all zeros by chance.
constexpr double kPatchElements = 25;
// What it costs, per output, to see whether the inputs are mixed.
constexpr double kSignCycles = 0.1;

// Calls body with an unsigned integer as wide as the type. Without its sign bit, such a number
// orders as the float's magnitude does, and float16 needs no conversion.
template <class Body>
bool with_bits(DType dtype, const Body& body) {
  if (dtype == DType::float16) return body(std::uint16_t{});
  if (dtype == DType::float32) return body(std::uint32_t{});
  return body(std::uint64_t{});
}

template <class Bits>
constexpr Bits kSignBit = Bits{1} << (8 * sizeof(Bits) - 1);

template <class Bits>
Bits bits_at(const void* array, Index offset) {
  Bits bits;
  std::memcpy(&bits, static_cast<const Bits*>(array) + offset, sizeof bits);
  return bits;
}

// These two are for the accumulators' dtypes.
double read(DType dtype, const void* array, Index offset) {
  if (dtype == DType::float64) return static_cast<const double*>(array)[offset];
  return static_cast<const float*>(array)[offset];
}

void write(DType dtype, void* array, Index offset, double value) {
  if (dtype == DType::float64) {
    static_cast<double*>(array)[offset] = value;
  } else {
    static_cast<float*>(array)[offset] = float(value);
  }
}

// Most steps are one, and a division would take longer than all else that is done with them.
Index steps_over(Index distance, Index step) {
  return step == 1 ? distance : divide_up(distance, step);
}

// Along one axis, the taps of an output that lie on the image, with the input under the first.
struct Taps {
  Index first, count, position;

  // Of those from `first` on.
  static Taps of(const Dimension& dimension, Index output, Index first = 0) {
    const Index origin = dimension.origin(output), dilation = dimension.dilation;
    if (origin < 0) first = std::max(first, steps_over(-origin, dilation));
    const Index end = std::min(dimension.taps, steps_over(dimension.size - origin, dilation));
    return {first, end - first, origin + first * dilation};
  }
};

// Along one axis, cuts outputs into sets whose members have some inputs in common.
class SharedInputs {
 public:
  // For `count` outputs from `first` on, `step` apart. The step is one or the dilation. A set
  // shares at least `min_taps` taps, or else half of them.
  SharedInputs(const Dimension& dimension, Index first, Index count, Index step, Index min_taps)
      : dimension_(dimension), first_(first), count_(count), step_(step), shift_(dimension.stride) {
    if (dimension.dilation > 1) {
      const Index common = std::gcd(dimension.stride, dimension.dilation);
      phases_ = dimension.dilation / common / step;
      shift_ /= common;
    }
    const Index taps = dimension.taps;
    const Index shared = std::min((taps + 1) / 2, std::max(min_taps, taps / 4));
    members_ = steps_over(taps - shared + 1, shift_);
  }

  // Whether body(shared taps) is true for any set.
  template <class Body>
  bool any(const Body& body) const {
    for (Index phase = 0; phase < std::min(phases_, count_); ++phase) {
      for (Index i = phase; i < count_; i += phases_ * members_) {
        const Index others = std::min(members_, steps_over(count_ - i, phases_)) - 1;
        if (body(Taps::of(dimension_, first_ + i * step_, others * shift_))) return true;
      }
    }
    return false;
  }

 private:
  const Dimension dimension_;
  const Index first_, count_, step_;
  // Outputs `phases_` apart read the same inputs, but `shift_` taps earlier.
  Index phases_ = 1, shift_, members_;
};

// Notes which signs have gone by. A zero has none.
struct Signs {
  bool positive = false, negative = false;

  // Returns whether both have.
  template <class Bits>
  bool add(Bits bits) {
    negative |= bits > kSignBit<Bits>;
    positive |= Bits(bits - 1) < kSignBit<Bits> - 1;
    return positive & negative;
  }
};

// Part of one image, which starts `corner` elements into it.
template <class Bits>
struct Patch {
  static constexpr Index kProbes = 4;

  const View& image;
  Index corner;
  Axes shape;

  // Whether the bits of any element pass the test.
  template <class Test>
  bool any(const Test& test) const {
    // A few neighbours nearly always decide, and taken together they spare mispredicted branches.
    const bool is_deep = shape.channel >= kProbes;
    if (shape.row > 0 && shape.column >= (is_deep ? 1 : kProbes)) {
      const Index step = is_deep ? image.strides.channel : image.strides.column;
      bool passed = false;
#pragma GCC unroll 4
      for (Index i = 0; i < kProbes; ++i)
        passed |= test(bits_at<Bits>(image.data, corner + i * step));
      if (passed) return true;
    }
    for (Index row = 0; row < shape.row; ++row) {
      for (Index column = 0; column < shape.column; ++column) {
        for (Index channel = 0; channel < shape.channel; ++channel) {
          const Index offset = corner + offset_of({0, channel, row, column}, image.strides);
          if (test(bits_at<Bits>(image.data, offset))) return true;
        }
      }
    }
    return false;
  }
};

// A dot product takes its vectors along the columns, so a few taps give way to many channels.
bool sums_along_channels(const Problem& problem) {
  return problem.columns.taps < 8 && problem.group_channels() > problem.columns.taps;
}

// Summing one output on its own.
double repair_cycles(const Problem& problem) {
  const bool turned = sums_along_channels(problem);
  const Index lines = problem.depth() / (turned ? problem.group_channels() : problem.columns.taps);
  const bool adjacent = !turned && problem.input_strides.column * problem.columns.dilation == 1 &&
                        problem.tap_strides().column == 1;
  return 150 + 10.0 * lines + problem.depth() * (adjacent ? 0.25 : 3);
}

double rounding(DType dtype) { return dtype == DType::float64 ? 0x1p-53 : 0x1p-24; }
double smallest_normal(DType dtype) { return dtype == DType::float64 ? 0x1p-1022 : 0x1p-126; }

// Equal channels round alike, so their errors add up: about every ten of them as much again.
double growth(Index channels) { return 1 + channels / 10.0; }

}  // namespace

Guard::Guard(Driver& driver, MemoryLayout& packed, Noise noise, Index filters)
    : driver_(driver),
      problem_(driver.problem_),
      worst_noise_(noise.roundings * rounding(driver.accumulator_) * growth(noise.channels)),
      random_noise_(noise.roundings * rounding(driver.accumulator_) / std::sqrt(problem_.depth())),
      underflow_noise_(noise.roundings * problem_.depth() * smallest_normal(driver.accumulator_)),
      patch_side_(Index(std::ceil(std::sqrt(kPatchElements / problem_.group_channels())))),
      bank_(packed.add(sizeof(Bank))),
      filters_(packed.add(problem_.filters * sizeof(Filter))),
      limits_(driver.workspace_.add(filters * driver.element_bytes_)),
      doubts_(driver.workspace_.add(kMaxDoubts * sizeof(Index))) {
  const Index depth = problem_.depth(), columns = problem_.columns.taps;
  for (Index sample = 0; sample < kSamples; ++sample) {
    const Index k = sample * depth / kSamples, tap = k % problem_.taps();
    const Axes position{0, k / problem_.taps(), tap / columns, tap % columns};
    samples_.push_back(offset_of(position, problem_.tap_strides()));
  }
  // Correcting may take as long as direct summation, which does two vectors in a cycle.
  repairs_per_output_ = 0.5 * depth / driver.kernels_.lanes / repair_cycles(problem_);
  // On normal random data, whose largest value is about five deviations.
  const double chance_of_doubt = 4 * worst_noise_ * std::sqrt(depth);
  looks_for_signs_ = chance_of_doubt * repair_cycles(problem_) > kSignCycles;
}

bool Guard::shows_both_signs(const void* weights, Index filter) const {
  const Index first = problem_.weight_offset({filter});
  return with_bits(problem_.dtypes.weight, [&]<class Bits>(Bits) {
    Signs signs;
    return std::ranges::any_of(
        samples_, [&](Index sample) { return signs.add(bits_at<Bits>(weights, first + sample)); });
  });
}

Guard::Filter Guard::measure(const void* weights, Index filter, std::byte* scratch) const {
  const Kernels& kernels = driver_.kernels_;
  const Axes shape{1, problem_.group_channels(), problem_.rows.taps, problem_.columns.taps};
  const View copy = driver_.array(scratch, 0, planar_strides(shape));
  driver_.move_weights(Direction::packing, weights, {{filter}, shape}, copy);
  const Rows values{scratch, 0, false};
  const auto total = [&] {
    alignas(double) std::byte sum[sizeof(double)];
    kernels.reduce({Function::add, values, sum, 1, problem_.depth(), false, false});
    return read(driver_.accumulator_, sum, 0);
  };
  const double sum = total();
  kernels.map({Function::absolute, values, values, values, 1, problem_.depth()});
  // Both sums round alike, so they are equal if the weights share a sign.
  if (total() != std::abs(sum) || sum == 0) return {};
  const bool whole = kernels.all_integers(copy, shape);
  alignas(double) std::byte one[sizeof(double)];
  write(driver_.accumulator_, one, 0, 1);
  kernels.map({Function::gate, {one, 0, true}, values, values, 1, problem_.depth()});
  const double nonzero_weights = total();
  return {std::abs(sum), whole, nonzero_weights < problem_.depth()};
}

void Guard::classify(const Parameters& parameters, const Memory& packed, Team& team) const {
  Filter* const found = filters(packed);
  std::vector<Index> undecided;
  for (Index filter = 0; filter < problem_.filters; ++filter) {
    found[filter] = {};
    if (!shows_both_signs(parameters.weight, filter)) undecided.push_back(filter);
  }
  const Index count = undecided.size();
  const TaskSet measurements = driver_.task_set(count, double(count) * problem_.depth(),
                                                problem_.depth() * driver_.element_bytes_);
  team.run(measurements, [&](Index task, Workspace& workspace) {
    found[undecided[task]] = measure(parameters.weight, undecided[task], workspace.data());
  });
  Bank bank{};
  for (const Index filter : undecided) {
    bank.one_signed |= found[filter].size > 0;
    bank.whole |= found[filter].whole;
  }
  std::memcpy(packed.data() + bank_, &bank, sizeof bank);
}

// Whether test(patch) is true for any of some patches, of which each output reads a whole one.
template <class Test>
bool Guard::any_shared_inputs(const View& input, const OutputBlock& block, Index group,
                              const Test& test) const {
  const Dimension &rows = problem_.rows, &columns = problem_.columns;
  const SharedInputs down(rows, block.first.row, block.shape.row, block.row_step, patch_side_);
  const SharedInputs across(columns, block.first.column, block.shape.column, block.column_step,
                            patch_side_);
  const Index channels = problem_.group_channels();
  const View image =
      input.at({block.first.image, group * channels}).every(rows.dilation, columns.dilation);
  return with_bits(problem_.dtypes.input, [&]<class Bits>(Bits) {
    // Finding a set takes longer than testing it, so a batch of columns serves all rows.
    std::array<Taps, 32> batch;
    std::size_t count = 0;
    const auto test_batch = [&] {
      const std::span sets(batch.data(), std::exchange(count, 0));
      return down.any([&](const Taps& y) {
        for (const Taps& x : sets) {
          const Index corner = offset_of({0, 0, y.position, x.position}, input.strides);
          if (test(Patch<Bits>{image, corner, {1, channels, y.count, x.count}})) return true;
        }
        return false;
      });
    };
    const auto add = [&](const Taps& x) {
      batch[count++] = x;
      return count == batch.size() && test_batch();
    };
    return across.any(add) || test_batch();
  });
}

bool Guard::may_be_quiet(const View& input, const OutputBlock& block, Index group,
                         const TileInputs& inputs) const {
  if (inputs.largest == 0) return false;  // nothing but zeros makes no noise
  alignas(double) std::byte threshold[sizeof(double)];
  write(driver_.accumulator_, threshold, 0, inputs.quiet());
  if (problem_.dtypes.converts_input()) {
    const Axes run{.column = 1};
    driver_.kernels_.copy({threshold, driver_.accumulator_, run},
                          {threshold, problem_.dtypes.input, run}, {1, 1, 1, 1});
  }
  return any_shared_inputs(input, block, group, [&]<class Bits>(const Patch<Bits>& patch) {
    const Bits quiet = bits_at<Bits>(threshold, 0);
    return !patch.any([&](Bits bits) { return Bits(bits & ~kSignBit<Bits>) > quiet; });
  });
}

bool Guard::is_mixed(const View& input, const OutputBlock& block, Index group) const {
  return looks_for_signs_ && !any_shared_inputs(input, block, group, [](const auto& patch) {
           Signs signs;
           return !patch.any([&](auto bits) { return signs.add(bits); });
         });
}

double Guard::noise(const Filter& filter, const TileInputs& inputs) const {
  if (filter.size == 0 || inputs.largest == 0) return 0;
  // A sum of products of both signs may have either sign. It is zero only if they cancel, and
  // chance brings so many near zero that the worst noise would make far too many doubtful.
  const bool has_both_signs = inputs.mixed && !filter.has_zeros;
  const double share = has_both_signs ? random_noise_ : worst_noise_;
  return share * inputs.largest * filter.size + underflow_noise_;
}

bool Guard::is_exact(const Memory& packed, Index filter, const TileInputs& inputs) const {
  const Filter& found = filters(packed)[filter];
  // Adding a large bias may double the error.
  const double bound = inputs.largest * found.size;
  return found.whole && inputs.whole && bound < kLargestRounded && worst_noise_ * bound < 0.25;
}

bool Guard::needs_no_correction(const Memory& packed, Index filter, const TileInputs& inputs,
                                double smallest, const void* bias) const {
  const Filter& found = filters(packed)[filter];
  if (found.size == 0) return true;
  const bool may_round = found.whole && inputs.whole;
  return !may_round && read(driver_.accumulator_, bias, 0) == 0 && smallest >= noise(found, inputs);
}

double Guard::sum_directly(const Sources& sources, const Axes& output) const {
  const Taps y = Taps::of(problem_.rows, output.row), x = Taps::of(problem_.columns, output.column);
  if (y.count <= 0 || x.count <= 0) return 0;
  const Index channels = problem_.group_channels();
  const Index first_channel = output.channel / problem_.group_filters() * channels;
  View inputs = sources.input.at({output.image, first_channel, y.position, x.position})
                    .every(problem_.rows.dilation, problem_.columns.dilation);
  View weights = View{const_cast<void*>(sources.parameters.weight), problem_.dtypes.weight,
                      problem_.tap_strides()}
                     .shifted(problem_.weight_offset({output.channel, 0, y.first, x.first}));
  Axes shape{1, channels, y.count, x.count};
  if (sums_along_channels(problem_)) {
    for (Axes* axes : {&shape, &inputs.strides, &weights.strides}) {
      std::swap(axes->channel, axes->column);
    }
  }
  return driver_.kernels_.dot(inputs, weights, shape);
}

bool Guard::correct(const Sources& sources, const OutputBlock& block, const TileInputs* inputs,
                    SumsJob job, std::byte* workspace) const {
  const DType dtype = driver_.accumulator_;
  std::byte* const limits = workspace + limits_;
  job.limits = limits;
  // Returns whether any limit is above zero.
  const auto set_limits = [&](const auto& limit_of) {
    const Index group_filters = problem_.group_filters();
    const TileInputs* group = inputs;
    Index in_group = block.shape.channel > 1 ? block.first.channel % group_filters : 0;
    bool any = false;
    for (Index i = 0; i < block.shape.channel; ++i) {
      const double limit = limit_of(block.first.channel + i, *group);
      write(dtype, limits, i, limit);
      any |= limit > 0;
      if (++in_group == group_filters) {
        in_group = 0;
        ++group;
      }
    }
    return any;
  };
  // Rounding mostly gives the exact sum even where it is not sure to.
  const auto rounds = [&](Index filter, const TileInputs& group) {
    const Filter& found = filters(sources.packed)[filter];
    return found.whole && group.whole && group.largest * found.size < kLargestRounded;
  };
  const auto inexact_noise = [&](Index filter, const TileInputs& group) {
    if (is_exact(sources.packed, filter, group)) return 0.0;
    return noise(filters(sources.packed)[filter], group);
  };
  if (bank(sources.packed).whole && set_limits(rounds)) driver_.kernels_.round_sums(job);
  if (!set_limits(inexact_noise) && !job.reach) return true;

  // Even a small block gets a few repairs, since chance alone brings a sum near zero.
  const Index room = std::min(kMaxDoubts, 4 + Index(elements(block.shape) * repairs_per_output_));
  Index* const doubts = reinterpret_cast<Index*>(workspace + doubts_);
  const Index count = driver_.kernels_.find_doubts(job, doubts, room);
  if (count > room) return false;
  for (const Index number : std::span(doubts, count)) {
    const Index in_run = number % job.length, run = number / job.length % job.runs;
    const Index row = number / job.length / job.runs;
    // The sums of one filter lie a stride apart, with unwanted ones between them.
    if (job.is_one_filter && in_run % problem_.columns.stride) continue;
    const Index filter = job.is_one_filter ? 0 : in_run;
    const Index column = job.is_one_filter ? in_run / problem_.columns.stride : run;
    const double sum = sum_directly(sources, {block.first.image, block.first.channel + filter,
                                              block.first.row + row * block.row_step,
                                              block.first.column + column * block.column_step});
    write(dtype, job.sums, row * job.row_step + run * job.run_step + in_run,
          sum + read(dtype, job.biases, filter));
  }
  return true;
}

}  // namespace convolt
