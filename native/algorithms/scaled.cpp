// A float32 layer on 16-bit integers. The inputs under an output, its *patch*, are cut into
// segments. Each is scaled to a fixed length and rounded, and so is each segment of each filter.
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "algorithms/direct.h"
#include "kernels/instruction_sets.h"

namespace convolt {
namespace {

// The promise: no error above this share of the largest output.
constexpr double kAllowedError = 1e-3;
// Rounding leaves each element an error of 1/sqrt(12) steps, and few of a million sums are off by
// more than five such deviations.
constexpr double kErrorInSteps = 5 * 0.29;
// Patches are gathered for so many outputs at a time, which stay in L1 or L2.
constexpr Index kGatheredPatches = 32;

class Scaled final : public Direct {
 public:
  Scaled(const Problem& problem, const Kernels& kernels, const ScaledTiling& tiling, double cycles)
      : Direct(problem.as_pairs(), kernels, tiling.words, cycles,
               room_for_scales(problem, kernels, tiling.words)),
        floats_(problem, kernels) {
    weight_scales_ = packed_.add(segments_ * padded_filters_ * element_bytes_);
    noise_ = packed_.add(segments_ * element_bytes_);
    if (!problem.has_patches_in_place()) {
      patches_ = workspace_.add(checked_product({kGatheredPatches, patch_step_, element_bytes_}));
    }
  }

  Memory pack(const Parameters& parameters, Team& team) const override {
    Memory packed = Direct::pack(parameters, team);
    // For each segment, the largest error of an output for each unit of the input's scale.
    for (Index segment = 0; segment < segments_; ++segment) {
      float largest = 0;
      for (const float noise : std::span(floats(packed, filter_noise_) + segment * problem_.filters,
                                         problem_.filters)) {
        if (!(noise <= largest) && !std::isnan(largest)) largest = noise;
      }
      floats(packed, noise_)[segment] = largest;
    }
    return packed;
  }

  // If the outputs are too small beside their inputs and weights, all are computed again in floats.
  void review(const Operands& operands) const override {
    const std::uint64_t worst = operands.worst_noise;
    const double wanted = std::bit_cast<float>(std::uint32_t(worst >> 32)) / kAllowedError;
    const Axes shape = problem_.output_shape();
    const Index lines = shape.image * shape.row, parts = divide_up(shape.column, kGatheredPatches);
    // The largest outputs are most likely where the noise is.
    for (Index step = 0; step < lines * parts; ++step) {
      const Index part = (std::uint32_t(worst) + step) % (lines * parts), line = part / parts;
      const Axes first{line / shape.row, 0, line % shape.row, part % parts * kGatheredPatches};
      const Index count = std::min(kGatheredPatches, shape.column - first.column);
      const double found =
          kernels_.largest(operands.output.view.at(first), {1, shape.channel, 1, count});
      if (std::isfinite(found) && found >= wanted) return;
    }
    for (Index image = 0; image < shape.image; ++image) {
      operands.repairs.mark({{image}, {1, shape.channel, shape.row, shape.column}});
    }
  }

  // A repair needs the residual as it was.
  bool adds_in_place() const override { return false; }

  std::string packing_key() const override {
    return Direct::packing_key() + ", scaled by " + std::to_string(tiling_.depth);
  }

 private:
  // The layer itself, whose inputs the window's copy gathers.
  struct FloatLayer : Driver {
    FloatLayer(const Problem& problem, const Kernels& kernels) : Driver(problem, kernels, 0) {}
    Index task_count() const override { return 0; }
    using Driver::load_window;
    using Driver::problem_;
  };

  static Index room_for_scales(const Problem& problem, const Kernels& kernels,
                               const DirectTiling& tiling) {
    const Index words = divide_up(problem.depth(), 2), segments = divide_up(words, tiling.depth);
    return round_up(words, kernels.lanes) - words + round_up(segments, kernels.lanes);
  }

