"""Ops that move no data: their result is the same memory with other strides."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convolt.arrays import Array, DType, Shape
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, constant
from convolt.ir.strides import reshaped_strides


class View(Op):
    """An op whose result can usually share its input's memory, as that of a constant does."""

    def array_view(self, x: Array, shape: Shape) -> Array | None:
        """The result, which has this shape, on the memory of `x`. None if that needs a copy."""
        raise NotImplementedError

    def fold(
        self, dtype: DType, shape: shapes.PartialShape, inputs: tuple[Node, ...]
    ) -> Array | None:
        value = inputs[0].value
        if value is None:
            return None
        view = self.array_view(value, shape)  # type: ignore[arg-type]
        return super().fold(dtype, shape, inputs) if view is None else view


class Reshaping(View):
    """The same elements in another shape. Subclasses differ only in how they find that shape."""

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return reshape(grad, inputs[0].sizes)

    def array_view(self, x: Array, shape: Shape) -> Array | None:
        if x.flags.c_contiguous:
            return x.reshape(shape)
        strides = reshaped_strides(x.shape, x.strides, shape)
        return None if strides is None else as_strided(x, shape, strides)

    def compute(self, out: Array, x: Array) -> None:
        out[...] = x.reshape(out.shape)


class Reshape(Reshaping):
    """As `np.reshape`."""

    shape: Shape
    """One size may be -1, for whatever is left."""

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if self.shape.count(-1) > 1 or min(self.shape, default=0) < -1:
            raise ShapeError(f"the new shape is {self.shape}, expected sizes and at most one -1")
        count = None if x.shape is None else shapes.product(x.shape)
        given = abs(math.prod(self.shape))
        rest = count // given if count is not None and given else None
        shape = tuple(rest if size == -1 else size for size in self.shape)
        if count is not None and shapes.product(shape) != count:
            raise ShapeError(f"shape {x.shape} cannot be reshaped to {self.shape}")
        return x.dtype, shape


class Squeeze(Reshaping):
    """Drops axes of one element."""

    axes: tuple[int, ...]

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if x.shape is None:
            return x.dtype, None
        axes = shapes.positive_axes(self.axes, x.rank)
        if any(x.shape[axis] not in (1, None) for axis in axes):
            raise ShapeError(f"axes {axes} of shape {shapes.describe(x.shape)} are not all 1")
        return x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in axes)


class Unsqueeze(Reshaping):
    """Inserts axes of one element."""

    axes: tuple[int, ...]
    """Counted in the result."""

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        return x.dtype, None if x.shape is None else self.widened_shape(x.shape)

    def widened_shape(self, shape: shapes.Sizes) -> shapes.Sizes:
        """The result's shape, given the input's."""
        sizes = list(shape)
        for axis in sorted(shapes.positive_axes(self.axes, len(shape) + len(self.axes))):
            sizes.insert(axis, 1)
        return tuple(sizes)


class EnsureShape(Reshaping):
    """Passes its input on, and refuses one of another shape as soon as that is known."""

    shape: shapes.PartialShape

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if not shapes.compatible(x.shape, self.shape):
            raise ShapeError(
                f"an input has shape {shapes.describe(x.shape)}, expected "
                f"{shapes.describe(self.shape)}"
            )
        return x.dtype, shapes.merged(x.shape, self.shape)


class Transpose(View):
    """As `np.transpose`."""

    axes: tuple[int, ...]

    @property
    def inverse(self) -> "Transpose":
        return Transpose(tuple(map(self.axes.index, range(len(self.axes)))))

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if sorted(self.axes) != list(range(len(self.axes))):
            raise ShapeError(f"the new order of axes is {self.axes}, expected each axis once")
        shape = shapes.of_rank("the input", x.shape, len(self.axes))
        return x.dtype, tuple(shape[axis] for axis in self.axes)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return self.inverse(grad)

    def array_view(self, x: Array, shape: Shape) -> Array | None:
        return x.transpose(self.axes)


class Slice(View):
    """A part of one axis, as Python slices it."""

    axis: int
    start: int | None
    stop: int | None
    step: int = 1

    @property
    def part(self) -> slice:
        return slice(self.start, self.stop, self.step)

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if self.step == 0:
            raise ValueError("the step of a slice is 0")
        if x.shape is None:
            return x.dtype, None
        size = x.shape[shapes.positive_axis(self.axis, x.rank)]
        kept = None if size is None else len(range(size)[self.part])
        return x.dtype, shapes.replaced(x.shape, self.axis, kept)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return SliceGradient(self, inputs[0].size(self.axis))(grad)

    def of_array(self, x: Array) -> Array:
        return x[(slice(None),) * shapes.positive_axis(self.axis, x.ndim) + (self.part,)]

    def array_view(self, x: Array, shape: Shape) -> Array | None:
        return self.of_array(x) if self.step > 0 else None  # kernels read only forwards

    def compute(self, out: Array, x: Array) -> None:
        out[...] = self.of_array(x)


