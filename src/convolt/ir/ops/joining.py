"""Concatenation and padding."""

from dataclasses import dataclass

import numpy as np

from convolt.arrays import Array, Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import BufferView, Order
from convolt.backends.cpu.emitter import Emitter
from convolt.conv.options import Pair
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.deferred import deferred
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.indexing import INDEX, Gather, scattered
from convolt.ir.ops.views import Slice, ensure_shape, full_like, unbroadcast


@dataclass(frozen=True)
class Joining(Op):
    """Holds its inputs whole, so that the plan can have them written where they belong."""

    def parts(self, out: BufferView, *inputs: Shape) -> list[BufferView]:
        """Where the first inputs lie in the result."""
        raise NotImplementedError

    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        ranked = (place for place in inputs if len(place.shape) == len(shape))
        return max(ranked, key=lambda place: (place.buffer.in_arena, place.stored)).order


@dataclass(frozen=True)
class Concat(Joining):
    axis: int

    def infer(self, *inputs: Node) -> TensorType:
        dtype = common_dtype("concat", "", *inputs)
        ranked = [x.shape for x in inputs if x.shape is not None]
        if not ranked:
            return dtype, None
        common = shapes.replaced(ranked[0], self.axis, None)
        for shape in ranked:
            if not shapes.compatible(shape, common):
                raise ShapeError(
                    f"shapes {shapes.describe(ranked[0])} and {shapes.describe(shape)} cannot be "
                    f"joined along axis {self.axis}"
                )
            common = shapes.replaced(shapes.merged(common, shape) or (), self.axis, None)
        lengths = [size for shape in ranked if (size := shape[self.axis]) is not None]
        total = sum(lengths) if len(lengths) == len(inputs) else None
        return dtype, shapes.replaced(common, self.axis, total)

    def all_gradients(self, grad: Node, *inputs: Node) -> list[Node]:
        def length(x: Node) -> list[Node]:
            return [constant(x.size(self.axis), INDEX)]

        def part(whole: Node, start: Node, stop: Node) -> list[Node]:
            return [Slice(self.axis, int(start.known()), int(stop.known()))(whole)]

        # The offsets are tensors, so a part that has to wait for sizes still has only three inputs.
        start, parts = constant(0, INDEX), []
        for x in inputs:
            stop = start + deferred(length, [x], [(INDEX, ())])[0]
            (share,) = deferred(part, [grad, start, stop], [(x.dtype, x.shape)])
            parts.append(ensure_shape(share, x.shape))
            start = stop
        return parts

    def parts(self, out: BufferView, *inputs: Shape) -> list[BufferView]:
        ends = np.cumsum([shape[self.axis] for shape in inputs]).tolist()
        return [out.sliced(self.axis, slice(*span)) for span in zip([0, *ends], ends, strict=False)]

    def compute(self, out: Array, *inputs: Array) -> None:
        np.concatenate(inputs, self.axis, out=out)

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        for part, x in zip(self.parts(out, *(x.shape for x in inputs)), inputs, strict=True):
            maps.copy(emitter, part, x)


@dataclass(frozen=True)
class Pad(Joining):
    """The second input is the value to fill with, which only the constant mode uses."""

    widths: tuple[Pair, ...]
    mode: str = "constant"
    """Or "edge", "reflect", "symmetric" or "wrap", as in NumPy."""

    def infer(self, *inputs: Node) -> TensorType:
        x, fill = inputs
        shapes.of_rank("the value to pad with", fill.shape, 0)
        shape = shapes.of_rank("the input", x.shape, len(self.widths))
        if any(min(pair) < 0 for pair in self.widths):
            raise ShapeError(f"the padding is {self.widths}, expected nothing negative")
        pairs = list(zip(shape, map(sum, self.widths), strict=True))
        if self.mode != "constant" and any(size == 0 and added for size, added in pairs):
            raise ShapeError(f"shape {shapes.describe(shape)} has no cells to pad with")
        padded = tuple(None if size is None else size + added for size, added in pairs)
        return common_dtype("pad", "", x, fill), padded

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        x, fill = inputs
        if index == 1:
            return unbroadcast(grad * self(full_like(x, 0), full_like(fill, 1)), fill)
        for axis, (size, (before, after)) in enumerate(zip(x.sizes, self.widths, strict=True)):
            if self.mode == "constant":
                grad = Slice(axis, before, before + size)(grad)
            elif before or after:
                grad = scattered(grad, axis, constant(self._cells(axis, size)), size)
        return grad

    def _cells(self, axis: int, size: int) -> Array:
        """Which cell of the input each of the result repeats."""
        return np.asarray(np.pad(np.arange(size), self.widths[axis], self.mode))  # type: ignore[call-overload]

    def parts(self, out: BufferView, *inputs: Shape) -> list[BufferView]:
        for axis, (size, (before, _)) in enumerate(zip(inputs[0], self.widths, strict=True)):
            out = out.sliced(axis, slice(before, before + size))
        return [out]

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        x, fill = inputs
        (filled,) = self.parts(out, x.shape)
        maps.copy(emitter, filled, x)
        # Each axis in turn grows to its full size, from what is already there.
        for axis, (before, after) in enumerate(self.widths):
            size = x.shape[axis]
            grown = out
            for later in range(axis + 1, len(x.shape)):
                first = self.widths[later][0]
                grown = grown.sliced(later, slice(first, first + x.shape[later]))
            for start, count in ((0, before), (before + size, after)):
                border = grown.sliced(axis, slice(start, start + count))
                if self.mode == "constant":
                    maps.copy(emitter, border, fill)
                elif count:
                    chosen = BufferView.of(self._cells(axis, size)[start : start + count])
                    Gather(axis).record(emitter, border, filled, chosen)
            filled = grown


def unsliced(part: Node, axis: int, cells: range, whole: Node) -> Node:
    """Zeros in the shape of the whole, with the part in these cells of one axis."""
    axis, size = shapes.positive_axis(axis, whole.rank), whole.size(axis)
    if cells.step != 1 or not cells:
        return scattered(part, axis, constant(cells, np.int64), size)
    widths = shapes.replaced(((0, 0),) * whole.rank, axis, (cells.start, size - cells.stop))
    return Pad(widths)(part, constant(0, part.dtype))