  static float* floats(const Memory& packed, Index offset) {
    return reinterpret_cast<float*>(packed.data() + offset);
  }

  const Problem& layer() const override { return floats_.problem_; }
  const int* max_slots() const override { return integers_.max_slots; }

  void pack_chunk(const Parameters& parameters, const Chunk& chunk,
                  const Memory& packed) const override {
    const Problem& layer = floats_.problem_;
    const Index size = chunk.width * panels_.unit;
    pack_bias(parameters, chunk.first_filter, chunk.filters, biases(packed, chunk),
              chunk.panels * size);
    const float* all = static_cast<const float*>(parameters.weight);
    for (Index number = 0; number < chunk.panels * size; ++number) {
      const Index filter = chunk.first_filter + number;
      auto* lane = static_cast<std::int16_t*>(
          weights(packed, chunk).at({number / size, number % size}).data);
      for (Index segment = 0; segment < segments_; ++segment) {
        const Index first = 2 * segment * tiling_.depth;
        const Index count = std::min(2 * tiling_.depth, length_ - first);
        float values[kMaxScaledLength + 1] = {};
        for (Index at = 0; at < count && number < chunk.filters;) {
          const Index tap = (first + at) / layer.channels, channel = (first + at) % layer.channels;
          const float* from = all + layer.weight_offset({filter, channel, tap / layer.columns.taps,
                                                         tap % layer.columns.taps});
          for (const Index end = std::min(count, at + layer.channels - channel); at < end; ++at) {
            values[at] = *from;
            from += layer.weight_strides.channel;
          }
        }
        const auto [step, noise] =
            round_weights({values, std::size_t(round_up(count, 2))}, lane + first * size, 2 * size);
        floats(packed, weight_scales_)[segment * padded_filters_ + filter] = step;
        if (number < chunk.filters) {
          floats(packed, filter_noise_)[segment * problem_.filters + filter] = noise;
        }
      }
    }
  }

  // Returns what a step stands for, and the noise of a sum for each unit of the input's scale.
  static std::pair<float, float> round_weights(std::span<const float> values, std::int16_t* to,
                                               Index word_step) {
    double squares = 0, largest = 0;
    for (const double value : values) {
      squares += value * value;
      largest = std::max(largest, std::abs(value));
    }
    const double length = std::sqrt(squares);
    const float step = float(std::max(length / kWeightLength, largest / kInputLength));
    const bool is_usable = std::isnormal(step) && std::isfinite(length);
    const double factor = is_usable ? 1.0 / step : 0;
    for (std::size_t at = 0; at < values.size(); ++at) {
      const double steps = is_usable ? values[at] * factor : 0;
      to[at / 2 * word_step + at % 2] = std::int16_t(steps + std::copysign(0.5, steps));
    }
    if (!is_usable) return {0, squares == 0 ? 0 : NAN};
    return {step, kErrorInSteps * std::hypot(length, kInputLength * step)};
  }

  void load(const Operands& operands, const Axes& corner, const Axes& shape, const View& window,
            bool, std::byte* workspace) const override {
    const Problem& layer = floats_.problem_;
    for (Index image = 0; image < shape.image; ++image) {
      for (Index row = 0; row < shape.row; ++row) {
        for (Index column = 0; column < shape.column; column += kGatheredPatches) {
          const Index count = std::min(kGatheredPatches, shape.column - column);
          const Axes first{corner.image + image, 0, corner.row + row, corner.column + column};
          const View patches =
              layer.has_patches_in_place()
                  ? operands.sources.input.every(layer.rows.stride, layer.columns.stride).at(first)
                  : gather(operands.sources.input, first, count, workspace);
          const View words = window.at({image, 0, row, column});
          round_patches(patches, count, words);
          note_noise(operands, first, count, words);
        }
      }
    }
  }