class SliceGradient(Op):
    """Zeros, with the input in the place that a slice was taken from."""

    slice: Slice
    size: int
    """The result's size along the slice's axis."""

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if x.shape is None:
            return x.dtype, None
        return x.dtype, shapes.replaced(x.shape, self.slice.axis, self.size)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return self.slice(grad)

    def compute(self, out: Array, x: Array) -> None:
        out[...] = 0
        self.slice.of_array(out)[...] = x


class Broadcast(View):
    """Repeats its input to meet a shape, as arithmetic would."""

    shape: Shape
    broadcasts: ClassVar[bool] = True

    def infer(self, *inputs: Node) -> TensorType:
        return inputs[0].dtype, shapes.broadcast(inputs[0].shape, self.shape)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return grad

    def array_view(self, x: Array, shape: Shape) -> Array | None:
        return np.broadcast_to(x, shape)


def ensure_shape(x: Node, shape: shapes.PartialShape) -> Node:
    """`x` with what the shape adds to its own. A run checks what is not known yet."""
    checked = EnsureShape(shape)(x)
    return x if checked.shape == x.shape else checked


def full_like(x: Node, value: float) -> Node:
    """One value, in the dtype and the shape of `x`."""
    return Broadcast(x.sizes)(constant(value, x.dtype))


def viewed_node(x: Node) -> Node:
    """The node whose memory `x` shows, through any number of views."""
    while isinstance(x.op, View):
        (x,) = x.inputs
    return x


def reshape(x: Node, shape: Sequence[int]) -> Node:
    return x if x.shape == tuple(shape) else Reshape(tuple(shape))(x)


def transpose(x: Node, axes: Sequence[int]) -> Node:
    result = Transpose(tuple(axes))(x)
    return x if list(axes) == sorted(axes) and x.shape is not None else result


def along_axis(x: Node, axis: int, rank: int) -> Node:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return reshape(x, (-1,) + (1,) * (rank - 1 - shapes.positive_axis(axis, rank)))


def split(x: Node, axis: int, sizes: Sequence[int]) -> list[Node]:
    """Consecutive parts of these sizes, which must cover the axis."""
    whole = x.size(axis)
    if min(sizes, default=0) < 0 or sum(sizes) != whole:
        raise ShapeError(f"an axis of {whole} cannot be split into {tuple(sizes)}")
    ends = itertools.accumulate(sizes)
    return [Slice(axis, end - size, end)(x) for size, end in zip(sizes, ends, strict=True)]


def for_each_axis(items: Sequence[Any], rank: int) -> list[Any]:
    """An index, with whole slices for its ellipsis and for the axes that it leaves out."""
    spare = rank - sum(item is not None and item is not Ellipsis for item in items)
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    if spare < 0 or len(ellipses) > 1:
        raise ShapeError(f"an index has too many items or ellipses for {rank} axes")
    gap = ellipses[0] if ellipses else len(items)
    whole_axes = [slice(None)] * spare
    return [*items[:gap], *whole_axes, *items[gap + 1 :]]


def indexed(x: Node, items: Sequence[Any]) -> Node:
    """As NumPy indexes with numbers, slices, None and an ellipsis."""
    axis = 0
    for item in for_each_axis(items, x.rank):
        if item is None:
            x = Unsqueeze((axis,))(x)
        elif not isinstance(item, slice):
            chosen = Slice(axis, item, item + 1 or None)(x)
            if (chosen.shape or ())[axis] == 0:
                raise ShapeError(f"index {item} is outside an axis of {x.size(axis)}")
            x = Squeeze((axis,))(chosen)
            continue
        elif item != slice(None):
            x = Slice(axis, item.start, item.stop, 1 if item.step is None else item.step)(x)
        axis += 1
    return x


def tile(x: Node, repeats: Sequence[int]) -> Node:
    """As `np.tile`, with one count for each axis."""
    if len(repeats) != x.rank:
        raise ShapeError(f"repeats are {tuple(repeats)}, expected one for each of {x.rank} axes")
    pairs = list(zip(repeats, x.sizes, strict=True))
    spaced = Unsqueeze(tuple(range(0, 2 * x.rank, 2)))(x)
    repeated = Broadcast(tuple(size for pair in pairs for size in pair))(spaced)
    return reshape(repeated, [count * size for count, size in pairs])
