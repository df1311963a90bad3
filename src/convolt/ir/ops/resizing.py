"""Interpolation along any axes."""

import math
from collections.abc import Mapping

from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype
from convolt.ir.ops.views import reshape, transpose
from convolt.ir.taps import Taps


class Resize(Op):
    """Resamples (N, C, H, W), with taps that were made for its height and width."""

    rows: Taps
    columns: Taps
    __eq__, __hash__ = object.__eq__, object.__hash__

    def infer(self, *inputs: Node) -> TensorType:
        images, channels, *_ = shapes.of_rank("x", inputs[0].shape, 4)
        shape = images, channels, len(self.rows.indices), len(self.columns.indices)
        return common_dtype("resizing", "f", *inputs), shape

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        (x,) = inputs
        return Resize(self.rows.transposed(x.size(2)), self.columns.transposed(x.size(3)))(grad)


def resize(x: Node, taps: Mapping[int, Taps]) -> Node:
    """Resamples `x`. `taps` has an entry for each axis that changes."""
    if x.rank == 4 and taps and taps.keys() <= {2, 3}:
        return Resize(*(taps.get(axis) or Taps.identity(x.size(axis)) for axis in (2, 3)))(x)
    for axis, along in taps.items():
        sizes = x.sizes
        folded = math.prod(sizes[:axis]), 1, sizes[axis], math.prod(sizes[axis + 1 :])
        resized = Resize(Taps.identity(1), along)(transpose(reshape(x, folded), (0, 3, 1, 2)))
        shape = shapes.replaced(sizes, axis, len(along.indices))
        x = reshape(transpose(resized, (0, 2, 3, 1)), shape)
    return x
