// ConvolutionProblem, Convolution, PackedWeights and WeightGradient.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "kernels/instruction_sets.h"
#include "program/convolution.h"
#include "program/weight_gradient.h"

namespace convolt {
namespace {

using namespace nb::literals;

template <std::size_t Count>
using Numbers = std::array<Index, Count>;

Dimension to_dimension(const Numbers<6>& numbers) {
  const auto [size, taps, stride, dilation, before, after] = numbers;
  return {size, taps, stride, dilation, before, after};
}

Axes to_axes(const Index* numbers) { return {numbers[0], numbers[1], numbers[2], numbers[3]}; }

// The zero point, the lowest byte and the highest, all in the range of uint8.
Rounding to_rounding(const std::array<std::uint8_t, 3>& bytes) {
  const auto [zero_point, low, high] = bytes;
  return {float(low - zero_point), float(high - zero_point), zero_point};
}

void construct_quantization(Quantization* self, std::int16_t zero_point, Index largest_sum,
                            std::array<std::uint8_t, 3> rounding,
                            std::optional<std::array<std::uint8_t, 256>> table,
                            std::array<float, 2> scales, std::array<std::uint8_t, 2> zero_points,
                            std::array<std::uint8_t, 3> sum_rounding) {
  Requantization how{
      to_rounding(rounding), table.has_value(),        {}, scales[0], scales[1], zero_points[0],
      zero_points[1],        to_rounding(sum_rounding)};
  if (table) std::ranges::copy(*table, how.table);
  new (self) Quantization{zero_point, largest_sum, how};
}

void construct_problem(Problem* self, Index images, Index channels, Index filters, Index groups,
                       Numbers<6> rows, Numbers<6> columns, DType input_dtype, DType weight_dtype,
                       DType output_dtype, Numbers<4> input_strides, Numbers<4> output_strides,
                       Numbers<5> weight_strides, bool reverses_taps, Function activation,
                       double activation_parameter, Index other_weight_bytes,
                       std::optional<Quantization> quantization) {
  const Problem problem{
      .images = images,
      .channels = channels,
      .filters = filters,
      .groups = groups,
      .rows = to_dimension(rows),
      .columns = to_dimension(columns),
      .dtypes = DTypes::of(input_dtype, weight_dtype, output_dtype),
      .input_strides = to_axes(input_strides.data()),
      .output_strides = to_axes(output_strides.data()),
      .weight_strides = to_axes(weight_strides.data() + 1),
      .group_stride = weight_strides[0],
      .reverses_taps = reverses_taps,
      .activation = Activation::of(activation, activation_parameter),
      .other_weight_bytes = other_weight_bytes,
      .quantization = quantization ? std::make_shared<Quantization>(*quantization) : nullptr};
  problem.validate();
  new (self) Problem(problem);
}

void construct_convolution(Convolution* self, const Problem& problem, const std::string& algorithm,
                           bool packs_each_call, const std::string& set) {
  new (self) Convolution(problem, instruction_set(set), {algorithm, packs_each_call});
}

PackedWeights pack(const Convolution& self, nb::handle weight, nb::handle bias) {
  const Buffer weight_buffer = owning_buffer(weight), bias_buffer = owning_buffer(bias);
  const WithoutGil unlocked(self.may_take_long());
  return self.pack(weight_buffer, bias_buffer);
}

void run(const Convolution& self, const PackedWeights& packed, nb::handle x, nb::handle out) {
  const BorrowedArray input(x), output(out);
  const WithoutGil unlocked(self.may_take_long());
  self.run(packed, input.buffer(), output.buffer());
}

auto list_candidates(const Convolution& self) {
  std::vector<std::tuple<const char*, const char*, double, double>> rows;
  for (const Candidate& one : self.candidates()) {
    rows.emplace_back(one.algorithm, one.kernel, one.cycles, one.packing_cycles);
  }
  return rows;
}

void construct_weight_gradient(WeightGradient* self, const Problem& problem,
                               const std::string& algorithm, const std::string& set) {
  require(!problem.quantization, "a quantized layer has no gradient");
  new (self) WeightGradient(problem, instruction_set(set), algorithm);
}

auto list_gradient_candidates(const WeightGradient& self) {
  std::vector<std::tuple<const char*, double, Index, Index, Index, Index>> rows;
  for (const auto& [kernel, tiling, cycles] : self.candidates()) {
    rows.emplace_back(kernel, cycles, tiling.panels().chunk_filters(), tiling.piece_channels(),
                      tiling.blocks.total, tiling.blocks.parts);
  }
  return rows;
}

}  // namespace

void bind_convolution(nb::module_& module) {
  nb::class_<Quantization>(module, "Quantization")
      .def("__init__", construct_quantization, nb::kw_only(), "zero_point"_a, "largest_sum"_a,
           "rounding"_a, "table"_a.none(), "sum_scales"_a, "sum_zero_points"_a, "sum_rounding"_a);

  nb::class_<Problem>(module, "ConvolutionProblem")
      .def("__init__", construct_problem, nb::kw_only(), "images"_a, "channels"_a, "filters"_a,
           "groups"_a, "rows"_a, "columns"_a, "input_dtype"_a, "weight_dtype"_a, "output_dtype"_a,
           "input_strides"_a, "output_strides"_a, "weight_strides"_a, "reverses_taps"_a,
           "activation"_a, "activation_parameter"_a, "other_weight_bytes"_a,
           "quantization"_a = nb::none());

  nb::class_<PackedWeights>(module, "PackedWeights", nb::is_weak_referenceable());

  nb::class_<Convolution>(module, "Convolution")
      .def("__init__", construct_convolution, "problem"_a, "algorithm"_a, "packs_each_call"_a,
           "instruction_set"_a)
      .def("pack", pack, "weight"_a, "bias"_a.none())
      .def("run", run)
      .def_prop_ro("packing_key", &Convolution::packing_key)
      .def_prop_ro("takes_residual", &Convolution::takes_residual)
      .def_prop_ro("candidates", list_candidates)
      .def_prop_ro("task_count",
                   [](const Convolution& self) { return self.tasks(available_threads()).count; })
      .def_prop_ro("adds_in_place",
                   [](const Convolution& self) { return self.algorithm().adds_in_place(); })
      .def_prop_ro("instruction_set",
                   [](const Convolution& self) { return self.instruction_set().name; })
      .def_prop_ro("tiling", [](const Convolution& self) { return self.algorithm().describe(); })
      .def_prop_ro("packed_bytes",
                   [](const Convolution& self) { return self.algorithm().packed_bytes(); })
      .def_prop_ro("workspace_bytes",
                   [](const Convolution& self) { return self.algorithm().workspace_bytes(); });

  nb::class_<WeightGradient>(module, "WeightGradient")
      .def("__init__", construct_weight_gradient, "problem"_a, "algorithm"_a, "instruction_set"_a)
      .def_prop_ro("candidates", list_gradient_candidates)
      .def_prop_ro("workspace_bytes",
                   [](const WeightGradient& self) { return self.algorithm().workspace_bytes(); });
}

}  // namespace convolt
