// Python's arrays as the core's buffers and operands.
#pragma once

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "program/operand.h"

namespace convolt {

// Holds the memory of a dense array. It must be made and destroyed with the GIL.
class BorrowedArray {
 public:
  BorrowedArray() = default;
  explicit BorrowedArray(nb::handle array) { borrow(array); }
  BorrowedArray(const BorrowedArray&) = delete;
  ~BorrowedArray() { PyBuffer_Release(&view_); }

  // None gives a buffer without data.
  void borrow(nb::handle array) {
    if (array.is_none()) return;
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_SIMPLE) != 0) throw nb::python_error();
  }

  Buffer buffer() const { return {static_cast<std::byte*>(view_.buf), view_.len, !view_.readonly}; }

 private:
  Py_buffer view_{};
};

// A buffer that keeps the array alive. Its last copy must be destroyed with the GIL.
Buffer owning_buffer(nb::handle array);

// A buffer's number or a constant array, then the offset, the dtype and the strides.
using OperandTuple = std::tuple<nb::object, Index, DType, Sizes>;

Operand to_operand(OperandTuple);

}  // namespace convolt
