"""Dtypes, shapes, tensors and attributes, from their messages to plain values."""

import math
from typing import Any

import numpy as np

from convolt.arrays import Array, DType, Shape
from convolt.io.protobuf import Message
from convolt.ir.node import check_size
from convolt.ir.shapes import PartialShape, describe
from convolt.tf1.files import schema

OPAQUE = np.dtype(object)
"""The dtype of strings. It also stands for those that convolt lacks, such as a resource's."""


def read_dtype(number: int) -> DType:
    """The dtype with this number, or `OPAQUE`."""
    known = schema.DTYPES.get(number % schema.REFERENCE)
    return np.dtype(known[0]) if known else OPAQUE


def read_shape(message: Message) -> PartialShape:
    """A shape, with None for an unknown size."""
    if message.integer("unknown_rank"):
        return None
    sizes = (one.integer("size") for one in message.messages("dim", schema.DIMENSION))
    return tuple(None if size < 0 else size for size in sizes)


def stored_shape(message: Message, dtype: DType) -> Shape:
    """The shape of a stored tensor. Raises a ValueError unless it is known and fits in memory."""
    shape = read_shape(message)
    if shape is None or None in shape:
        raise ValueError(f"a tensor has shape {describe(shape)}, expected known sizes")
    check_size(dtype, shape)
    return tuple(size or 0 for size in shape)


def read_elements(tensor: Message, dtype_number: int) -> Array:
    """The elements that a tensor's message lists, which may be fewer than its shape has."""
    if dtype_number not in schema.DTYPES:
        raise ValueError(f"a tensor has TensorFlow's dtype {dtype_number}, which convolt lacks")
    dtype, field = schema.DTYPES[dtype_number]
    if dtype == "object":
        return np.array([bytes(part) for part in tensor.parts(field)], object)
    if tensor.parts("tensor_content"):
        field = "tensor_content"
    if field in ("tensor_content", "float_val", "double_val"):
        # A copy, so that the file may change while a network lives.
        return tensor.fixed(field, "uint8" if dtype == "bool" else dtype).astype(dtype)
    numbers = tensor.integers(field)
    return numbers.astype(np.uint16).view(dtype) if dtype == "float16" else numbers.astype(dtype)


def read_tensor(tensor: Message) -> Array:
    """A read-only array. As in TensorFlow, the last of too few elements is repeated."""
    elements = read_elements(tensor, tensor.integer("dtype"))
    shape = stored_shape(tensor.message("tensor_shape", schema.SHAPE), elements.dtype)
    missing = math.prod(shape) - elements.size
    if missing < 0 or (missing and tensor.parts("tensor_content")):
        raise ValueError(f"a tensor of shape {shape} has {elements.size:,} elements")
    if elements.size <= 1:
        only = elements[0] if elements.size else b"" if elements.dtype.hasobject else 0
        return np.broadcast_to(np.array(only, elements.dtype), shape)
    array = (np.pad(elements, (0, missing), "edge") if missing else elements).reshape(shape)
    array.flags.writeable = False
    return array


def read_attribute(message: Message) -> Any:
    """A number, a text, a dtype, a shape, an array, or a list of those. A function gives None."""
    if message.parts("list"):
        return _values(message.message("list", schema.ATTRIBUTE))
    return next(iter(_values(message)), None)


def _values(message: Message) -> list[Any]:
    return [
        *message.texts("s"),
        *message.few_integers("i"),
        *(message.fixed("f", "float32").tolist() if message.parts("f") else ()),
        *map(bool, message.few_integers("b")),
        *map(read_dtype, message.few_integers("type")),
        *map(read_shape, message.messages("shape", schema.SHAPE)),
        *map(read_tensor, message.messages("tensor", schema.TENSOR)),
    ]
