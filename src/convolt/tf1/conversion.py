"""Python values as tensors, by TensorFlow's rules for their dtypes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from convolt.arrays import Array, DType
from convolt.ir.node import constant
from convolt.tf1.dtypes import as_dtype, numpy_dtype
from convolt.tf1.tensor_shapes import Dimension, TensorShape
from convolt.tf1.tensors import Operand, Operation, Tensor

_STRING = np.dtype(object)
# By the kind of a dtype, the kinds of Python values that it takes.
_ACCEPTED = {"b": "biuf", "i": "biu", "u": "biu", "f": "biuf", "O": "O"}


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """A NumPy array is cast to any dtype of numbers, but Python's floats never become integers."""
    from_numpy = isinstance(value, np.ndarray | np.generic)
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        array = _from_objects(value)
    if dtype is None:
        dtype = array.dtype if from_numpy else _inferred(array)
    found = array.dtype.kind
    castable = from_numpy and "O" not in (found, dtype.kind)
    if array.size and not castable and found not in _ACCEPTED[dtype.kind]:
        raise TypeError(f"{value!r:.80} cannot be converted to {as_dtype(dtype).name}")
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(numpy_dtype(dtype))


def _from_objects(value: object) -> Array:
    """Strings, or sizes of a static shape."""
    objects = np.array(value, object)
    if all(isinstance(item, str | bytes) for item in objects.flat):
        strings = [item.encode() if isinstance(item, str) else bytes(item) for item in objects.flat]
        return np.array(strings, object).reshape(objects.shape)
    items = [item.value if isinstance(item, Dimension) else item for item in objects.flat]
    if None in items:
        raise ValueError(f"{value!r:.80} holds None, which no tensor can; use -1 or tf.shape")
    if (numbers := np.array(items)).dtype.kind not in "biuf":
        raise TypeError(f"{value!r:.80} cannot be converted to a tensor")
    return numbers.reshape(objects.shape)


def _inferred(array: Array) -> DType:
    if array.dtype == np.float64:
        return np.dtype(np.float32)
    fits = array.dtype == np.int64 and np.array_equal(array, array.astype(np.int32))
    return np.dtype(np.int32) if fits else array.dtype


def operands(value: object) -> Iterator[Operand]:
    """The tensors and variables in nested lists."""
    if isinstance(value, Operand):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):
                yield from operands(item)


def convert(value: Any, dtype: DType | None = None) -> Tensor:
    """For an op's argument. A list that holds tensors is stacked."""
    if isinstance(value, Operand):
        if dtype is not None and value.node.dtype != dtype:
            raise TypeError(
                f"{value.name} is {as_dtype(value.node.dtype).name}, expected "
                f"{as_dtype(dtype).name}; tf.cast converts it"
            )
        return value.read()
    if next(operands(value), None) is not None:
        from convolt.tf1.joining import stack  # which is built on this module

        return convert(stack(value, name="packed"), dtype)
    if isinstance(value, TensorShape):
        value = value.as_list()
        dtype = dtype or np.dtype(np.int32)
    return Operation(None, "Const", "Const", (), [constant(as_array(value, dtype))]).outputs[0]


def alike(*values: Any) -> list[Tensor]:
    """All in the dtype of the first tensor among them, or else of the first value."""
    first = next(operands(values), None)
    dtype = convert(values[0]).node.dtype if first is None else first.node.dtype
    return [convert(value, dtype) for value in values]


def whole(name: str, value: Any) -> Tensor:
    """Sizes, axes or indices, in any dtype of integers."""
    tensor = convert(value)
    if tensor.node.value is not None and not tensor.node.value.size:
        return convert(tensor.node.value.astype(np.int32))
    if not tensor.dtype.is_integer:
        raise TypeError(f"{name} is {tensor.dtype.name}, expected int32 or int64")
    return tensor
