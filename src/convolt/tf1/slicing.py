"""Taking parts of a tensor."""

from typing import Any, NoReturn

from convolt.compat.refusals import refuse_arguments
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.deferred import Deferred
from convolt.ir.node import Node
from convolt.ir.ops import views
from convolt.ir.ops.host_functions import checked_indices
from convolt.ir.ops.indexing import Gather, Index
from convolt.ir.shape_values import known_elements
from convolt.tf1.building import known_integers
from convolt.tf1.tensor_shapes import TensorShape
from convolt.tf1.tensors import (
    Tensor,
    add_multi_output_op,
    add_op,
    convert,
    convert_integers,
)

__all__ = ["gather", "gather_nd", "reverse", "slice", "split", "unstack"]


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """A size of -1 takes the rest of its axis."""

    def build(x: Node, starts: Node, counts: Node) -> Node:
        if not x.rank == starts.size(0) == counts.size(0):
            raise ShapeError(f"begin and size need one number for each of {x.rank} axes")
        spans = zip(known_integers(starts), known_integers(counts), strict=True)
        for axis, (start, count) in enumerate(spans):
            if (start, count) == (0, -1):
                continue  # the whole axis, whose size need not be known
            stop = x.size(axis) if count == -1 else start + count
            if not 0 <= start <= stop <= x.size(axis):
                return _failing(x, f"{start} to {stop} is outside an axis of {x.size(axis)}")
            x = views.Slice(axis, start, stop)(x)
        return x

    x = convert(input_)
    starts, counts = convert_integers("begin", begin), convert_integers("size", size)
    return add_op("Slice", name, build, [x, starts, counts], _slice_shape(x, starts, counts))


def _failing(like: Node, message: str) -> Node:
    """A node that stops a run which needs it. TensorFlow checks a slice's bounds only then."""

    def build() -> NoReturn:
        raise ShapeError(message)

    return Deferred(build, 0, (like.dtype, None))()


def _slice_shape(x: Tensor, begin: Tensor, size: Tensor) -> shapes.PartialShape:
    starts, counts = known_elements(begin.node), known_elements(size.node)
    if starts is None or counts is None:
        return None
    axes = zip(x.shape.with_rank(counts.size), starts.flat, counts.flat, strict=True)
    return TensorShape(
        [full - start if count == -1 else count for full, start, count in axes]
    ).sizes


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str = "split"
) -> list[Tensor]:
    """Splits into a number of equal parts, or into given sizes, of which one may be -1."""
    x = convert(value)
    splits, along = (
        convert_integers("the sizes", num_or_size_splits),
        convert_integers("axis", axis),
    )
    is_even = splits.shape.ndims == 0
    known_splits = known_elements(splits.node)
    if known_splits is not None:
        num = known_splits.item() if is_even else known_splits.size
    if num is None or num < 1:
        raise ValueError(f"the number of parts is {num}, expected a known number above 0")

    def build(x: Node, splits: Node, along: Node) -> list[Node]:
        (axis,) = known_integers(along)
        total, sizes = x.size(axis), known_integers(splits)
        if is_even:
            return views.split(x, axis, [total // num] * num)
        rest = total - sum(size for size in sizes if size != -1)
        if sizes.count(-1) > 1:
            raise ShapeError(f"the sizes are {sizes}, expected at most one -1")
        return views.split(x, axis, [rest if size == -1 else size for size in sizes])

    def part_shape(size: int | None) -> shapes.PartialShape:
        if x.node.shape is None or along.node.value is None:
            return None
        return shapes.replaced(x.node.shape, int(along.node.value), None if size == -1 else size)

    sizes = [None] * num if is_even or known_splits is None else known_splits.tolist()
    types = [(x.node.dtype, part_shape(size)) for size in sizes]
    return add_multi_output_op("Split", name or "split", build, [x, splits, along], types)


def unstack(
    value: Any, num: int | None = None, axis: int = 0, name: str = "unstack"
) -> list[Tensor]:
    x = convert(value)
    shape = None if x.node.shape is None else shapes.replaced(x.node.shape, axis)
    count = x.shape[axis].value if num is None else num
    if count is None:
        raise ValueError(f"the number of parts cannot be told from shape {x.shape}, so give num")

    def build(node: Node) -> list[Node]:
        return [views.Squeeze((axis,))(part) for part in views.split(node, axis, [1] * count)]

    types = [(x.node.dtype, shape)] * count
    return add_multi_output_op("Unpack", name or "unstack", build, [x], types)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    def build(x: Node, axes: Node) -> Node:
        for along in shapes.positive_axes(known_integers(axes), x.rank):
            x = views.Slice(along, None, None, -1)(x)
        return x

    x = convert(tensor)
    return add_op("ReverseV2", name, build, [x, convert_integers("axis", axis)], x.node.shape)


def gather(
    params: Any,
    indices: Any,
    validate_indices: object = None,
    name: str | None = None,
    axis: int | None = None,
    batch_dims: int = 0,
) -> Tensor:
    refuse_arguments("gather", batch_dims=batch_dims or None)
    x, indices = convert(params), convert_integers("indices", indices)
    op = Gather(axis or 0)

    def build(x: Node, indices: Node) -> Node:
        return op(x, checked_indices("an index", indices, x.size(op.axis)))

    _, shape = op.infer(x.node, indices.node)
    return add_op("GatherV2", name, build, [x, indices], shape)


def gather_nd(params: Any, indices: Any, name: str | None = None) -> Tensor:
    def build(x: Node, indices: Node) -> Node:
        columns = views.split(indices, -1, [1] * indices.size(-1))
        by_axis = [
            checked_indices("an index", views.Squeeze((-1,))(column), x.size(axis))
            for axis, column in enumerate(columns)
        ]
        return Index()(x, *by_axis)

    x, indices = convert(params), convert_integers("indices", indices)
    indexed_axes = indices.shape[-1].value
    shape = None if indexed_axes is None else (indices.shape[:-1] + x.shape[indexed_axes:]).sizes
    return add_op("GatherNd", name, build, [x, indices], shape)
