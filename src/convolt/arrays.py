"""The types of arrays, dtypes and shapes, and checks of array arguments."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convolt.errors import ShapeError

# Not NDArray, in which `typing.get_origin` finds no class under newer NumPys.
Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
DType = np.dtype[Any]
Shape = tuple[int, ...]
Pair = tuple[int, int]

_FLOAT_TYPES: dict[type, DType] = {
    kind: np.dtype(kind) for kind in (np.float16, np.float32, np.float64)
}


def float_dtype(name: str, dtype: DType) -> DType:
    """The native form of a dtype that the core computes in."""
    if dtype.type in _FLOAT_TYPES:
        return _FLOAT_TYPES[dtype.type]
    hint = f"; convert it with {name}.astype(np.float32)" if dtype.kind in "biuf" else ""
    raise TypeError(f"{name} has dtype {dtype}, expected float16, float32 or float64{hint}")


def accumulator_dtype(dtype: DType) -> DType:
    """The dtype that sums are kept in."""
    return _FLOAT_TYPES[np.float32] if dtype.type is np.float16 else dtype


def real_array(name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} has dtype {array.dtype}, expected real numbers")
    return array


def check_out(out: object, shape: Shape, dtype: DType) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}, expected a NumPy array")
    if out.shape != shape:
        raise ShapeError(f"out has shape {out.shape}, expected {shape}")
    if out.dtype.type is not dtype.type:
        raise TypeError(f"out has dtype {out.dtype}, expected {dtype}, the dtype of x")
    if not out.flags.writeable:
        raise ValueError("out is read-only, expected a writeable array")
