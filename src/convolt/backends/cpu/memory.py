"""Arrays as the native core needs them: contiguous, aligned and in native byte order."""

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from convolt import _core
from convolt.arrays import Array, DType, Shape

_Result = TypeVar("_Result")


def contiguous(array: Array, dtype: DType) -> Array:
    """The array itself if the core can read it, or else a copy."""
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype == dtype:
        return array
    copy: Callable[[], Array] = functools.partial(np.array, array, dtype, order="C")
    return retry_after_freeing(copy)


def retry_after_freeing(attempt: Callable[[], _Result]) -> _Result:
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


def can_fill(out: Array, *inputs: Array | None) -> bool:
    """Whether the core may write straight to `out` while it reads the inputs."""
    flags = out.flags
    if not (flags.c_contiguous and flags.aligned and out.dtype.isnative):
        return False
    return not any(array is not None and np.may_share_memory(out, array) for array in inputs)


def has_channels_last(array: Array) -> bool:
    """Whether four axes in NCHW order lie densely in memory as NHWC, and not also as NCHW."""
    return not array.flags.c_contiguous and array.transpose(0, 2, 3, 1).flags.c_contiguous


def in_memory_order(array: Array, dtype: DType, channels_last: bool) -> Array:
    """An array with four axes in NCHW order, as a contiguous one in NHWC or NCHW."""
    return contiguous(array.transpose(0, 2, 3, 1) if channels_last else array, dtype)


@functools.cache  # NumPy takes microseconds to make a dtype's name
def native_dtype(dtype: DType) -> _core.DType:
    """The core's name for one of the dtypes that it takes."""
    return _core.DType["uint8" if dtype.kind == "b" else dtype.name]
