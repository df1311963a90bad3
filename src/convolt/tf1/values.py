"""Converts Python values to arrays, by TensorFlow's rules for their dtypes."""

from typing import Any

import numpy as np

from convolt.arrays import Array, DType
from convolt.tf1.dtypes import as_dtype, numpy_dtype
from convolt.tf1.tensor_shapes import Dimension

# For each kind of dtype, the kinds of Python values that convert to it. The letters are NumPy's.
_ACCEPTED_KINDS = {"b": "biuf", "i": "biu", "u": "biu", "f": "biuf", "O": "O"}


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """Converts a value that holds no tensors.

    A NumPy array is cast to any dtype of numbers, but Python's floats never become integers.

    Args:
        value: An array, a number, a string, a `Dimension`, or nested lists of those.
        dtype: The dtype of the result. By default an array keeps its own, Python's floats become
            float32, and its integers become int32 if they fit.

    Returns:
        A new array. Strings are `bytes` objects.

    Raises:
        TypeError: If the value does not convert to the dtype.
        ValueError: If it holds None, or lists of unequal lengths.
    """
    from_numpy = isinstance(value, np.ndarray | np.generic)
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        array = _from_objects(value)
    if dtype is None:
        dtype = array.dtype if from_numpy else _default_dtype(array)
    is_numeric_cast = from_numpy and "O" not in (array.dtype.kind, dtype.kind)
    is_accepted = is_numeric_cast or array.dtype.kind in _ACCEPTED_KINDS.get(dtype.kind, "")
    if array.size and not is_accepted:
        raise TypeError(f"{value!r:.80} cannot be converted to {as_dtype(dtype).name}")
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(numpy_dtype(dtype))


def _from_objects(value: object) -> Array:
    """Converts strings to `bytes`, and the sizes of a static shape to numbers."""
    objects = np.array(value, object)
    if all(isinstance(item, str | bytes) for item in objects.flat):
        strings = [item.encode() if isinstance(item, str) else bytes(item) for item in objects.flat]
        return np.array(strings, object).reshape(objects.shape)
    items = [item.value if isinstance(item, Dimension) else item for item in objects.flat]
    if None in items:
        raise ValueError(f"{value!r:.80} holds None, which no tensor can; use -1 or tf.shape")
    numbers = np.array(items)
    if numbers.dtype.kind not in "biuf":
        raise TypeError(f"{value!r:.80} cannot be converted to a tensor")
    return numbers.reshape(objects.shape)


def _default_dtype(array: Array) -> DType:
    if array.dtype == np.float64:
        return np.dtype(np.float32)
    fits_int32 = array.dtype == np.int64 and np.array_equal(array, array.astype(np.int32))
    return np.dtype(np.int32) if fits_int32 else array.dtype
