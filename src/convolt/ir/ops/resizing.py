"""Interpolation along any axes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from convolt.arrays import Array, Shape
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView, Order
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.resampling import Taps, check_taps, resample
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype
from convolt.ir.ops.views import reshape, transpose


@dataclass(frozen=True, eq=False)
class Resize(Op):
    """Of (N, C, H, W), with taps that were made for its height and width."""

    rows: Taps
    columns: Taps
    __eq__, __hash__ = object.__eq__, object.__hash__

    def infer(self, *inputs: Node) -> TensorType:
        images, channels, *_ = shapes.of_rank("x", inputs[0].shape, 4)
        shape = images, channels, len(self.rows.cells), len(self.columns.cells)
        return common_dtype("resizing", "f", *inputs), shape

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        (x,) = inputs
        return Resize(self.rows.transposed(x.size(2)), self.columns.transposed(x.size(3)))(grad)

    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        return CHANNELS_LAST

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        resample(emitter, "resize", out, inputs[0], self.rows, self.columns)


def resize(x: Node, taps: Mapping[int, Taps]) -> Node:
    """`taps` has an entry for each axis that changes."""
    if x.rank == 4 and taps and taps.keys() <= {2, 3}:
        return Resize(*(taps.get(axis) or Taps.identity(x.size(axis)) for axis in (2, 3)))(x)
    for axis, along in taps.items():
        sizes = x.sizes
        folded = math.prod(sizes[:axis]), 1, sizes[axis], math.prod(sizes[axis + 1 :])
        resized = Resize(Taps.identity(1), along)(transpose(reshape(x, folded), (0, 3, 1, 2)))
        shape = shapes.replaced(sizes, axis, len(along.cells))
        x = reshape(transpose(resized, CHANNELS_LAST), shape)
    return x


def nearest_taps(cells: Array, size: int) -> Taps:
    return Taps(np.clip(cells, 0, size - 1).astype(np.int64)[:, None], np.ones((len(cells), 1)))


def linear_kernel(distance: Array) -> Array:
    return np.asarray(1 - distance)


def cubic_kernel(distance: Array, a: float) -> Array:
    """Keys's, whose slope at a distance of 1 is `a`."""
    near = (distance - 1) * ((a + 2) * distance**2 - distance - 1)
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance < 1, near, far))


def kernel_taps(
    positions: Array,
    size: int,
    kernel: Callable[[Array], Array],
    radius: int,
    *,
    stretch: float = 1.0,
    repeats_edges: bool = True,
) -> Taps:
    """Interpolates at positions in cells. A stretch above 1 keeps a smaller image from aliasing."""
    reach = math.ceil(radius * stretch)
    check_taps(len(positions), 2 * reach)
    cells = np.floor(positions)[:, None] + np.arange(1 - reach, reach + 1)
    distances = np.abs(cells - positions[:, None]) / stretch
    weights = np.where(distances < radius, kernel(distances), 0)
    inside = np.clip(cells, 0, size - 1)
    if not repeats_edges:
        weights *= inside == cells
    totals = weights.sum(1, keepdims=True)
    return Taps(inside.astype(np.int64), weights / np.where(totals, totals, 1))
