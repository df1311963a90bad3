"""Taking parts of a tensor."""

import builtins
import operator
from typing import Any

import numpy as np

from convolt.compat.refusals import refuse_arguments
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node
from convolt.ir.ops import views
from convolt.ir.ops.host_functions import checked_indices
from convolt.ir.ops.indexing import Gather, Index
from convolt.ir.ops.sources import placeholder
from convolt.tf1.building import (
    integers,
    operation,
    operations,
    partial_value,
    with_partial_value,
)
from convolt.tf1.conversion import convert, whole
from convolt.tf1.tensor_shapes import TensorShape
from convolt.tf1.tensors import Operand, Tensor

__all__ = ["gather", "gather_nd", "reverse", "slice", "split", "unstack"]


def index(value: Operand, key: Any) -> Tensor:
    """value[key]"""
    x, items = value.read(), list(key if isinstance(key, tuple | list) else [key])
    bounds = [bound for item in items for bound in _bounds(item)]
    tensors = [whole("an index", bound) for bound in bounds if isinstance(bound, Operand)]

    def build(node: Node, *numbers: Node) -> Node:
        values = (number.known().item() for number in numbers)
        return views.indexed(node, [_plain(item, lambda: next(values)) for item in items])

    blank = [_blank(item) for item in items]
    shape = None
    if x.shape:  # where a bound is not known yet, neither is the size of its axis
        axes = (item for item in views.for_each_axis(items, len(x.shape)) if item is not None)
        sizes = [
            None if _waits(i) else size for i, size in zip(axes, x.shape.as_list(), strict=True)
        ]
        shape = views.indexed(placeholder(x.node.dtype, tuple(sizes)), blank).shape
    result = operation("StridedSlice", "strided_slice", build, [x, *tensors], shape)
    return result if tensors else with_partial_value(result, lambda sizes: sizes[tuple(blank)], x)


def _bounds(item: Any) -> list[Any]:
    return [item.start, item.stop, item.step] if isinstance(item, builtins.slice) else [item]


def _plain(item: Any, next_value: Any) -> Any:
    """With a Python number for each tensor."""

    def number(bound: Any) -> Any:
        if isinstance(bound, Operand):
            return next_value()
        if not (bound is None or bound is Ellipsis or hasattr(bound, "__index__")):
            raise TypeError(f"an index is {bound!r}, expected a whole number, a slice, ... or None")
        return bound if bound is None or bound is Ellipsis else operator.index(bound)

    numbers = [number(bound) for bound in _bounds(item)]
    return builtins.slice(*numbers) if isinstance(item, builtins.slice) else numbers[0]


def _waits(item: Any) -> bool:
    return any(isinstance(bound, Operand) for bound in _bounds(item))


def _blank(item: Any) -> Any:
    """One of the same kind, without tensors."""
    if not _waits(item):
        return _plain(item, None)
    return builtins.slice(None) if isinstance(item, builtins.slice) else 0


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """A size of -1 takes the rest."""

    def build(x: Node, starts: Node, counts: Node) -> Node:
        if not x.rank == starts.size(0) == counts.size(0):
            raise ShapeError(f"begin and size need one number for each of {x.rank} axes")
        for axis, (start, count) in enumerate(zip(integers(starts), integers(counts), strict=True)):
            if (start, count) != (0, -1):
                stop = x.size(axis) if count == -1 else start + count
                if not 0 <= start <= stop <= x.size(axis):
                    raise ShapeError(f"{start} to {stop} is outside an axis of {x.size(axis)}")
                x = views.Slice(axis, start, stop)(x)
        return x

    x, starts, counts = convert(input_), whole("begin", begin), whole("size", size)
    shape, firsts, lengths = None, partial_value(starts), partial_value(counts)
    if firsts is not None and lengths is not None:
        triples = zip(x.shape.with_rank(lengths.size), firsts.flat, lengths.flat, strict=True)
        shape = TensorShape(
            [all - at if count == -1 else count for all, at, count in triples]
        ).sizes
    return operation("Slice", name, build, [x, starts, counts], shape)


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str = "split"
) -> list[Tensor]:
    """Into so many equal parts, or into these sizes, of which one may be -1."""
    x, sizes, along = convert(value), whole("the sizes", num_or_size_splits), whole("axis", axis)
    equal, known, at = sizes.shape == [], partial_value(sizes), along.node.value
    count = num if known is None else known.item() if equal else known.size
    if count is None or count < 1:
        raise ValueError(f"the number of parts is {count}, expected a known number above 0")

    def build(node: Node, sizes: Node, along: Node) -> list[Node]:
        (axis,) = integers(along)
        whole_size, parts = node.size(axis), integers(sizes)
        if equal:
            return views.split(node, axis, [whole_size // count] * count)
        return views.split(
            node, axis, [whole_size - sum(parts) - 1 if n == -1 else n for n in parts]
        )

    lengths = [None] * count if equal or known is None else [None if n == -1 else n for n in known]
    types = [
        (x.node.dtype, shapes.replaced(x.node.shape, int(at), length))
        if x.node.shape is not None and at is not None
        else (x.node.dtype, None)
        for length in lengths
    ]
    return operations("Split", name or "split", build, [x, sizes, along], types)


def unstack(
    value: Any, num: int | None = None, axis: int = 0, name: str = "unstack"
) -> list[Tensor]:
    x = convert(value)
    shape = None if x.node.shape is None else shapes.replaced(x.node.shape, axis)
    if (count := x.shape[axis].value if num is None else num) is None:
        raise ValueError(f"the number of parts cannot be told from shape {x.shape}, so give num")

    def build(node: Node) -> list[Node]:
        return [views.Squeeze((axis,))(part) for part in views.split(node, axis, [1] * count)]

    parts = operations("Unpack", name or "unstack", build, [x], [(x.node.dtype, shape)] * count)
    for number, part in enumerate(parts):
        with_partial_value(part, lambda sizes, at=number: np.take(sizes, at, axis), x)
    return parts


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    def build(x: Node, axes: Node) -> Node:
        for along in shapes.positive_axes(integers(axes), x.rank):
            x = views.Slice(along, None, None, -1)(x)
        return x

    x = convert(tensor)
    return operation("ReverseV2", name, build, [x, whole("axis", axis)], x.node.shape)


def gather(
    params: Any,
    indices: Any,
    validate_indices: object = None,
    name: str | None = None,
    axis: int | None = None,
    batch_dims: int = 0,
) -> Tensor:
    refuse_arguments("gather", batch_dims=batch_dims or None)
    x, cells, op = convert(params), whole("indices", indices), Gather(axis or 0)

    def build(x: Node, cells: Node) -> Node:
        return op(x, checked_indices("an index", cells, x.size(op.axis)))

    return operation("GatherV2", name, build, [x, cells], op.infer(x.node, cells.node)[1])


def gather_nd(params: Any, indices: Any, name: str | None = None) -> Tensor:
    def build(x: Node, cells: Node) -> Node:
        columns = map(views.Squeeze((-1,)), views.split(cells, -1, [1] * cells.size(-1)))
        return Index()(
            x, *(checked_indices("an index", one, x.size(at)) for at, one in enumerate(columns))
        )

    x, cells = convert(params), whole("indices", indices)
    depth = cells.shape[-1].value
    shape = None if depth is None else (cells.shape[:-1] + x.shape[depth:]).sizes
    return operation("GatherNd", name, build, [x, cells], shape)
