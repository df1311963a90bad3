// Direct convolution of a quantized layer. A word holds four bytes, two 16-bit integers, or one
// integer as a float, whose sums are exact below 2^24.
#include <bit>
#include <cstring>

#include "algorithms/direct.h"
#include "algorithms/quantizer.h"
#include "kernels/instruction_sets.h"

namespace convolt {
namespace {

class QuantizedDirect final : public Direct {
 public:
  QuantizedDirect(const Problem& problem, const Kernels& kernels, const QuantizedTiling& tiling,
                  double cycles)
      : Direct(in_words(problem, tiling.per_word), kernels, tiling.words, cycles),
        quantizer_(problem, integers_beside(kernels), tiling.per_word, packed_) {}

  Memory pack(const Parameters& parameters, Team& team) const override {
    Memory packed(packed_bytes());
    quantizer_.clear_tables(packed);
    pack_chunks(parameters, packed, team);
    return packed;
  }

  std::string packing_key() const override {
    return Direct::packing_key() + ", words of " + std::to_string(quantizer_.per_word);
  }

 private:
  const Problem& layer() const override { return quantizer_.problem; }
  const int* max_slots() const override {
    return quantizer_.per_word == 1 ? kernels_.max_slots : quantizer_.kernels.max_slots;
  }

  void pack_chunk(const Parameters& parameters, const Chunk& chunk,
                  const Memory& packed) const override {
    const Index size = chunk.width * panels_.unit;
    std::memset(biases(packed, chunk).data, 0, chunk.panels * size * element_bytes_);
    const Problem& problem = quantizer_.problem;
    const Index per_word = quantizer_.per_word, channel_step = problem.weight_strides.channel;
    const Index channels = problem.group_channels();
    for (Index number = 0; number < chunk.panels * size; ++number) {
      const Index filter = chunk.first_filter + number;
      const View lane = weights(packed, chunk).at({number / size, number % size});
      Index sum = 0;
      for (Index tap = 0; tap < problem.taps(); ++tap) {
        const Index first = problem.weight_offset(
            {filter, 0, tap / problem.columns.taps, tap % problem.columns.taps});
        for (Index word = 0; word < problem_.group_channels(); ++word) {
          const Index count = number < chunk.filters ? channels - word * per_word : 0;
          std::uint32_t bits = 0;
          for (Index part = 0; part < std::min(per_word, count); ++part) {
            const int value =
                quantizer_.weight(parameters, first + (word * per_word + part) * channel_step);
            bits |= placed(value, part);
            sum += value;
          }
          static_cast<std::uint32_t*>(lane.data)[weight_index(word, tap) * size] = bits;
        }
      }
      if (number < chunk.filters) quantizer_.pack_filter(parameters, filter, sum, packed);
    }
  }

  // The bits of a weight as this part of a word.
  std::uint32_t placed(int value, Index part) const {
    if (quantizer_.per_word == 1) return std::bit_cast<std::uint32_t>(float(value));
    if (quantizer_.per_word == 2) return std::uint32_t(std::uint16_t(value)) << 16 * part;
    return std::uint32_t(std::uint8_t(value)) << 8 * part;
  }

  void load(const Operands& operands, const Axes& corner, const Axes& shape, const View& window,
            bool has_zeros, std::byte*) const override {
    window_.load(quantizer_.input_in_words(operands.sources.input), corner, shape, window,
                 has_zeros);
  }
  void copy_to_window(const View& input, const View& window, const Axes& shape) const override {
    quantizer_.copy(input, window, shape);
  }
  void pad_window(const View& window, const Axes& shape) const override {
    quantizer_.pad(window, shape);
  }

  void multiply(TileJob& job, const Memory&, const Chunk&, Index) const override {
    if (quantizer_.per_word == 1) return kernels_.multiply(tiling_.lanes, job);
    const IntegerKernels& integers = quantizer_.kernels;
    job.epilogue.bias = nullptr;
    (quantizer_.per_word == 2 ? integers.multiply_pairs : integers.multiply_quads)(job);
  }

  void finish_block(const View& sums, const Output& output, const Axes& shape, const Chunk& chunk,
                    const Memory& packed) const override {
    quantizer_.store(sums, output, shape, chunk.first_filter, packed);
  }

  const Quantizer quantizer_;
};

}  // namespace

AlgorithmPointer make_algorithm(const Problem& problem, const Kernels& kernels,
                                const QuantizedTiling& tiling, double cycles, bool) {
  return std::make_unique<QuantizedDirect>(problem, kernels, tiling, cycles);
}

}  // namespace convolt
