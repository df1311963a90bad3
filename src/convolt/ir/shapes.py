"""Shapes in which a size, or the rank itself, may be unknown."""

import functools
import math
from collections.abc import Iterable
from typing import TypeVar

from convolt.errors import ShapeError

Size = int | None
Sizes = tuple[Size, ...]
PartialShape = Sizes | None

_Item = TypeVar("_Item")


def describe(shape: PartialShape) -> str:
    return "of any rank" if shape is None else str(shape).replace("None", "?")


def product(sizes: Iterable[Size]) -> Size:
    listed = list(sizes)
    return None if None in listed else math.prod(size for size in listed if size is not None)


def compatible(first: PartialShape, second: PartialShape) -> bool:
    if first is None or second is None or first == second:
        return True
    return len(first) == len(second) and all(
        a == b or a is None or b is None for a, b in zip(first, second, strict=True)
    )


def merged(first: PartialShape, second: PartialShape) -> PartialShape:
    """All that two compatible shapes tell."""
    if first is None or second is None:
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second, strict=True))


def common(first: PartialShape, second: PartialShape) -> PartialShape:
    """What holds for both."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def of_rank(name: str, shape: PartialShape, rank: int) -> Sizes:
    if shape is not None and len(shape) != rank:
        raise ShapeError(f"{name} has shape {describe(shape)}, expected {rank} axes")
    return (None,) * rank if shape is None else shape


@functools.lru_cache(1024)  # a network has few different shapes, and each pass meets them again
def broadcast(*shapes: PartialShape) -> PartialShape:
    ranked = [shape for shape in shapes if shape is not None]
    if len(ranked) < len(shapes):
        return None
    result: list[Size] = []
    for axis in range(-max(map(len, ranked)), 0):
        sizes = {shape[axis] for shape in ranked if len(shape) >= -axis} - {1}
        known = sizes - {None}
        if len(known) > 1:
            raise ShapeError(f"shapes {' and '.join(map(describe, ranked))} do not broadcast")
        result.append((known or sizes or {1}).pop())
    return tuple(result)


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"axis is {axis}, but there are only {rank} axes")
    return axis % rank


def positive_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    found = tuple(positive_axis(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise ShapeError(f"axes are {found}, expected each at most once")
    return found


def replaced(items: tuple[_Item, ...], axis: int, *new: _Item) -> tuple[_Item, ...]:
    """With any number of items in place of one."""
    axis = positive_axis(axis, len(items))
    return (*items[:axis], *new, *items[axis + 1 :])
