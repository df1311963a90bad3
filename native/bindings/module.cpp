// The module convolt._core. src/convolt/_core.pyi describes it.
#include "bindings/gil.h"
#include "kernels/dtype.h"
#include "kernels/function.h"

namespace convolt {
namespace {

void bind_enums(nb::module_& module) {
  nb::enum_<DType>(module, "DType")
      .value("float16", DType::float16)
      .value("float32", DType::float32)
      .value("float64", DType::float64)
      .value("uint8", DType::uint8)
      .value("int8", DType::int8)
      .value("uint16", DType::uint16)
      .value("int16", DType::int16)
      .value("uint32", DType::uint32)
      .value("int32", DType::int32)
      .value("uint64", DType::uint64)
      .value("int64", DType::int64);

  nb::enum_<Function>(module, "Function")
      .value("none", Function::none)
      .value("relu", Function::relu)
      .value("relu6", Function::relu6)
      .value("leaky_relu", Function::leaky_relu)
      .value("sigmoid", Function::sigmoid)
      .value("tanh", Function::tanh)
      .value("swish", Function::swish)
      .value("hard_swish", Function::hard_swish)
      .value("mish", Function::mish)
      .value("gelu", Function::gelu)
      .value("elu", Function::elu)
      .value("softplus", Function::softplus)
      .value("absolute", Function::absolute)
      .value("erf", Function::erf)
      .value("exp", Function::exp)
      .value("sqrt", Function::sqrt)
      .value("add", Function::add)
      .value("subtract", Function::subtract)
      .value("multiply", Function::multiply)
      .value("divide", Function::divide)
      .value("maximum", Function::maximum)
      .value("minimum", Function::minimum)
      .value("gate", Function::gate)
      .value("log", Function::log)
      .value("floor", Function::floor)
      .value("ceil", Function::ceil)
      .value("rint", Function::rint)
      .value("less", Function::less)
      .value("less_equal", Function::less_equal)
      .value("equal", Function::equal)
      .value("gate_not", Function::gate_not)
      .value("bit_or", Function::bit_or)
      .value("row_sum", Function::row_sum)
      .value("row_maximum", Function::row_maximum);
}

void translate_interrupted(const std::exception_ptr& error, void*) {
  try {
    std::rethrow_exception(error);
  } catch (const Interrupted&) {  // Python's own exception is set already
  }
}

}  // namespace
}  // namespace convolt

NB_MODULE(_core, module) {
  using namespace convolt;
  // Daemon threads may hold arrays when the interpreter ends, and that is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_interrupted);
  find_main_thread();

  bind_enums(module);
  bind_convolution(module);
  bind_filter(module);
  bind_program(module);
  bind_routines(module);
  bind_system(module);
}
