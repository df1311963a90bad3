"""Pooling over the axes after N and C."""

import itertools
import math

import numpy as np

from convolt.arrays import Array, Shape
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.geometry import Dimension
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.elementwise import apply, where
from convolt.ir.ops.indexing import INDEX, Index
from convolt.ir.ops.resizing import resize
from convolt.ir.ops.views import reshape
from convolt.ir.taps import Taps, check_taps
from convolt.ir.windows import Window


class Pool(Op):
    """A fold of each window. Padding holds no elements, so it never wins a maximum."""

    kind: str
    """"max", "sum", "average", or "padded_average", which counts the padding as zeros."""
    size: tuple[int, ...]
    window: Window
    ceil: bool = False
    """Whether a last window may overhang the padding, as long as it starts before that."""

    def _dimension(self, axis: int, size: int) -> tuple[Dimension, int]:
        """The geometry along one spatial axis, and the number of outputs."""
        found = self.window.dimension(axis, size, self.size[axis])
        outputs = found.outputs
        if self.ceil:
            outputs = found._replace(after=found.after + found.stride - 1).outputs
            last_starts_in_padding = (outputs - 1) * found.stride >= found.before + size
            if last_starts_in_padding:
                outputs -= 1
        if outputs < 1 or size < 1:
            raise ShapeError(
                f"the window spans {found.reach} {self.window.axis_name(axis)}, but the input has "
                f"{size}, and {found.padded} with its padding"
            )
        check_taps(outputs, min(found.taps, size))
        return found, outputs

    def infer(self, *inputs: Node) -> TensorType:
        images, channels, *sizes = shapes.of_rank("x", inputs[0].shape, 2 + self.window.rank)
        outputs = (
            None if size is None else self._dimension(axis, size)[1]
            for axis, size in enumerate(sizes)
        )
        return common_dtype("pooling", "f", *inputs), (images, channels, *outputs)

    def taps(self, axis: int, size: int) -> Taps:
        """What each output reads along one spatial axis of this size."""
        found, outputs = self._dimension(axis, size)
        origins = np.arange(outputs)[:, None] * found.stride - found.before
        # Taps before the input are not listed, so a huge window costs nothing.
        first_inside = np.maximum(0, -(origins // found.dilation))
        taps = first_inside + np.arange(min(found.taps, size))
        indices = origins + taps * found.dilation
        weights = ((taps < found.taps) & (indices < size)).astype(float)
        if self.kind == "average":
            weights /= np.maximum(1, weights.sum(1, keepdims=True))
        elif self.kind == "padded_average":
            taps_within_padding = -((origins - size - found.after) // found.dilation)
            weights /= np.minimum(found.taps, taps_within_padding)
        return Taps(indices, weights)

    def all_taps(self, shape: Shape) -> list[Taps]:
        """The taps along each spatial axis of an input of this shape."""
        return [self.taps(axis, size) for axis, size in enumerate(shape[2:])]

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        (x,) = inputs
        if self.kind == "max":
            return MaxPoolGradient(self)(x, grad)
        forward = enumerate(self.all_taps(x.sizes), 2)
        return resize(grad, {axis: taps.transposed(x.size(axis)) for axis, taps in forward})


class MaxPoolGradient(Op):
    """The gradient of max pooling's input. It takes that input, and the result's gradient."""

    pool: Pool

    def infer(self, *inputs: Node) -> TensorType:
        return common_dtype("pooling", "f", *inputs), inputs[0].shape

    def differentiable(self, index: int) -> bool:
        return index == 1

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        images, channels, *sizes = y.sizes
        positions = MaxPoolIndices(self.pool)(inputs[0])
        planes = np.arange(images * channels).reshape(images, channels, *(1 for _ in sizes))
        flat = reshape(grad, (images * channels, math.prod(sizes)))
        return where(apply("less", positions, 0), 0, Index()(flat, constant(planes), positions))


class MaxPoolIndices(Op):
    """For each window, the flat index within its plane of the first largest element."""

    pool: Pool

    def infer(self, *inputs: Node) -> TensorType:
        return INDEX, self.pool.infer(*inputs)[1]

    def compute(self, out: Array, x: Array) -> None:
        best = np.full(out.shape, -np.inf, x.dtype)
        out[...] = -1  # which stays where a window has only padding
        by_axis = (
            zip(taps.indices.T, taps.weights.T > 0, strict=True)
            for taps in self.pool.all_taps(x.shape)
        )
        for tap in itertools.product(*by_axis):
            indices, masks = zip(*tap, strict=True)
            positions = np.ravel_multi_index(np.ix_(*indices), x.shape[2:], mode="clip")
            is_inside = np.logical_and.reduce(np.meshgrid(*masks, indexing="ij"))
            values = x
            for axis, along in enumerate(indices, 2):
                values = values.take(along, axis, mode="clip")
            wins = ((values > best) | np.isnan(values) | (out < 0)) & is_inside
            np.copyto(best, values, where=wins)
            np.copyto(out, positions, where=wins)
