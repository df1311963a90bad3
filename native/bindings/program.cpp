// The instructions, and the program that runs them.
#include "program/program.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "kernels/instruction_sets.h"

namespace convolt {
namespace {

using namespace nb::literals;

using TableTuple = std::tuple<Sizes, Sizes, std::vector<double>>;
using WeightsTuple = std::tuple<OperandTuple, std::optional<OperandTuple>>;
using PackedPointer = std::shared_ptr<const PackedWeights>;
using Pairs = std::vector<std::pair<Index, Index>>;

std::optional<Operand> to_optional_operand(std::optional<OperandTuple> tuple) {
  if (!tuple) return {};
  return to_operand(std::move(*tuple));
}

TapTable to_table(TableTuple tuple) {
  auto& [starts, positions, weights] = tuple;
  return {std::move(starts), std::move(positions), std::move(weights)};
}

Region to_region(const Pairs& pairs) {
  Region region;
  for (const auto& [begin, end] : pairs) region.push_back({begin, end});
  return region;
}

Pairs to_pairs(const Region& region) {
  Pairs pairs;
  for (const auto& [begin, end] : region) pairs.emplace_back(begin, end);
  return pairs;
}

void construct_convolution(ConvolutionInstruction* self,
                           std::shared_ptr<const Convolution> convolution,
                           std::variant<PackedPointer, WeightsTuple, Index> weights, OperandTuple x,
                           OperandTuple out, std::optional<OperandTuple> residual) {
  ConvolutionInstruction instruction{std::move(convolution),
                                     {},
                                     to_operand(std::move(x)),
                                     to_operand(std::move(out)),
                                     to_optional_operand(std::move(residual))};
  if (auto* tuple = std::get_if<WeightsTuple>(&weights)) {
    auto& [weight, bias] = *tuple;
    instruction.weights =
        WeightOperands{to_operand(std::move(weight)), to_optional_operand(std::move(bias))};
  } else if (const auto* index = std::get_if<Index>(&weights)) {
    instruction.weights = *index;
  } else {
    instruction.weights = std::get<PackedPointer>(weights);
  }
  new (self) ConvolutionInstruction(std::move(instruction));
}

void construct_weight_gradient(WeightGradientInstruction* self,
                               std::shared_ptr<const WeightGradient> weight_gradient,
                               OperandTuple x, OperandTuple gradient, OperandTuple out) {
  new (self) WeightGradientInstruction{std::move(weight_gradient), to_operand(std::move(x)),
                                       to_operand(std::move(gradient)), to_operand(std::move(out))};
}

void construct_map(MapInstruction* self, Sizes shape, std::vector<OperandTuple> inputs,
                   OperandTuple out, std::vector<std::tuple<Function, Index, Index, Index>> code,
                   Function reduction, std::vector<std::uint8_t> table) {
  MapInstruction map{std::move(shape), {}, to_operand(std::move(out)), {}, reduction,
                     std::move(table)};
  for (OperandTuple& input : inputs) map.inputs.push_back(to_operand(std::move(input)));
  for (const auto& [function, first, second, target] : code) {
    map.code.push_back({function, first, second, target});
  }
  new (self) MapInstruction(std::move(map));
}

void construct_resample(ResampleInstruction* self, Index images, Index channels, TableTuple rows,
                        TableTuple columns, OperandTuple x, OperandTuple out, bool takes_max) {
  new (self) ResampleInstruction{images,
                                 channels,
                                 to_table(std::move(rows)),
                                 to_table(std::move(columns)),
                                 to_operand(std::move(x)),
                                 to_operand(std::move(out)),
                                 takes_max};
}

void construct_max_pool_gradient(MaxPoolGradientInstruction* self, Index images, Index channels,
                                 Index height, Index width, TableTuple rows, TableTuple columns,
                                 OperandTuple x, OperandTuple gradient, OperandTuple out) {
  new (self) MaxPoolGradientInstruction{images,
                                        channels,
                                        height,
                                        width,
                                        to_table(std::move(rows)),
                                        to_table(std::move(columns)),
                                        to_operand(std::move(x)),
                                        to_operand(std::move(gradient)),
                                        to_operand(std::move(out))};
}

void construct_program(Program* self, std::vector<Instruction> instructions,
                       const std::string& set) {
  new (self) Program(std::move(instructions), instruction_set(set));
}

// Returns body(RunArguments), which runs without the GIL.
template <class Body>
auto with_arguments(const Program& self, nb::sequence arrays, nb::sequence packed_objects,
                    int threads, const Body& body) {
  require(threads >= 0 && threads <= kMaxThreads, "the number of threads is out of range");
  const Requirements& requirements = self.requirements();
  std::vector<BorrowedArray> borrowed(requirements.buffer_count());
  std::vector<Buffer> buffers(requirements.buffer_count());
  for (Index index = 0; index < requirements.buffer_count(); ++index) {
    if (!requirements.uses_buffer(index)) continue;
    borrowed[index].borrow(nb::object(arrays[index]));
    buffers[index] = borrowed[index].buffer();
  }
  // Another thread may change the sequence while this one is without the GIL.
  std::vector<nb::object> kept_alive(requirements.packed_count());
  std::vector<const PackedWeights*> packed(requirements.packed_count());
  for (Index index = 0; index < requirements.packed_count(); ++index) {
    if (!requirements.uses_packed(index)) continue;
    kept_alive[index] = packed_objects[index];
    nb::try_cast(kept_alive[index], packed[index]);  // anything else counts as missing
  }
  const WithoutGil unlocked;
  return body(RunArguments{buffers, packed, threads});
}

std::vector<double> run(const Program& self, nb::sequence arrays, bool timed, nb::sequence packed,
                        int threads) {
  return with_arguments(self, arrays, packed, threads,
                        [&](const RunArguments& arguments) { return self.run(arguments, timed); });
}

void repeat(const Program& self, nb::sequence arrays, Index times, const Sizes& offsets,
            const Sizes& advances) {
  with_arguments(self, arrays, nb::borrow<nb::sequence>(nb::tuple()), 0,
                 [&](const RunArguments& given) { self.repeat(given, times, offsets, advances); });
}

nb::list time_tasks(const Program& self, nb::sequence arrays, nb::sequence packed, int threads) {
  require(threads > 0, "the number of threads is out of range");
  const auto time = [&](const RunArguments& arguments) { return self.time_tasks(arguments); };
  nb::list tuples;
  for (const TaskTimes& times : with_arguments(self, arrays, packed, threads, time)) {
    tuples.append(nb::make_tuple(times.serial, times.threads, times.tasks));
  }
  return tuples;
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<ConvolutionInstruction>(module, "ConvolutionInstruction")
      .def("__init__", construct_convolution, nb::kw_only(), "convolution"_a, "weights"_a, "x"_a,
           "out"_a, "residual"_a = nb::none());

  nb::class_<WeightGradientInstruction>(module, "WeightGradientInstruction")
      .def("__init__", construct_weight_gradient, nb::kw_only(), "weight_gradient"_a, "x"_a,
           "gradient"_a, "out"_a);

  nb::class_<MapInstruction>(module, "MapInstruction")
      .def("__init__", construct_map, nb::kw_only(), "shape"_a, "inputs"_a, "out"_a, "code"_a,
           "reduction"_a, "table"_a = nb::tuple());

  nb::class_<ResampleInstruction>(module, "ResampleInstruction")
      .def("__init__", construct_resample, nb::kw_only(), "images"_a, "channels"_a, "rows"_a,
           "columns"_a, "x"_a, "out"_a, "takes_max"_a);

  nb::class_<MaxPoolGradientInstruction>(module, "MaxPoolGradientInstruction")
      .def("__init__", construct_max_pool_gradient, nb::kw_only(), "images"_a, "channels"_a,
           "height"_a, "width"_a, "rows"_a, "columns"_a, "x"_a, "gradient"_a, "out"_a);

  nb::class_<Program>(module, "Program")
      .def("__init__", construct_program, "instructions"_a, "instruction_set"_a = "")
      .def("run", run, "buffers"_a, "timed"_a = false, "packed"_a = nb::tuple(), "threads"_a = 0)
      .def("repeat", repeat, "buffers"_a, "times"_a, "offsets"_a, "advances"_a)
      .def("time_tasks", time_tasks, "buffers"_a, "packed"_a, "threads"_a)
      .def("task_count", &Program::task_count, "instruction"_a)
      .def("is_fusible", &Program::is_fusible, "instruction"_a)
      .def(
          "output_region",
          [](const Program& self, Index instruction, Index task) {
            return to_pairs(self.output_region(instruction, task));
          },
          "instruction"_a, "task"_a)
      .def(
          "input_region",
          [](const Program& self, Index instruction, const Pairs& output, Index input) {
            return to_pairs(self.input_region(instruction, to_region(output), input));
          },
          "instruction"_a, "output"_a, "input"_a = 0);
}

}  // namespace convolt
