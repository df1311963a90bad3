"""Ops that move no data: their result is the same memory with other strides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convolt.arrays import Array, Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, constant


@dataclass(frozen=True)
class View(Op):
    def view(self, x: BufferView, shape: Shape) -> BufferView | None:
        """The result, which has this shape. None asks for `record` to make a copy."""
        raise NotImplementedError

    def source(self, out: BufferView, shape: Shape) -> BufferView | None:
        """Where an input of this shape would have to lie for its view to be `out`."""
        return None

    def fold(self, tensor: Node) -> Array | None:
        value = tensor.inputs[0].value
        if value is None:
            return None
        place = self.view(BufferView.of(value), tensor.sizes)
        return super().fold(tensor) if place is None else place.values()


@dataclass(frozen=True)
class Reshaping(View):
    """Subclasses differ only in how they find the shape."""

    def view(self, x: BufferView, shape: Shape) -> BufferView | None:
        return x.reshaped(shape)

    def source(self, out: BufferView, shape: Shape) -> BufferView | None:
        return out.reshaped(shape)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return reshape(grad, inputs[0].sizes)

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        (x,) = inputs
        if target := out.reshaped(x.shape):
            maps.copy(emitter, target, x)
        else:
            maps.copy(emitter, out, maps.reshaped(emitter, x, out.shape))


@dataclass(frozen=True)
class Reshape(Reshaping):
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


@dataclass(frozen=True)
class Squeeze(Reshaping):
    axes: tuple[int, ...]

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if x.shape is None:
            return x.dtype, None
        axes = shapes.positive_axes(self.axes, x.rank)
        if any(x.shape[axis] not in (1, None) for axis in axes):
            raise ShapeError(f"axes {axes} of shape {shapes.describe(x.shape)} are not all 1")
        return x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in axes)


@dataclass(frozen=True)
class Unsqueeze(Reshaping):
    axes: tuple[int, ...]
    """Of the result."""

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if x.shape is None:
            return x.dtype, None
        rank, sizes = x.rank + len(self.axes), iter(x.shape)
        axes = set(shapes.positive_axes(self.axes, rank))
        return x.dtype, tuple(1 if axis in axes else next(sizes) for axis in range(rank))


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Transpose(View):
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

    def view(self, x: BufferView, shape: Shape) -> BufferView | None:
        return x.transpose(self.axes)

    def source(self, out: BufferView, shape: Shape) -> BufferView | None:
        return out.transpose(self.inverse.axes)


@dataclass(frozen=True)
class Slice(View):
    """As Python slices."""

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
        from convolt.ir.ops.joining import unsliced  # which is built on this module

        return unsliced(grad, self.axis, range(inputs[0].size(self.axis))[self.part], inputs[0])

    def view(self, x: BufferView, shape: Shape) -> BufferView | None:
        return x.sliced(self.axis, self.part) if self.step > 0 else None  # kernels go forwards

    def compute(self, out: Array, *inputs: Array) -> None:
        np.moveaxis(out, self.axis, 0)[...] = np.moveaxis(inputs[0], self.axis, 0)[self.part]


@dataclass(frozen=True)
class Broadcast(View):
    """Against a shape, as arithmetic would."""

    shape: Shape

    def infer(self, *inputs: Node) -> TensorType:
        return inputs[0].dtype, shapes.broadcast(inputs[0].shape, self.shape)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return unbroadcast(grad, inputs[0])

    def view(self, x: BufferView, shape: Shape) -> BufferView | None:
        return x.broadcast(shape)


def ensure_shape(x: Node, shape: shapes.PartialShape) -> Node:
    checked = EnsureShape(shape)(x)
    return x if checked.shape == x.shape else checked


def full_like(x: Node, value: float) -> Node:
    return Broadcast(x.sizes)(constant(value, x.dtype))


def unbroadcast(grad: Node, x: Node) -> Node:
    """Summed over the axes along which `x` was repeated."""
    from convolt.ir.ops.reduction import reduce  # which is built on this module

    sizes = (1,) * (grad.rank - x.rank) + x.sizes
    axes = [axis for axis, size in enumerate(grad.sizes) if size != sizes[axis]]
    return reshape(reduce("add", grad, axes) if axes else grad, x.sizes)


def reshape(x: Node, shape: Sequence[int]) -> Node:
    return x if x.shape == tuple(shape) else Reshape(tuple(shape))(x)


def transpose(x: Node, axes: Sequence[int]) -> Node:
    result = Transpose(tuple(axes))(x)
    return x if list(axes) == sorted(axes) and x.shape is not None else result


def along_axis(x: Node, axis: int, rank: int) -> Node:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return reshape(x, (-1,) + (1,) * (rank - 1 - shapes.positive_axis(axis, rank)))


def split(x: Node, axis: int, sizes: Sequence[int]) -> list[Node]:
    whole = x.size(axis)
    if min(sizes, default=0) < 0 or sum(sizes) != whole:
        raise ShapeError(f"an axis of {whole} cannot be split into {tuple(sizes)}")
    ends = np.cumsum(sizes).tolist()
    return [Slice(axis, end - size, end)(x) for size, end in zip(sizes, ends, strict=True)]


def for_each_axis(items: Sequence[Any], rank: int) -> list[Any]:
    """An index, with whole slices for its ellipsis and for the axes that it leaves out."""
    spare = rank - sum(item is not None and item is not Ellipsis for item in items)
    at, *others = [at for at, item in enumerate(items) if item is Ellipsis] or [len(items)]
    if spare < 0 or others:
        raise ShapeError(f"an index has too many items or ellipses for {rank} axes")
    return [*items[:at], *[slice(None)] * spare, *items[at + 1 :]]


def indexed(x: Node, items: Sequence[Any]) -> Node:
    """As NumPy indexes with numbers, slices, None and an ellipsis."""
    axis = 0
    for item in for_each_axis(items, x.rank):
        if item is None:
            x = Unsqueeze((axis,))(x)
        elif not isinstance(item, slice):
            cell = Slice(axis, item, item + 1 or None)(x)
            if (cell.shape or ())[axis] == 0:
                raise ShapeError(f"index {item} is outside an axis of {x.size(axis)}")
            x = Squeeze((axis,))(cell)
            continue
        elif item != slice(None):
            x = Slice(axis, item.start, item.stop, 1 if item.step is None else item.step)(x)
        axis += 1
    return x


def tile(x: Node, repeats: Sequence[int]) -> Node:
    if len(repeats) != x.rank:
        raise ShapeError(f"repeats are {tuple(repeats)}, expected one for each of {x.rank} axes")
    pairs = list(zip(repeats, x.sizes, strict=True))
    spaced = Unsqueeze(tuple(range(0, 2 * x.rank, 2)))(x)
    repeated = Broadcast(tuple(size for pair in pairs for size in pair))(spaced)
    return reshape(repeated, [count * size for count, size in pairs])
