// Runs the convolutions that arrive on standard input, so that the Python tests can check a build
// that Python cannot load: one for another CPU, or one with sanitizers. tests/foreign.py has the
// other end. Every array is allocated at its exact size.
#include <conv.h>

#include <iostream>

#include "machine.h"
#include "plan.h"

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

}  // namespace

int main() {
  for (const InstructionSet* set : instruction_sets()) std::cout << set->name << ' ';
  std::cout << std::endl;
  for (std::string kernel, set; std::cin >> kernel >> set;) {
    Problem problem;
    int itemsize, channels_last, activation;
    std::cin >> problem.images >> problem.channels >> problem.filters >> problem.groups >>
        problem.rows >> problem.columns >> channels_last >> itemsize >> activation >>
        problem.activation.parameter;
    problem.type = Type(itemsize);
    problem.activation.function = Function(activation);
    std::vector<char> arrays[4];  // an empty one is a null pointer
    for (auto& array : arrays) {
      std::size_t bytes;
      std::cin >> bytes;
      std::cin.ignore();
      array = std::vector<char>(bytes);
      std::cin.read(array.data(), bytes);
    }
    auto& [input, weight, bias, output] = arrays;
    const Parameters parameters{weight.data(), bias.data()};
    try {
      if (kernel != "c") {
        problem.make_contiguous(channels_last);
        const Plan plan(problem, instruction_set(set), {kernel});
        plan.run(parameters, plan.pack(parameters), input.data(), output.data());
      } else if (problem.type == Type::float16) {
        call_c<__fp16>(conv2d_fp16, problem, input.data(), parameters, output.data());
      } else {
        call_c<float>(conv2d_fp32, problem, input.data(), parameters, output.data());
      }
    } catch (const std::exception& error) {
      std::cout << error.what();
    }
    std::cout << '\n';
    std::cout.write(output.data(), output.size()).flush();
  }
}
