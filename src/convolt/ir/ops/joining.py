"""Concatenation and padding."""

import numpy as np

from convolt.arrays import Array, Pair
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.deferred import deferred
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.indexing import INDEX, scattered
from convolt.ir.ops.reduction import sum_to_shape
from convolt.ir.ops.views import Slice, ensure_shape, full_like


class Concat(Op):
    """As `np.concatenate`."""

    axis: int

    def infer(self, *inputs: Node) -> TensorType:
        dtype = common_dtype("concat", "", *inputs)
        ranked = [x.shape for x in inputs if x.shape is not None]
        if not ranked:
            return dtype, None
        common = shapes.replaced(ranked[0], self.axis, None)
        axis = self.axis % len(common)
        for shape in ranked:
            if len(shape) == len(common) and (*shape[:axis], None, *shape[axis + 1 :]) == common:
                continue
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

        def cut(whole: Node, start: Node, stop: Node) -> list[Node]:
            return [Slice(self.axis, int(start.known()), int(stop.known()))(whole)]

        # The offsets are nodes, so a part that has to wait for sizes still has only three inputs.
        start, parts = constant(0, INDEX), []
        for x in inputs:
            stop = start + deferred(length, [x], [(INDEX, ())])[0]
            (part,) = deferred(cut, [grad, start, stop], [(x.dtype, x.shape)])
            parts.append(ensure_shape(part, x.shape))
            start = stop
        return parts

    def compute(self, out: Array, *inputs: Array) -> None:
        np.concatenate(inputs, self.axis, out=out)


class Pad(Op):
    """As `np.pad`. The second input is the value to fill with, for the constant mode."""

    widths: tuple[Pair, ...]
    mode: str = "constant"
    """Or "edge", "reflect", "symmetric" or "wrap"."""

    def infer(self, *inputs: Node) -> TensorType:
        x, fill = inputs
        shapes.of_rank("the value to pad with", fill.shape, 0)
        shape = shapes.of_rank("the input", x.shape, len(self.widths))
        if any(min(pair) < 0 for pair in self.widths):
            raise ShapeError(f"the padding is {self.widths}, expected nothing negative")
        pairs = list(zip(shape, map(sum, self.widths), strict=True))
        if self.mode != "constant" and any(size == 0 and added for size, added in pairs):
            raise ShapeError(f"shape {shapes.describe(shape)} has no elements to pad with")
        padded = tuple(None if size is None else size + added for size, added in pairs)
        return common_dtype("pad", "", x, fill), padded

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        x, fill = inputs
        if index == 1:
            is_filled = self(full_like(x, 0), full_like(fill, 1))
            return sum_to_shape(grad * is_filled, ())
        for axis, (size, (before, after)) in enumerate(zip(x.sizes, self.widths, strict=True)):
            if self.mode == "constant":
                grad = Slice(axis, before, before + size)(grad)
            elif before or after:
                grad = scattered(grad, axis, constant(self.source_indices(axis, size)), size)
        return grad

    def source_indices(self, axis: int, size: int) -> Array:
        """For each position of the result along an axis, the input's position that it repeats."""
        return np.asarray(np.pad(np.arange(size), self.widths[axis], self.mode))  # type: ignore[call-overload]

    def compute(self, out: Array, x: Array, fill: Array) -> None:
        if self.mode == "constant":
            out[...] = fill
            pairs = zip(self.widths, x.shape, strict=True)
            out[tuple(slice(before, before + size) for (before, _), size in pairs)] = x
        else:
            out[...] = x[np.ix_(*map(self.source_indices, range(x.ndim), x.shape))]
