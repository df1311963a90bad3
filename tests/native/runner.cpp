// Runs the steps that arrive on standard input, so that the Python tests can check a build
// that Python cannot load: one for another CPU, or one with sanitizers. tests/foreign.py has the
// other end. Every array is allocated at its exact size.
#include <conv.h>

#include <deque>
#include <iostream>

#include "machine.h"
#include "steps/step.h"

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

std::istream& operator>>(std::istream& in, Instruction& one) {
  return in >> one.function >> one.first >> one.second >> one.target;
}

std::istream& operator>>(std::istream& in, Tap& tap) { return in >> tap.offset >> tap.weight; }

// Those of one request. The last is the output, and an empty one is a null pointer.
std::deque<std::vector<char>> arrays;

std::byte* read_array() {
  std::size_t bytes;
  std::cin >> bytes;
  std::cin.ignore();
  std::cin.read(arrays.emplace_back(bytes).data(), bytes);
  return reinterpret_cast<std::byte*>(arrays.back().data());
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
  int itemsize;
  in >> itemsize >> operand.strides;
  operand.type = Type(itemsize);
  operand.constant = read_array();
  return in;
}

template <class Description>
void run_step(const Description& step, const InstructionSet& set) {
  make_step(step, kernels_for(set, step.output.type))->run(nullptr);
}

void map(const InstructionSet& set) {
  Map step;
  std::cin >> step.shape >> step.instructions >> step.reduction >> step.inputs >> step.output;
  run_step(step, set);
}

void resample(const InstructionSet& set) {
  Resampling step;
  std::cin >> step.images >> step.channels >> step.largest;
  for (TapTable* table : {&step.rows, &step.columns}) std::cin >> table->starts >> table->taps;
  bool routes;
  std::cin >> routes >> step.input >> step.output;
  if (routes) std::cin >> step.height >> step.width >> step.shares.emplace();
  run_step(step, set);
}

void convolve(const std::string& kernel, const InstructionSet& set) {
  Problem problem;
  int itemsize, channels_last;
  std::cin >> problem.images >> problem.channels >> problem.filters >> problem.groups >>
      problem.rows >> problem.columns >> channels_last >> itemsize >> problem.activation.function >>
      problem.activation.parameter;
  problem.type = Type(itemsize);
  std::byte* input = read_array();
  const Parameters parameters{read_array(), read_array()};
  std::byte *residual = read_array(), *output = read_array();
  if (kernel.starts_with("gradient:")) {  // the output's gradient comes in place of the weights
    problem.make_contiguous(channels_last);
    const GradientPlan plan(problem, set, kernel.substr(kernel.find(':') + 1));
    plan.run(input, parameters.weight, output);
  } else if (kernel != "c") {
    problem.make_contiguous(channels_last);
    const Plan plan(problem, set, {.algorithm = kernel, .packs_each_call = true});
    plan.run(parameters, plan.pack(parameters), input, output, residual);
  } else if (problem.type == Type::float16) {
    call_c<__fp16>(conv2d_fp16, problem, input, parameters, output);
  } else {
    call_c<float>(conv2d_fp32, problem, input, parameters, output);
  }
}

}  // namespace

int main() {
  for (const InstructionSet* set : instruction_sets()) std::cout << set->name << ' ';
  std::cout << std::endl;
  for (std::string kind, name; std::cin >> kind >> name; arrays.clear()) {
    const InstructionSet& set = instruction_set(name);
    try {
      kind == "map" ? map(set) : kind == "resample" ? resample(set) : convolve(kind, set);
    } catch (const std::exception& error) {
      std::cout << error.what();
    }
    std::cout << '\n';
    std::cout.write(arrays.back().data(), arrays.back().size()).flush();
  }
}
