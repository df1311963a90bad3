"""Primitives that only move cells."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.errors import ShapeError
from convolt.ir.node import Node, constant
from convolt.ir.ops import views
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.shapes import describe, positive_axes, positive_axis
from convolt.paddle.primitives.registry import primitive

_PAD_MODES = {"replicate": "edge", "circular": "wrap"} | {
    mode: mode for mode in ("constant", "reflect", "edge")
}


@primitive
def identity(x: Node) -> Node:
    return x


@primitive
def reshape(x: Node, *, shape: tuple[int, ...]) -> Node:
    """A size of zero is copied from the input."""
    return views.reshape(x, [size or x.size(axis) for axis, size in enumerate(shape)])


@primitive
def flatten(x: Node, *, first: int, last: int) -> Node:
    sizes = x.sizes or (1,)
    start, stop = positive_axis(first, len(sizes)), positive_axis(last, len(sizes)) + 1
    if start >= stop:
        raise ShapeError(f"axis {first} of shape {describe(x.shape)} comes after axis {last}")
    return views.reshape(x, (*sizes[:start], math.prod(sizes[start:stop]), *sizes[stop:]))


@primitive
def transpose(x: Node, *, axes: tuple[int, ...]) -> Node:
    return views.transpose(x, positive_axes(axes, x.rank))


@primitive
def squeeze(x: Node, *, axes: Any) -> Node:
    """An axis of more than one cell stays."""
    named = range(x.rank) if axes in (None, ()) else np.ravel(axes).tolist()
    return views.Squeeze(tuple(axis for axis in named if x.size(axis) == 1))(x)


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
    """Into so many equal parts, or into these sizes, of which one may be -1."""
    whole = x.size(axis)
    if isinstance(parts, int):
        if not 0 < parts <= whole:
            raise ShapeError(f"an axis of {whole} cannot be split into {parts} parts")
        return views.split(x, axis, [whole // parts] * parts)
    return views.split(x, axis, [whole - sum(parts) - 1 if size == -1 else size for size in parts])


@primitive
def index(x: Node, *, items: tuple[Any, ...]) -> Node:
    """A slice comes as its three numbers, and an ellipsis as text."""
    plain = (slice(*item) if isinstance(item, tuple) else item for item in items)
    return views.indexed(x, [... if item == "..." else item for item in plain])


@primitive
def pad(x: Node, *, widths: tuple[tuple[int, int], ...], mode: str, value: float) -> Node:
    return Pad(widths, _PAD_MODES[one_of("mode", mode, _PAD_MODES)])(x, constant(value, x.dtype))
