"""Primitives that only move elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.errors import ShapeError
from convolt.ir.deferred import deferred
from convolt.ir.node import Node, constant
from convolt.ir.ops import views
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.shapes import Size, Sizes, describe, positive_axes, positive_axis, product, replaced
from convolt.paddle.primitives.registry import build_or_defer, partial_sizes, primitive

# From the names in `paddle.nn` and in `fluid` to NumPy's.
_PAD_MODES = {
    "replicate": "edge",
    "circular": "wrap",
    "constant": "constant",
    "reflect": "reflect",
    "edge": "edge",
}
# Each part is a variable, so a damaged file could otherwise ask for billions of an unknown size.
_MAX_PARTS = 1 << 16


def listed_axes(axes: Any, rank: int) -> Sequence[int]:
    """Lists one axis or several. None and an empty tuple stand for all of them."""
    return range(rank) if axes in (None, ()) else np.ravel(axes).tolist()


@primitive
def identity(x: Node) -> Node:
    return x


@primitive
def reshape(x: Node, *, shape: tuple[int, ...]) -> Node:
    """Reshapes. A size of 0 is copied from the input, and one of -1 is whatever is left."""

    def build(x: Node) -> Node:
        return views.reshape(x, [size or x.size(axis) for axis, size in enumerate(shape)])

    if 0 not in shape:
        return build(x)
    return build_or_defer(build, [x], (x.dtype, _reshaped_sizes(partial_sizes(x), shape)))


def _reshaped_sizes(old: Sizes, shape: tuple[int, ...]) -> Sizes:
    """Returns the result's shape. Copied sizes cancel out, so they need not be known."""
    if shape.count(-1) > 1 or min(shape) < -1:
        raise ShapeError(f"the new shape is {shape}, expected sizes and at most one -1")
    copied = {positive_axis(axis, len(old)) for axis, size in enumerate(shape) if size == 0}
    old_count = product(size for axis, size in enumerate(old) if axis not in copied)
    given_count = math.prod(size for size in shape if size > 0)
    left_over = None
    if old_count is not None:
        left_over = old_count // given_count if -1 in shape else 1
        if given_count * left_over != old_count and 0 not in old:
            raise ShapeError(f"shape {describe(old)} cannot be reshaped to {shape}")
    sizes = [left_over if size == -1 else size for size in shape]
    for axis in copied:
        sizes[axis] = old[axis]
    return tuple(sizes)


@primitive
def flatten(x: Node, *, first: int, last: int) -> Node:
    """Merges the axes from `first` to `last` into one. A scalar becomes a vector."""
    rank = max(x.rank, 1)
    start, stop = positive_axis(first, rank), positive_axis(last, rank) + 1
    if start >= stop:
        raise ShapeError(f"axis {first} of shape {describe(x.shape)} comes after axis {last}")

    def flattened(sizes: Sizes) -> tuple[Any, ...]:
        return *sizes[:start], product(sizes[start:stop]), *sizes[stop:]

    def build(x: Node) -> Node:
        return views.reshape(x, flattened(x.sizes))

    return build_or_defer(build, [x], (x.dtype, flattened(partial_sizes(x))))


@primitive
def transpose(x: Node, *, axes: tuple[int, ...]) -> Node:
    return views.transpose(x, positive_axes(axes, x.rank))


@primitive
def squeeze(x: Node, *, axes: Any) -> Node:
    """Drops those of the axes that have size 1.

    As in Paddle, a program's shape expects an unknown size to be 1 only if its axis is named.
    """
    candidates = positive_axes(listed_axes(axes, x.rank), x.rank)
    dropped_sizes = (1,) if axes in (None, ()) else (1, None)
    kept = tuple(
        size
        for axis, size in enumerate(partial_sizes(x))
        if axis not in candidates or size not in dropped_sizes
    )

    def build(x: Node) -> Node:
        return views.Squeeze(tuple(axis for axis in candidates if x.size(axis) == 1))(x)

    return build_or_defer(build, [x], (x.dtype, kept))


@primitive
def unsqueeze(x: Node, *, axes: Any) -> Node:
    for axis in np.ravel(axes).tolist():
        x = views.Unsqueeze((axis,))(x)
    return x


@primitive
def concat(*inputs: Node, axis: int) -> Node:
    return Concat(axis)(*inputs)


@primitive
def split(x: Node, *, parts: int | tuple[int, ...], axis: int) -> Sequence[Node]:
    """Splits into so many equal parts, or into parts of these sizes, of which one may be -1."""

    def build(x: Node) -> Sequence[Node]:
        return views.split(x, axis, _part_sizes(x.size(axis), parts))

    sizes = partial_sizes(x)
    part_sizes = _part_sizes(sizes[positive_axis(axis, x.rank)], parts)
    return deferred(build, [x], [(x.dtype, replaced(sizes, axis, size)) for size in part_sizes])


def _part_sizes(whole: Size, parts: int | tuple[int, ...]) -> list[Any]:
    """Returns the size of each part, or None where that depends on an unknown `whole`."""
    axis = "an axis" if whole is None else f"an axis of {whole}"
    if isinstance(parts, int):
        max_parts = _MAX_PARTS if whole is None else whole
        if not 0 < parts <= max_parts:
            raise ShapeError(f"{axis} cannot be split into {parts} parts")
        return [None if whole is None else whole // parts] * parts
    if parts.count(-1) > 1 or min(parts, default=0) < -1:
        raise ShapeError(f"{axis} cannot be split into {parts}")
    left_over = None if whole is None else whole - sum(size for size in parts if size != -1)
    return [left_over if size == -1 else size for size in parts]


@primitive
def index(x: Node, *, items: tuple[Any, ...]) -> Node:
    """Indexes as NumPy does. A slice is stored as its three numbers, and an ellipsis as "..."."""

    def decoded(item: Any) -> Any:
        if isinstance(item, tuple):
            return slice(*item)
        return Ellipsis if item == "..." else item

    return views.indexed(x, [decoded(item) for item in items])


@primitive
def pad(x: Node, *, widths: tuple[tuple[int, int], ...], mode: str, value: float) -> Node:
    return Pad(widths, _PAD_MODES[one_of("mode", mode, _PAD_MODES)])(x, constant(value, x.dtype))
