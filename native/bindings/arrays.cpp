#include "bindings/arrays.h"

namespace convolt {

Buffer owning_buffer(nb::handle array) {
  const auto borrowed = std::make_shared<BorrowedArray>(array);
  Buffer buffer = borrowed->buffer();
  buffer.owner = borrowed;
  return buffer;
}

Operand to_operand(OperandTuple tuple) {
  auto& [source, offset, dtype, strides] = tuple;
  Operand operand{.offset = offset, .dtype = dtype, .strides = std::move(strides)};
  if (nb::isinstance<nb::int_>(source)) {
    operand.buffer = nb::cast<Index>(source);
  } else {
    operand.constant = owning_buffer(source);
  }
  return operand;
}

}  // namespace convolt
