"""The usual cases of the operators whose shapes follow from values, straight in NumPy.

Translating a node again in each run takes 30 to 70 microseconds, and a detector may have two such
nodes for each class. A shortcut takes the node's arrays and attributes. It returns None for a case
that is unusual or wrong, which the translator then serves or names.
"""

from collections.abc import Callable, Sequence

import numpy as np

from convolt.arrays import Array
from convolt.ir.ops.indexing import sorted_indices

_Results = Sequence[Array] | None
# Anything larger is worth the translator's checks of its size, and its views.
_MOST_ELEMENTS = 1 << 14
_ZERO = np.zeros((), np.float32)


def _numbers(values: Array) -> list[int] | None:
    return values.tolist() if values.ndim == 1 and values.dtype.kind == "i" else None


def _constant_of_shape(shape: Array, *, value: Array = _ZERO) -> _Results:
    sizes = _numbers(shape)
    if not sizes or len(sizes) > 2 or not all(0 <= size <= _MOST_ELEMENTS for size in sizes):
        return None
    out = np.empty(sizes, value.dtype)
    out.fill(value.item())
    return [out]


def _reshape(x: Array, shape: Array, *, allowzero: int = 0) -> _Results:
    sizes = _numbers(shape)
    is_plain = sizes is not None and all(size > 0 or size == -1 for size in sizes)
    return [x.reshape(sizes)] if is_plain and x.size else None


def _slice(x: Array, *bounds: Array, **attributes: object) -> _Results:
    if (
        attributes
        or len(bounds) < 3
        or any(one.shape != (1,) or one.dtype.kind != "i" for one in bounds)
    ):
        return None
    start, stop, axis, step, *_ = *(one.item() for one in bounds), 1
    if step < 1 or not 0 <= axis < x.ndim:
        return None
    return [x[(slice(None),) * axis + (slice(start, stop, step),)]]


def _top(
    x: Array, k: Array | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> _Results:
    count = k if isinstance(k, int) else k.item() if k.size == 1 and k.dtype.kind == "i" else -1
    if x.ndim != 1 or axis not in (0, -1) or not 0 <= count <= len(x):
        return None
    indices = sorted_indices(x, count, descending=bool(largest))
    return [x[indices], indices]


SHORTCUTS: dict[str, Callable[..., _Results]] = {
    "ConstantOfShape": _constant_of_shape,
    "Reshape": _reshape,
    "Slice": _slice,
    "TopK": _top,
}
