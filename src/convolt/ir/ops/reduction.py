"""Sums and other folds along axes."""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array, DType, Shape, accumulator_dtype
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.elementwise import apply, cast, where
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.sources import ShapeOf
from convolt.ir.ops.views import Broadcast, Slice, Squeeze, reshape


class Reduce(Op):
    """A fold along some axes, which are kept with one element each."""

    function: str
    """"add", "multiply", "maximum" or "minimum"."""
    axes: tuple[int, ...]

    def infer(self, *inputs: Node) -> TensorType:
        return common_dtype("a reduction", "biuf", *inputs), self.reduced_shape(inputs[0].shape)

    def reduced_shape(self, shape: shapes.PartialShape) -> shapes.PartialShape:
        if shape is None:
            return None
        axes = shapes.positive_axes(self.axes, len(shape))
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        (x,) = inputs
        if self.function == "add":
            return Broadcast(x.sizes)(grad)
        if self.function == "multiply":  # the product of the others, which may hold a zero
            zero = cast(apply("equal", x, 0), x.dtype)
            alone = apply("equal", reduce("add", zero, self.axes), zero)
            return where(alone, grad * self(x + zero) / (x + zero), 0)
        is_extreme = cast(apply("equal", x, y), x.dtype)  # ties share the gradient
        return is_extreme * (grad / reduce("add", is_extreme, self.axes))

    def compute(self, out: Array, x: Array) -> None:
        out[...] = self.folded(x)

    def folded(self, x: Array) -> Array:
        """The result as a new array, in the dtype of its sums."""
        fold, dtype = getattr(np, self.function).reduce, accumulator_dtype(x.dtype)
        if x.size:
            return np.asarray(fold(x, self.axes, dtype, keepdims=True))
        initial = self._neutral_element(x.dtype)
        return np.asarray(fold(x, self.axes, dtype, keepdims=True, initial=initial))

    def _neutral_element(self, dtype: DType) -> float:
        if self.function in ("add", "multiply"):
            return 0 if self.function == "add" else 1
        lowest: float = -np.inf
        highest: float = np.inf
        if dtype.kind == "b":
            lowest, highest = False, True
        elif dtype.kind in "iu":
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        return lowest if self.function == "maximum" else highest


class CumulativeSum(Op):
    """As `np.cumsum`."""

    axis: int

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if x.shape is not None:
            shapes.positive_axis(self.axis, x.rank)
        return common_dtype("a sum", "iuf", x), x.shape

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        backwards = Slice(self.axis, None, None, -1)
        return backwards(self(backwards(grad)))

    def compute(self, out: Array, x: Array) -> None:
        out[...] = np.cumsum(x, self.axis, accumulator_dtype(out.dtype))


def reduce(function: str, x: Node, axes: Sequence[int], *, keep: bool = True) -> Node:
    """A `Reduce`. Without `keep`, the axes are dropped."""
    folded = Reduce(function, tuple(axes))(x)
    return folded if keep else Squeeze(tuple(axes))(folded)


def sum_to_shape(x: Node, shape: Shape) -> Node:
    """`x`, summed over the axes along which an array of this shape would be broadcast to it."""
    aligned = (1,) * (x.rank - len(shape)) + shape
    axes = [axis for axis, size in enumerate(x.sizes) if size != aligned[axis]]
    return reshape(reduce("add", x, axes) if axes else x, shape)


def element_count(x: Node, axes: Sequence[int]) -> Node:
    """The number of elements along these axes, in the dtype of `x`."""
    if x.shape is not None and (count := shapes.product(x.shape[axis] for axis in axes)):
        return cast(constant(count), x.dtype)
    sizes = Gather(0)(ShapeOf()(x), constant(axes, np.int64))
    return cast(reduce("multiply", sizes, [0], keep=False), x.dtype)


def mean(x: Node, axes: Sequence[int], *, keep: bool = True) -> Node:
    """The mean along the axes. That of integers is rounded towards zero."""
    wide = cast(x, accumulator_dtype(x.dtype))
    total = reduce("add", wide, axes, keep=keep)
    count = element_count(wide, axes)
    quotient = apply("divide" if x.dtype.kind == "f" else "truncating_divide", total, count)
    return cast(quotient, x.dtype)
