"""Pooling over (N, C, H, W)."""

from dataclasses import dataclass

import numpy as np

from convolt.arrays import Array, Shape
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView, Order
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.resampling import Taps, check_taps, resample, route
from convolt.conv.options import Pair
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.geometry import Dimension
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.elementwise import apply, where
from convolt.ir.ops.indexing import INDEX, Index
from convolt.ir.ops.resizing import Resize
from convolt.ir.ops.views import reshape
from convolt.ir.windows import Window


@dataclass(frozen=True)
class Pool(Op):
    """Padding holds no cells, so it never wins a maximum."""

    kind: str
    """"max", "sum", "average", or "padded_average", which counts the padding as zeros."""
    size: Pair
    window: Window
    ceil: bool = False
    """Whether a last window may overhang the padding, as long as it starts before it."""

    def _dimension(self, axis: int, size: int) -> tuple[Dimension, int]:
        """With the number of outputs."""
        found = self.window.dimension(axis, size, self.size[axis])
        count = found.outputs
        if self.ceil:
            count = found._replace(after=found.after + found.stride - 1).outputs
            count -= (count - 1) * found.stride >= found.before + size
        if count < 1 or size < 1:
            raise ShapeError(
                f"the window spans {found.reach} {('rows', 'columns')[axis]}, but the input has "
                f"{size}, and {found.padded} with its padding"
            )
        check_taps(count, min(found.taps, size))
        return found, count

    def infer(self, *inputs: Node) -> TensorType:
        images, channels, *sizes = shapes.of_rank("x", inputs[0].shape, 4)
        outputs = (
            None if size is None else self._dimension(axis, size)[1]
            for axis, size in enumerate(sizes)
        )
        return common_dtype("pooling", "f", *inputs), (images, channels, *outputs)

    def taps(self, axis: int, size: int) -> Taps:
        found, count = self._dimension(axis, size)
        origins = np.arange(count)[:, None] * found.stride - found.before
        # Only the taps from the first inside on are listed, so a huge window costs nothing.
        taps = np.maximum(0, -(origins // found.dilation)) + np.arange(min(found.taps, size))
        cells = origins + taps * found.dilation
        weights = ((taps < found.taps) & (cells < size)).astype(float)
        if self.kind == "average":
            weights /= np.maximum(1, weights.sum(1, keepdims=True))
        elif self.kind == "padded_average":
            weights /= np.minimum(found.taps, -((origins - size - found.after) // found.dilation))
        return Taps(cells, weights)

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        (x,) = inputs
        if self.kind == "max":
            return MaxPoolGradient(self)(x, grad)
        return Resize(self.taps(0, x.size(2)), self.taps(1, x.size(3))).gradient(0, grad, y, x)

    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        return CHANNELS_LAST

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        (x,) = inputs
        name = f"{self.kind.removeprefix('padded_')} pool {self.size[0]}x{self.size[1]}"
        rows, columns = map(self.taps, (0, 1), x.shape[2:])
        resample(emitter, name, out, x, rows, columns, largest=self.kind == "max")


@dataclass(frozen=True)
class MaxPoolGradient(Op):
    """The gradient of a maximum's input. It takes that input, and the gradient of the result."""

    pool: Pool

    def infer(self, *inputs: Node) -> TensorType:
        return common_dtype("pooling", "f", *inputs), inputs[0].shape

    def differentiable(self, index: int) -> bool:
        return index == 1

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        images, channels, height, width = y.sizes
        winners = MaxPoolIndices(self.pool)(inputs[0])
        planes = constant(np.arange(images * channels).reshape(images, channels, 1, 1))
        taken = Index()(reshape(grad, (images * channels, height * width)), planes, winners)
        return where(apply("less", winners, 0), 0, taken)

    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        return CHANNELS_LAST

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        x, grad = inputs
        route(emitter, out, x, grad, self.pool.taps(0, x.shape[2]), self.pool.taps(1, x.shape[3]))


@dataclass(frozen=True)
class MaxPoolIndices(Op):
    """For each window, row * width + column of its first largest cell."""

    pool: Pool

    def infer(self, *inputs: Node) -> TensorType:
        return INDEX, self.pool.infer(*inputs)[1]

    def compute(self, out: Array, *inputs: Array) -> None:
        (x,) = inputs
        rows, columns = map(self.pool.taps, (0, 1), x.shape[2:])
        best = np.full(out.shape, -np.inf, x.dtype)
        out[...] = -1
        for row, row_used in zip(rows.cells.T, rows.weights.T > 0, strict=True):
            for column, used in zip(columns.cells.T, columns.weights.T > 0, strict=True):
                values = x.take(row, 2, mode="clip").take(column, 3, mode="clip")
                wins = ((values > best) | np.isnan(values) | (out < 0)) & row_used[:, None] & used
                np.copyto(best, values, where=wins)
                np.copyto(out, row[:, None] * x.shape[3] + column, where=wins)
