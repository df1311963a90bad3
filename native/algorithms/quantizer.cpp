#include "algorithms/quantizer.h"

#include <cstring>

namespace convolt {
namespace {

int subtracted_from_inputs(const Problem& problem, const IntegerKernels& kernels, Index per_word) {
  if (per_word < 4) return problem.quantization->zero_point;
  const bool is_signed = problem.dtypes.input == DType::int8;
  return 128 * (kernels.quads_are_signed - is_signed);
}

}  // namespace

Problem in_words(const Problem& problem, Index per_word) {
  Problem words = problem;
  words.channels = problem.groups * divide_up(problem.group_channels(), per_word);
  // It is never read in place, so the strides only tell that the channels come last.
  words.input_strides.column = std::max<Index>(2, problem.input_strides.column);
  words.output_strides.column = std::max<Index>(2, problem.output_strides.column);
  if (problem.dtypes.output == DType::float32) words.dtypes.output = DType::int32;
  return words;
}

Quantizer::Quantizer(const Problem& given, const IntegerKernels& integers, Index elements_per_word,
                     MemoryLayout& packed)
    : problem(given),
      kernels(integers),
      per_word(elements_per_word),
      table_bytes_(4 * (problem.filters + kernels.lanes)),
      offsets_(packed.add(table_bytes_)),
      scales_(packed.add(table_bytes_)),
      subtracted_(subtracted_from_inputs(problem, kernels, per_word)),
      remaining_zero_point_(problem.quantization->zero_point - subtracted_) {}

int Quantizer::weight(const Parameters& parameters, Index offset) const {
  if (problem.dtypes.weight == DType::int8) {
    return static_cast<const std::int8_t*>(parameters.weight)[offset];
  }
  return static_cast<const std::int16_t*>(parameters.weight)[offset];
}

void Quantizer::clear_tables(const Memory& packed) const {
  for (const Index table : {offsets_, scales_}) std::memset(packed.data() + table, 0, table_bytes_);
}

void Quantizer::pack_filter(const Parameters& parameters, Index filter, Index weight_sum,
                            const Memory& packed) const {
  QuantizedBias bias;
  if (parameters.bias) bias = static_cast<const QuantizedBias*>(parameters.bias)[filter];
  reinterpret_cast<std::int32_t*>(packed.data() + offsets_)[filter] =
      std::int32_t(bias.offset - remaining_zero_point_ * weight_sum);
  reinterpret_cast<float*>(packed.data() + scales_)[filter] = bias.scale;
}

View Quantizer::input_in_words(View input) const {
  input.strides.channel = per_word;
  return input;
}

void Quantizer::copy(const View& input, const View& window, const Axes& shape) const {
  const DType dtype = per_word == 1 ? DType::float32 : per_word == 2 ? DType::int16 : DType::uint8;
  const Axes& steps = window.strides;
  const View narrow{window.data,
                    dtype,
                    {steps.image * per_word, 1, steps.row * per_word, steps.column * per_word}};
  // Only a layer of one group can end within a word.
  const Index channels = std::min(shape.channel * per_word, problem.channels);
  kernels.widen({input, narrow, {shape.image, channels, shape.row, shape.column}, subtracted_});
}

void Quantizer::pad(const View& window, const Axes& shape) const {
  const Index row_bytes = (shape.column - 1) * window.strides.column * 4 + shape.channel * 4;
  for (Index image = 0; image < shape.image; ++image) {
    for (Index row = 0; row < shape.row; ++row) {
      std::memset(window.at({image, 0, row}).data, remaining_zero_point_, row_bytes);
    }
  }
}

void Quantizer::store(const View& sums, const Output& output, const Axes& shape, Index filter,
                      const Memory& packed) const {
  const auto has_even_rows = [&](const Axes& strides) {
    return strides.row == shape.column * strides.column;
  };
  const bool is_one_run = has_even_rows(sums.strides) && has_even_rows(output.view.strides);
  const Index runs = is_one_run ? 1 : shape.row;
  for (Index image = 0; image < shape.image; ++image) {
    for (Index run = 0; run < runs; ++run) {
      const Output target = output.at({image, 0, run});
      kernels.requantize(
          {.sums = sums.at({image, 0, run}).data,
           .has_float_sums = per_word == 1,
           .sums_step = sums.strides.column,
           .output = target.view.data,
           .dtype = problem.dtypes.output,
           .residual = target.epilogue.residual,
           .output_step = target.view.strides.column,
           .rows = shape.row / runs * shape.column,
           .columns = shape.channel,
           .offsets = reinterpret_cast<const std::int32_t*>(packed.data() + offsets_) + filter,
           .scales = reinterpret_cast<const float*>(packed.data() + scales_) + filter,
           .requantization = &problem.quantization->requantization});
    }
  }
}

}  // namespace convolt
