// Runs the instructions that arrive on standard input, so that the Python tests can check a build
// that Python cannot load: one for another CPU or system, or one with sanitizers.
// support/other_builds.py has the other end. Every array is allocated at its exact size.
#include <conv.h>

#include <cstdio>
#include <deque>
#include <iostream>

#include "kernels/instruction_sets.h"
#include "program/program.h"

#if defined(_WIN32)
#include <fcntl.h>
#include <io.h>
#endif

using namespace convolt;

namespace {

std::istream& operator>>(std::istream& in, Dimension& d) {
  return in >> d.size >> d.taps >> d.stride >> d.dilation >> d.before >> d.after;
}

template <class T, class Function>
void call_c(Function function, const Problem& p, const void* input, const Parameters& parameters,
            void* output) {
  const Dimension &y = p.rows, &x = p.columns;
  function(static_cast<const T*>(input), p.images, p.channels, y.size, x.size,
           static_cast<const T*>(parameters.weight), y.taps, x.taps, y.stride, x.stride, y.before,
           x.before, y.dilation, x.dilation, static_cast<const T*>(parameters.bias),
           static_cast<T*>(output), p.filters);
  if (convolt_last_error()) throw std::runtime_error(convolt_last_error());
}

std::istream& operator>>(std::istream& in, Function& function) {
  int code;
  in >> code;
  function = Function(code);
  return in;
}

std::istream& operator>>(std::istream& in, MapOperation& one) {
  return in >> one.function >> one.first >> one.second >> one.target;
}

std::istream& operator>>(std::istream& in, DType& dtype) {
  int code;
  in >> code;
  dtype = DType(code);
  return in;
}

// The arrays of one request. The last is the output, and an empty one is a null pointer.
std::deque<std::vector<char>> arrays;

Buffer read_array() {
  std::size_t bytes;
  std::cin >> bytes;
  std::cin.ignore();
  // One call, where some standard libraries' cin would take a byte at a time.
  if (std::fread(arrays.emplace_back(bytes).data(), 1, bytes, stdin) != bytes) std::exit(1);
  return {reinterpret_cast<std::byte*>(arrays.back().data()), Index(bytes), true};
}

std::istream& operator>>(std::istream&, Operand&);

template <class Item>
std::istream& operator>>(std::istream& in, std::vector<Item>& items) {
  std::size_t count;
  in >> count;
  items.resize(count);
  for (Item& item : items) in >> item;
  return in;
}

std::istream& operator>>(std::istream& in, Operand& operand) {
  in >> operand.dtype >> operand.strides;
  operand.constant = read_array();
  return in;
}

std::istream& operator>>(std::istream& in, TapTable& table) {
  return in >> table.starts >> table.positions >> table.weights;
}

// The instruction's output becomes the one buffer of a run, since a constant cannot be written.
template <class Kind>
void run(Kind instruction, const InstructionSet& set) {
  const Buffer output = instruction.output.constant;
  instruction.output.buffer = 0;
  Program({instruction}, set).run({{&output, 1}});
}

void map(const InstructionSet& set) {
  MapInstruction one;
  std::vector<int> table;
  std::cin >> one.shape >> one.code >> one.reduction >> table >> one.inputs >> one.output;
  one.table.assign(table.begin(), table.end());
  run(one, set);
}

void resample(const InstructionSet& set) {
  ResampleInstruction one;
  std::cin >> one.images >> one.channels >> one.rows >> one.columns >> one.takes_max >> one.input >>
      one.output;
  run(one, set);
}

void max_pool_gradient(const InstructionSet& set) {
  MaxPoolGradientInstruction one;
  std::cin >> one.images >> one.channels >> one.rows >> one.columns >> one.height >> one.width >>
      one.input >> one.gradient >> one.output;
  run(one, set);
}

void convolve(const std::string& kernel, const InstructionSet& set) {
  Problem problem;
  bool channels_last;
  DType dtype;
  Function activation;
  double parameter;
  std::cin >> problem.images >> problem.channels >> problem.filters >> problem.groups >>
      problem.rows >> problem.columns >> channels_last >> dtype >> activation >> parameter;
  problem.dtypes = DTypes::of(dtype, dtype, dtype);
  problem.activation = Activation::of(activation, parameter);
  const Buffer input = read_array(), weight = read_array(), bias = read_array(),
               residual = read_array(), output = read_array();
  const Parameters parameters{weight.data, bias.data};
  if (kernel == "c") {
    if (dtype == DType::float16) {
      return call_c<__fp16>(conv2d_fp16, problem, input.data, parameters, output.data);
    }
    return call_c<float>(conv2d_fp32, problem, input.data, parameters, output.data);
  }
  problem.make_contiguous(channels_last);
  if (kernel.starts_with("gradient:")) {  // the output's gradient comes in place of the weights
    const auto operand = [&](const Buffer& array) {
      return Operand{.constant = array, .dtype = dtype};
    };
    const std::string algorithm = kernel.substr(kernel.find(':') + 1);
    return run(WeightGradientInstruction{std::make_shared<WeightGradient>(problem, set, algorithm),
                                         operand(input), operand(weight), operand(output)},
               set);
  }
  const Convolution convolution(problem, set, {.algorithm = kernel, .packs_each_call = true});
  convolution.run({parameters, nullptr, input.data, output.data, residual.data});
}

std::istream& operator>>(std::istream& in, Rounding& rounding) {
  int low, high;
  in >> rounding.zero_point >> low >> high;
  rounding.low = low - rounding.zero_point, rounding.high = high - rounding.zero_point;
  return in;
}

void convolve_integers(const InstructionSet& set) {
  Problem problem;
  Quantization quantization;
  Requantization& how = quantization.requantization;
  std::string kernel;
  DType input_dtype, weight_dtype, output_dtype;
  std::vector<int> table;
  std::cin >> kernel >> problem.images >> problem.channels >> problem.filters >> problem.groups >>
      problem.rows >> problem.columns >> input_dtype >> weight_dtype >> output_dtype >>
      quantization.zero_point >> quantization.largest_sum >> how.rounding >> table >>
      how.own_zero_point >> how.own_scale >> how.residual_zero_point >> how.residual_scale >>
      how.sum_rounding;
  how.has_table = !table.empty();
  std::ranges::copy(table, how.table);
  const Buffer input = read_array(), weight = read_array(), bias = read_array(),
               residual = read_array(), output = read_array();
  // A problem of integers is not valid until it has its strides.
  problem.dtypes = DTypes::of(DType::float32, DType::float32, DType::float32);
  problem.make_contiguous(true);
  problem.dtypes = DTypes::of(input_dtype, weight_dtype, output_dtype);
  problem.quantization = std::make_shared<Quantization>(quantization);
  Convolution(problem, set, {.algorithm = kernel, .packs_each_call = true})
      .run({{weight.data, bias.data}, nullptr, input.data, output.data, residual.data});
}

}  // namespace

int main() {
#if defined(_WIN32)
  for (std::FILE* stream : {stdin, stdout}) _setmode(_fileno(stream), _O_BINARY);
#endif
  for (const InstructionSet* set : instruction_sets()) std::cout << set->name << ' ';
  std::cout << std::endl;
  for (std::string kind, name; std::cin >> kind >> name; arrays.clear()) {
    const InstructionSet& set = instruction_set(name);
    try {
      if (kind == "map") {
        map(set);
      } else if (kind == "resample") {
        resample(set);
      } else if (kind == "max_pool_gradient") {
        max_pool_gradient(set);
      } else if (kind == "integers") {
        convolve_integers(set);
      } else {
        convolve(kind, set);
      }
    } catch (const std::exception& error) {
      std::cout << error.what();
    }
    std::cout << '\n';
    std::cout.write(arrays.back().data(), arrays.back().size()).flush();
  }
}
