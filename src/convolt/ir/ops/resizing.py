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
        takes_bytes = inputs[0].dtype.char in "bB" and self.only_picks
        return common_dtype("resizing", "" if takes_bytes else "f", *inputs), shape

    @property
    def only_picks(self) -> bool:
        """Whether each output is one of the inputs."""
        return all(
            taps.weights.shape[1] == 1 and (taps.weights == 1).all()
            for taps in (self.rows, self.columns)
        )

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        (x,) = inputs
        return Resize(self.rows.transposed(x.size(2)), self.columns.transposed(x.size(3)))(grad)


def over_volumes(x: Node, on_planes: Op, on_depth: Op) -> Node:
    """Applies two ops on images to (N, C, D, H, W). With channels last, nothing else moves.

    The second gets images of one row, whose columns run along the depth.
    """
    count, channels, depth, *plane = x.sizes
    planes = on_planes(reshape(transpose(x, (0, 2, 1, 3, 4)), (count * depth, channels, *plane)))
    *_, rows, columns = planes.sizes
    lines = reshape(transpose(planes, (0, 2, 3, 1)), (count, 1, depth, rows * columns * channels))
    result = transpose(on_depth(transpose(lines, (0, 3, 1, 2))), (0, 2, 3, 1))
    volumes = reshape(result, (count, result.size(2), rows, columns, channels))
    return transpose(volumes, (0, 4, 1, 2, 3))


def resize(x: Node, taps: Mapping[int, Taps]) -> Node:
    """Resamples `x`. `taps` has an entry for each axis that changes."""
    if x.rank in (4, 5) and taps and min(taps) >= 2:
        *depth, rows, columns = (
            taps.get(at) or Taps.identity(x.size(at)) for at in range(2, x.rank)
        )
        planes = Resize(rows, columns)
        return over_volumes(x, planes, Resize(Taps.identity(1), *depth)) if depth else planes(x)
    for axis, along in taps.items():
        sizes = x.sizes
        folded = math.prod(sizes[:axis]), 1, sizes[axis], math.prod(sizes[axis + 1 :])
        resized = Resize(Taps.identity(1), along)(transpose(reshape(x, folded), (0, 3, 1, 2)))
        shape = shapes.replaced(sizes, axis, len(along.indices))
        x = reshape(transpose(resized, (0, 2, 3, 1)), shape)
    return x
