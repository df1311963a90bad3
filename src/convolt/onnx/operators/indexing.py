"""The operators that read or write elements by index, or that find indices."""

from collections.abc import Sequence

import numpy as np

from convolt.arguments import one_of, whole_number
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, common_dtype, constant
from convolt.ir.ops.elementwise import apply, cast, scalar, where
from convolt.ir.ops.indexing import INDEX, ArgExtreme, ArgSort, Gather, Index, Scatter
from convolt.ir.ops.sources import Arange
from convolt.ir.ops.views import (
    Broadcast,
    Slice,
    Squeeze,
    Unsqueeze,
    along_axis,
    ensure_shape,
    reshape,
)
from convolt.onnx.operators.registry import number, translates
from convolt.onnx.tensors import dtype_of

_COMBINERS = {"none": None, "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}
_REDUCTIONS = (*_COMBINERS, "mean")


def positions(count: int, axis: int, rank: int) -> Node:
    """0, 1, 2 and so on, along one axis."""
    return along_axis(Arange(count, INDEX)(), axis, rank)


def _pick(x: Node, axis: int, index: int) -> Node:
    return Squeeze((axis,))(Slice(axis, index, index + 1 or None)(x))


@translates("Gather")
def _gather(x: Node, indices: Node, *, axis: int = 0) -> Node:
    index = scalar(indices) if indices.shape == () else None
    size = x.shape[shapes.positive_axis(axis, x.rank)] if x.shape else None
    if isinstance(index, int) and size and -size <= index < size:
        return _pick(x, axis, index)  # a view
    return Gather(axis)(x, indices)


def _element_indices(x: Node, indices: Node, axis: int) -> list[Node]:
    sizes = ensure_shape(indices, (None,) * x.rank).sizes
    grid = tuple(positions(size, at, x.rank) for at, size in enumerate(sizes))
    return list(shapes.replaced(grid, axis, indices))


def _tuple_indices(indices: Node) -> list[Node]:
    """The last axis holds one index for each leading axis of the data."""
    count = whole_number("the length of an index", indices.size(-1), minimum=1, maximum=32)
    return [_pick(indices, -1, at) for at in range(count)]


@translates("GatherElements")
def _gather_elements(x: Node, indices: Node, *, axis: int = 0) -> Node:
    return Index()(x, *_element_indices(x, indices, axis))


@translates("GatherND", "com.microsoft.GatherND")
def _gather_tuples(x: Node, indices: Node, *, batch_dims: int = 0) -> Node:
    whole_number("batch_dims", batch_dims, minimum=0, maximum=max(indices.rank - 1, 0))
    batch = [positions(x.size(axis), axis, indices.rank - 1) for axis in range(batch_dims)]
    return Index()(x, *batch, *_tuple_indices(indices))


def _scatter(reduction: str, x: Node, updates: Node, *indices: Node) -> Node:
    if reduction != "mean":
        return Scatter(_COMBINERS[reduction])(x, updates, *indices)
    floats = common_dtype("a mean", "iuf", x, updates).kind == "f"
    wide = np.dtype(f"{x.dtype.kind}8")
    ones = (Broadcast(like.sizes)(constant(1, wide)) for like in (x, updates))
    total = Scatter("add")(cast(x, wide), cast(updates, wide), *indices)
    count = Scatter("add")(*ones, *indices)
    return cast(apply("divide" if floats else "floor_divide", total, count), x.dtype)


@translates("ScatterElements", "Scatter")
def _scatter_elements(
    x: Node, indices: Node, updates: Node, *, axis: int = 0, reduction: str = "none"
) -> Node:
    one_of("reduction", reduction, _REDUCTIONS)
    return _scatter(reduction, x, updates, *_element_indices(x, indices, axis))


@translates("ScatterND")
def _scatter_tuples(x: Node, indices: Node, updates: Node, *, reduction: str = "none") -> Node:
    one_of("reduction", reduction, _REDUCTIONS)
    return _scatter(reduction, x, updates, *_tuple_indices(indices))


def _translate_extreme(name: str, *, largest: bool) -> None:
    @translates(name, dtypes=[INDEX])
    def find(x: Node, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Node:
        if select_last_index:
            backwards = ArgExtreme(axis, largest)(Slice(axis, None, None, -1)(x))
            found = apply("subtract", x.size(axis) - 1, backwards)
        else:
            found = ArgExtreme(axis, largest)(x)
        return found if keepdims else Squeeze((axis,))(found)


_translate_extreme("ArgMax", largest=True)
_translate_extreme("ArgMin", largest=False)


@translates("TopK", dtypes=[0, INDEX])
def _top(
    x: Node, k: Node | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> Sequence[Node]:
    wanted = number("k", k) if isinstance(k, Node) else k
    count = whole_number("k", wanted, minimum=0, maximum=x.size(axis))
    indices = ArgSort(axis, bool(largest), count)(x)
    return Index()(x, indices) if x.rank == 1 else _gather_elements(x, indices, axis=axis), indices


@translates("OneHot", dtypes=[2])
def _one_hot(indices: Node, depth: Node, values: Node, *, axis: int = -1) -> Node:
    off, on = (_pick(ensure_shape(values, (2,)), 0, at) for at in (0, 1))
    count = whole_number("depth", int(cast(depth, INDEX).known().sum()), minimum=1)
    classes = positions(count, axis, indices.rank + 1)
    given = Unsqueeze((axis,))(cast(indices, INDEX))
    given = where(apply("less", given, 0), given + count, given)
    return where(apply("equal", given, classes), on, off)


@translates("Hardmax")
def _hard_max(x: Node, *, axis: int | None = None, opset: int) -> Node:
    rows, along = x, -1 if axis is None else axis
    if opset < 13:  # all axes from this one on count together
        kept = x.sizes[: shapes.positive_axis(1 if axis is None else axis, x.rank)]
        rows, along = reshape(x, (*kept, -1)), -1
    wins = apply(
        "equal", ArgExtreme(along, True)(rows), positions(rows.size(along), along, rows.rank)
    )
    return reshape(cast(wins, x.dtype), x.sizes)


@translates("EyeLike", dtypes=[lambda x, dtype=None, k=0: dtype_of(dtype) if dtype else x.dtype])
def _eye(x: Node, *, dtype: int | None = None, k: int = 0) -> Node:
    rows, columns = ensure_shape(x, (None, None)).sizes
    diagonals = positions(columns, 1, 2) - positions(rows, 0, 2)
    return cast(
        apply("equal", diagonals, constant(k, INDEX)), dtype_of(dtype) if dtype else x.dtype
    )


@translates("ReverseSequence")
def _reverse(x: Node, sequence_lens: Node, *, batch_axis: int = 1, time_axis: int = 0) -> Node:
    if {batch_axis, time_axis} != {0, 1}:
        raise ValueError(f"batch_axis is {batch_axis} and time_axis {time_axis}, expected 0 and 1")
    lengths = along_axis(ensure_shape(sequence_lens, (x.size(batch_axis),)), batch_axis, 2)
    indices = [positions(x.size(axis), axis, 2) for axis in (0, 1)]
    times = indices[time_axis]
    indices[time_axis] = where(apply("less", times, lengths), lengths - 1 - times, times)
    return Index()(x, *indices)


@translates("Trilu", "com.microsoft.Trilu")
def _triangle(x: Node, k: Node | None = None, *, upper: int = 1) -> Node:
    if x.rank < 2:
        raise ShapeError(f"the input has shape {shapes.describe(x.shape)}, expected matrices")
    diagonals = positions(x.size(-1), 1, 2) - positions(x.size(-2), 0, 2)
    side = "greater_equal" if upper else "less_equal"
    return where(apply(side, diagonals, constant(0, INDEX) if k is None else k), x, 0)
