"""Constants, functions of two tensors, reductions and matrix products."""

from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import DType
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.gradients import deferred_full_like
from convolt.ir.node import Node, common_dtype, constant
from convolt.ir.ops import elementwise, matrix, normalization, reduction, views
from convolt.ir.ops.elementwise import apply, where
from convolt.ir.ops.indexing import ArgExtreme
from convolt.paddle.primitives.registry import build_or_defer, partial_sizes, primitive
from convolt.paddle.primitives.shapes import listed_axes

_DTYPES = "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"


def checked_dtype(name: str) -> str:
    """Returns the name of a dtype that Paddle has, and raises a ValueError for any other."""
    return one_of("dtype", name, _DTYPES)


@primitive
def full(*, values: Any, shape: tuple[int, ...], dtype: str) -> Node:
    return views.Broadcast(shape)(constant(values, checked_dtype(dtype)))


@primitive
def full_like(x: Node, *, value: float) -> Node:
    return deferred_full_like(x, value)


@primitive
def full_like_batch(
    x: Node, *, value: float, shape: tuple[int, ...], dtype: str, source: int, target: int
) -> Node:
    """The size of the axis `target` is that of the axis `source` of `x`."""

    def build(x: Node) -> Node:
        return full(values=value, shape=shapes.replaced(shape, target, x.size(source)), dtype=dtype)

    return build_or_defer(
        build, [x], (np.dtype(checked_dtype(dtype)), shapes.replaced(shape, target, None))
    )


@primitive
def cast(x: Node, *, dtype: str) -> Node:
    return elementwise.strict_cast(x, checked_dtype(dtype))


@primitive
def select(condition: Node, x: Node, y: Node) -> Node:
    return where(condition, x, y)


@primitive
def binary(x: Node, y: Node, *, function: str, axis: int = -1) -> Node:
    """Applies an element-wise function. The input with fewer axes is aligned at `axis`."""
    dtype = _promoted_dtype(x.dtype, y.dtype, function)
    rank = max(x.rank, y.rank)
    x = elementwise.cast(_aligned(x, axis, rank), dtype)
    y = elementwise.cast(_aligned(y, axis, rank), dtype)
    if function == "not_equal":
        return apply("logical_not", apply("equal", x, y))
    if function == "power":
        return normalization.power(x, y)
    return apply(one_of("the function", function, elementwise.FUNCTIONS), x, y)


def _promoted_dtype(first: DType, second: DType, function: str) -> DType:
    """Promotes as NumPy does, except that an integer never widens a float."""
    floats = [dtype for dtype in (first, second) if dtype.kind == "f"]
    if floats:
        return np.result_type(*floats)
    if function == "divide":
        return np.dtype(np.float32)
    return np.result_type(first, second)


def _aligned(x: Node, axis: int, rank: int) -> Node:
    """Adds or drops axes of size 1 at the end, so that `x` broadcasts from `axis` on."""
    if axis == -1 or x.rank == rank:
        return x
    missing = rank - shapes.positive_axis(axis, rank) - x.rank
    if missing < 0:
        return views.Squeeze(tuple(range(missing, 0)))(x)
    return views.Unsqueeze(tuple(range(-missing, 0)))(x)


@primitive
def reduce(x: Node, *, function: str, axis: Any, keeps: bool) -> Node:
    """Reduces along the axes. With `keeps` they stay, with size 1."""
    axes = shapes.positive_axes(listed_axes(axis, x.rank), x.rank)
    if function == "mean":
        return reduction.mean(x, axes, keep=keeps)
    if function == "add" and x.dtype.kind in "bi":
        x = elementwise.cast(x, np.int64)
    function = one_of("the reduction", function, ("add", "multiply", "maximum", "minimum"))
    return reduction.reduce(function, x, axes, keep=keeps)


@primitive
def arg_extreme(x: Node, *, axis: int | None, keeps: bool, largest: bool) -> Node:
    """Finds the index of the largest or smallest element; in the flat tensor if `axis` is None."""
    if axis is None:
        index = ArgExtreme(0, largest)(views.reshape(x, [-1]))
        return views.reshape(index, [1] * x.rank if keeps else [])
    indices = ArgExtreme(axis, largest)(x)
    return indices if keeps else views.Squeeze((axis,))(indices)


@primitive
def matmul(x: Node, y: Node, *, flips: tuple[bool, bool] = (False, False)) -> Node:
    """Multiplies as `np.matmul` does. `flips` tells which of the inputs are transposed first."""
    transposes_x, transposes_y = flips
    if transposes_x and x.rank > 1:
        x = matrix.matrix_transpose(x)
    if transposes_y and y.rank > 1:
        y = matrix.matrix_transpose(y)
    sizes = _product_sizes(partial_sizes(x), partial_sizes(y))
    return build_or_defer(matrix.matmul, [x, y], (common_dtype("matmul", "iuf", x, y), sizes))


def _product_sizes(left: shapes.Sizes, right: shapes.Sizes) -> shapes.Sizes:
    """Returns the shape of a matrix product. A vector adds no axis of rows or of columns."""
    if not left or not right:
        raise ShapeError("a scalar cannot be multiplied as a matrix")
    rows = left[-2:-1]
    is_matrix = len(right) > 1
    depth = right[-2:-1] if is_matrix else right
    columns = right[-1:] if is_matrix else ()
    if not shapes.compatible(left[-1:], depth):
        raise ShapeError(
            f"shapes {shapes.describe(left)} and {shapes.describe(right)} cannot be multiplied "
            "as matrices"
        )
    batch = shapes.broadcast(left[:-2], right[:-2]) or ()
    return *batch, *rows, *columns
