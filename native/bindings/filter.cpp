// Border and run_filter.
#include "filters/filter.h"

#include <nanobind/stl/string.h>

#include <deque>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "kernels/instruction_sets.h"

namespace convolt {
namespace {

using namespace nb::literals;

// An array, its dtype, and whether its bytes are swapped.
using ArrayTuple = std::tuple<nb::object, DType, bool>;

// Holds the memory of an array with any strides. It must be made and destroyed with the GIL.
class StridedArray {
 public:
  StridedArray(const ArrayTuple& given, int flags) : given_(given) {
    if (PyObject_GetBuffer(std::get<0>(given).ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  StridedArray(const StridedArray&) = delete;
  ~StridedArray() { PyBuffer_Release(&view_); }

  FilterArray array() const {
    FilterArray array{
        static_cast<std::byte*>(view_.buf), std::get<1>(given_), std::get<2>(given_), {}, {}};
    const Index bytes = size_of(array.dtype);
    bool is_aligned = reinterpret_cast<std::uintptr_t>(view_.buf) % bytes == 0;
    for (int axis = 0; axis < view_.ndim; ++axis) {
      array.shape.push_back(view_.shape[axis]);
      array.strides.push_back(view_.strides[axis] / bytes);
      is_aligned &= view_.shape[axis] == 1 || view_.strides[axis] % bytes == 0;
    }
    require(view_.itemsize == bytes && is_aligned, "an array is not aligned, or not of its dtype");
    return array;
  }

 private:
  const ArrayTuple& given_;
  Py_buffer view_{};
};

void run(const ArrayTuple& x, const ArrayTuple& out, std::vector<Border> borders, Sizes origin,
         const std::vector<std::tuple<Sizes, nb::object>>& passes, DType accumulator, double fill,
         double nudge, bool skips_zeros, bool rounds_each_pass, const std::string& set) {
  const StridedArray input(x, PyBUF_STRIDED_RO), output(out, PyBUF_STRIDED);
  Filter filter{
      input.array(), output.array(), std::move(borders), std::move(origin), {}, accumulator,
      fill,          nudge,          skips_zeros,        rounds_each_pass};
  std::deque<BorrowedArray> kernels;
  for (const auto& [shape, weights] : passes) {
    const Buffer buffer = kernels.emplace_back(weights).buffer();
    Requirement{.alignment = alignof(double)}.check(buffer);
    const auto* first = reinterpret_cast<const double*>(buffer.data);
    filter.passes.push_back({shape, {first, buffer.bytes / sizeof(double)}});
  }
  const InstructionSet& chosen = instruction_set(set);
  const WithoutGil unlocked;
  run_filter(filter, chosen);
}

}  // namespace

void bind_filter(nb::module_& module) {
  nb::enum_<Border>(module, "Border")
      .value("constant", Border::constant)
      .value("nearest", Border::nearest)
      .value("reflect", Border::reflect)
      .value("mirror", Border::mirror)
      .value("wrap", Border::wrap);

  module.def("run_filter", run, "x"_a, "out"_a, nb::kw_only(), "borders"_a, "origin"_a, "passes"_a,
             "accumulator"_a, "fill"_a, "nudge"_a, "skips_zeros"_a, "rounds_each_pass"_a,
             "instruction_set"_a);
}

}  // namespace convolt
