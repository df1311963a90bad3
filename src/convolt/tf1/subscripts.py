"""The builder of `tensor[key]`, and its static shape."""

import operator
from collections.abc import Iterator
from typing import Any

from convolt.ir.node import Node
from convolt.ir.ops import views
from convolt.ir.ops.sources import placeholder
from convolt.ir.shapes import PartialShape
from convolt.tf1.graphs import GraphElement


class Subscript:
    """A key of numbers, slices, None and an ellipsis. Any number in it may be a scalar tensor."""

    def __init__(self, key: Any) -> None:
        items = key if isinstance(key, tuple | list) else [key]
        self._items = [_item_of(item, map(_checked, _bounds(item))) for item in items]
        self.tensors = [bound for item in self._items for bound in _tensors_in(item)]
        """The tensors in the key, in the order in which `build` takes their nodes."""

    def build(self, x: Node, *scalars: Node) -> Node:
        numbers = iter([scalar.known().item() for scalar in scalars])

        def resolved(bound: Any) -> Any:
            return next(numbers) if isinstance(bound, GraphElement) else bound

        items = [_item_of(item, map(resolved, _bounds(item))) for item in self._items]
        return views.indexed(x, items)

    def shape(self, x: Node) -> PartialShape:
        """An axis that is sliced by a tensor gets an unknown size."""
        if x.shape is None:
            return None
        by_axis = [item for item in views.for_each_axis(self._items, x.rank) if item is not None]
        sizes = [
            None if _tensors_in(item) else size for item, size in zip(by_axis, x.shape, strict=True)
        ]
        items = [_stand_in(item) for item in self._items]
        return views.indexed(placeholder(x.dtype, tuple(sizes)), items).shape


def _bounds(item: Any) -> list[Any]:
    return [item.start, item.stop, item.step] if isinstance(item, slice) else [item]


def _item_of(like: Any, bounds: Iterator[Any]) -> Any:
    """An item of the same kind as `like`, a slice or a single index, with these bounds."""
    return slice(*bounds) if isinstance(like, slice) else next(bounds)


def _checked(bound: Any) -> Any:
    if bound is None or bound is Ellipsis or isinstance(bound, GraphElement):
        return bound
    if not hasattr(bound, "__index__"):
        raise TypeError(f"an index is {bound!r}, expected a whole number, a slice, ... or None")
    return operator.index(bound)


def _tensors_in(item: Any) -> list[Any]:
    return [bound for bound in _bounds(item) if isinstance(bound, GraphElement)]


def _stand_in(item: Any) -> Any:
    """An item without tensors that has the same effect on the rank."""
    if not _tensors_in(item):
        return item
    return slice(None) if isinstance(item, slice) else 0
