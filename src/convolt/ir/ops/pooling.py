"""Pooling over the axes after N and C."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from convolt.arrays import Array, Shape
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.geometry import Dimension
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.elementwise import apply, cast, where
from convolt.ir.ops.indexing import INDEX, Gather, Index
from convolt.ir.ops.normalization import widened
from convolt.ir.ops.resizing import resize
from convolt.ir.ops.views import reshape
from convolt.ir.taps import Taps, check_taps
from convolt.ir.windows import Window

# Each tap adds several nodes to the graph.
_MOST_SEARCHED_TAPS = 27
_EXACT_IN_FLOAT32 = 1 << 24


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
        takes_bytes = self.kind == "max" and inputs[0].dtype.char in "bB"
        return common_dtype("pooling", "" if takes_bytes else "f", *inputs), (
            images,
            channels,
            *outputs,
        )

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
        for indices, positions, is_inside in _each_tap(self.pool, x.shape):
            values = x
            for axis, along in enumerate(indices, 2):
                values = values.take(along, axis, mode="clip")
            wins = ((values > best) | np.isnan(values) | (out < 0)) & is_inside
            np.copyto(best, values, where=wins)
            np.copyto(out, positions, where=wins)


def max_pool_indices(pool: Pool, x: Node, pooled: Node) -> Node:
    """`MaxPoolIndices`, given the pooled result. A small window is searched in native maps."""
    plane = x.sizes[2:]
    beyond = math.prod(plane)
    if math.prod(pool.size) > _MOST_SEARCHED_TAPS or beyond >= _EXACT_IN_FLOAT32:
        return MaxPoolIndices(pool)(x)
    x, pooled = widened(x), widened(pooled)
    first = constant(beyond, x.dtype)
    for indices, positions, is_inside in _each_tap(pool, x.sizes):
        values = x
        for axis, along in enumerate(indices, 2):
            values = Gather(axis)(values, constant(along.clip(0, x.size(axis) - 1)))
        wins = apply("logical_or", apply("equal", values, pooled), apply("isnan", values))
        places = constant(np.where(is_inside, positions, beyond), x.dtype)
        first = apply("minimum", first, where(wins, places, beyond))
    return cast(where(apply("less", first, beyond), first, -1), INDEX)


def _each_tap(pool: Pool, shape: Shape) -> Iterator[tuple[tuple[Array, ...], Array, Array]]:
    """What all windows read at one tap: by axis, as flat positions, and whether that is inside."""
    by_axis = (
        zip(taps.indices.T, taps.weights.T > 0, strict=True) for taps in pool.all_taps(shape)
    )
    for tap in itertools.product(*by_axis):
        indices, masks = zip(*tap, strict=True)
        positions = np.asarray(np.ravel_multi_index(np.ix_(*indices), shape[2:], mode="clip"))
        yield indices, positions, np.logical_and.reduce(np.meshgrid(*masks, indexing="ij"))
