"""The types that a file declares for its inputs, its outputs and other values."""

from typing import NamedTuple

from convolt.io import onnx_schema as schema
from convolt.io.protobuf import Message
from convolt.ir.node import TensorType
from convolt.ir.ops.sequences import sequence_dtype
from convolt.onnx.tensors import dtype_of


class Declaration(NamedTuple):
    dtype_code: int
    """0 if the file has none, or if the value is no tensor and no sequence of them."""
    sizes: list[int | str | None] | None
    """A free size is its name, if it has one."""
    is_sequence: bool


def declaration(value: Message) -> Declaration:
    declared = value.message("type", schema.TYPE)
    if is_sequence := bool(declared.parts("sequence_type")):
        sequence = declared.message("sequence_type", schema.SEQUENCE_TYPE)
        declared = sequence.message("elem_type", schema.TYPE)
    tensor = declared.message("tensor_type", schema.TENSOR_TYPE)
    axes = tensor.message("shape", schema.SHAPE).messages("dim", schema.DIMENSION)
    sizes = [_size(axis) for axis in axes] if tensor.parts("shape") else None
    return Declaration(tensor.integer("elem_type"), sizes, is_sequence)


def _size(axis: Message) -> int | str | None:
    if axis.parts("dim_value"):
        return size if (size := axis.integer("dim_value")) >= 0 else None
    return axis.text("dim_param") or None


def declared_type(value: Message) -> TensorType:
    code, sizes, is_sequence = declaration(value)
    if not code:
        raise ValueError("only tensors and their sequences are supported, and no maps or optionals")
    if is_sequence:
        return sequence_dtype(dtype_of(code)), (None,)
    if sizes is None:
        return dtype_of(code), None
    # Exporters also write a free size as 0.
    return dtype_of(code), tuple(size or None if isinstance(size, int) else None for size in sizes)