  View gather(const View& input, const Axes& first, Index count, std::byte* workspace) const {
    const Problem& layer = floats_.problem_;
    const Dimension &rows = layer.rows, &columns = layer.columns;
    const View patches = array(workspace, patches_, {0, 1, 0, patch_step_});
    for (Index tap = 0; tap < layer.taps(); ++tap) {
      floats_.load_window(
          input.at({first.image}), {rows.origin(first.row) + tap / columns.taps * rows.dilation, 1},
          {columns.origin(first.column) + tap % columns.taps * columns.dilation, columns.stride},
          patches.shifted(tap * layer.channels), {1, layer.channels, 1, count});
    }
    return patches;
  }

  void round_patches(const View& patches, Index count, const View& words) const {
    for (Index segment = 0; segment < segments_; ++segment) {
      const Index first = segment * tiling_.depth;
      integers_.scale({.input = static_cast<const float*>(patches.data) + 2 * first,
                       .input_step = patches.strides.column,
                       .rows = count,
                       .length = std::min(2 * tiling_.depth, length_ - 2 * first),
                       .words = static_cast<std::uint32_t*>(words.data) + first,
                       .scales = static_cast<float*>(words.data) + first_scale_ + segment,
                       .step = words.strides.column});
    }
  }

  // Keeps the largest noise with its place, and leaves patches without a scale to a repair.
  void note_noise(const Operands& operands, const Axes& first, Index count,
                  const View& words) const {
    const float* noise = floats(operands.sources.packed, noise_);
    double worst = 0;
    for (Index patch = 0; patch < count; ++patch) {
      const float* scales =
          static_cast<const float*>(words.at({.column = patch}).data) + first_scale_;
      double squares = 0;
      for (Index segment = 0; segment < segments_; ++segment) {
        const double error = double(scales[segment]) * noise[segment];
        squares += error * error;
      }
      if (squares < kHugeNoise * kHugeNoise) {
        worst = std::max(worst, squares);
      } else {
        operands.repairs.mark({{first.image, 0, first.row, first.column + patch}, {1, 1, 1, 1}});
      }
    }
    const Index parts = divide_up(problem_.columns.outputs(), kGatheredPatches);
    const Index part = (first.image * problem_.rows.outputs() + first.row) * parts +
                       first.column / kGatheredPatches;
    const std::uint64_t entry = std::uint64_t(std::bit_cast<std::uint32_t>(float(std::sqrt(worst))))
                                    << 32 |
                                std::uint32_t(part);
    std::uint64_t before = operands.worst_noise.load(std::memory_order_relaxed);
    while (before < entry && !operands.worst_noise.compare_exchange_weak(before, entry)) {
    }
  }

  void multiply(TileJob& job, const Memory& packed, const Chunk& chunk,
                Index segment) const override {
    job.input_scales = static_cast<const float*>(job.input) + first_scale_ + segment;
    job.weight_scales =
        floats(packed, weight_scales_) + segment * padded_filters_ + chunk.first_filter;
    integers_.multiply_scaled(job);
  }

  // With more, the sums themselves may overflow.
  static constexpr double kHugeNoise = 1e32;

  const FloatLayer floats_;
  const IntegerKernels& integers_ = integers_beside(kernels_);
  const Index length_ = floats_.problem_.depth(), patch_step_ = spread(length_);
  const Index segments_ = divide_up(problem_.channels, tiling_.depth);
  const Index first_scale_ =
      round_up(problem_.channels, kernels_.lanes);  // within a window's pixel
  const Index padded_filters_ = round_up(problem_.filters, kernels_.lanes);
  // Byte offsets into the packed weights, and into a workspace.
  Index weight_scales_ = 0, noise_ = 0;
  Index filter_noise_ = packed_.add(segments_ * problem_.filters * element_bytes_);
  Index patches_ = 0;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const ScaledTiling& tiling, double cycles, bool) {
  return std::make_unique<Scaled>(problem, kernels, tiling, cycles);
}

}  // namespace convolt
