"""Arrays as the core needs them: dense, aligned and in native byte order."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convolt import _core
from convolt.errors import ShapeError

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
_Result = TypeVar("_Result")

_FLOAT_TYPES: dict[type, DType] = {
    kind: np.dtype(kind) for kind in (np.float16, np.float32, np.float64)
}


def float_dtype(name: str, dtype: DType) -> DType:
    """The native form of a dtype that the core computes in."""
    if dtype.type in _FLOAT_TYPES:
        return _FLOAT_TYPES[dtype.type]
    hint = f"; convert it with {name}.astype(np.float32)" if dtype.kind in "biuf" else ""
    raise TypeError(f"{name} has dtype {dtype}, expected float16, float32 or float64{hint}")


def summing_dtype(dtype: DType) -> DType:
    """The dtype that sums are kept in."""
    return _FLOAT_TYPES[np.float32] if dtype.type is np.float16 else dtype


def real_array(name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} has dtype {array.dtype}, expected real numbers")
    return array


def dense(array: Array, dtype: DType) -> Array:
    """The array itself if the core can read it, or else a copy."""
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype == dtype:
        return array
    copy: Callable[[], Array] = functools.partial(np.array, array, dtype, order="C")
    return with_all_memory(copy)


def with_all_memory(attempt: Callable[[], _Result]) -> _Result:
    """The result of `attempt`, which is called again if it finds no memory.

    Before that second call, the blocks that were kept from freed results go back to the system.
    """
    try:
        return attempt()
    except MemoryError:
        _core.release_recycled()
    return attempt()


def allocator(shape: Shape, dtype: DType) -> Callable[[], Array]:
    """Makes arrays like `np.empty`, but a large one reuses the pages of an earlier one."""
    size = math.prod(shape) * dtype.itemsize
    if size < _core.SMALLEST_RECYCLED_BLOCK or dtype.hasobject:
        return functools.partial(np.empty, shape, dtype)

    def recycled() -> Array:
        try:
            return np.ndarray(shape, dtype, memoryview(_core.Storage(size)))
        except (MemoryError, TypeError, ValueError):  # the last two for sizes past 64 bits
            raise MemoryError(f"no memory for a {dtype} result of shape {shape}") from None

    return recycled


def check_out(out: object, shape: Shape, dtype: DType) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}, expected a NumPy array")
    if out.shape != shape:
        raise ShapeError(f"out has shape {out.shape}, expected {shape}")
    if out.dtype.type is not dtype.type:
        raise TypeError(f"out has dtype {out.dtype}, expected {dtype}, the dtype of x")
    if not out.flags.writeable:
        raise ValueError("out is read-only, expected a writeable array")


def can_fill(out: Array, *inputs: Array | None) -> bool:
    """Whether the core may write straight to `out` while it reads the inputs."""
    flags = out.flags
    if not (flags.c_contiguous and flags.aligned and out.dtype.isnative):
        return False
    return not any(array is not None and np.may_share_memory(out, array) for array in inputs)
