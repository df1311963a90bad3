"""Interpolation at places that are values of the graph. Images have their channels last."""

import numpy as np

from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype


class Sample(Op):
    """Images at some points each, as (images, points, channels).

    It takes images of one to three spatial axes, coordinates as (images, axes, points), and
    perhaps a weight for each point. The centre of the first element has the coordinate 0.
    """

    interpolation: str
    """"nearest", "linear" or "cubic"."""
    border: str
    """What lies outside, under SciPy's names. "constant" is zero."""

    def infer(self, *inputs: Node) -> TensorType:
        x, coordinates, *_ = inputs
        images, *sizes, channels = x.sizes
        if not 1 <= len(sizes) <= 3 or 0 in sizes:
            raise ShapeError(f"an image has the sizes {tuple(sizes)}, expected 1 to 3 axes of some")
        if coordinates.sizes[:2] != (images, len(sizes)):
            raise ShapeError(f"there are points for {coordinates.size(0)} of {images} images")
        return common_dtype("sampling", "f", *inputs), (images, coordinates.size(2), channels)


class RegionOp(Op):
    """Cuts regions into bins, and gives (regions, channels, rows, columns).

    It takes images, each region's left, top, width and height, and the index of its image.
    """

    rows: int
    columns: int

    def infer(self, *inputs: Node) -> TensorType:
        x, boxes, indices = inputs
        *sizes, channels = shapes.of_rank("x", x.shape, 4)
        (count,) = shapes.of_rank("batch_indices", indices.shape, 1)
        if not shapes.compatible(boxes.shape, (count, 4)):
            raise ShapeError(
                f"rois has shape {shapes.describe(boxes.shape)}, expected "
                f"{shapes.describe((count, 4))}"
            )
        if 0 in sizes and count:
            raise ShapeError("there are regions, but the images are empty")
        common_dtype("an index", "iu", indices)
        return common_dtype("a region", "f", x, boxes), (count, channels, self.rows, self.columns)


class RoiAlign(RegionOp):
    """The average of bilinear samples in each bin. A backend computes it."""

    samples: int
    """Along each side of a bin, or zero for about one in each pixel."""


class RoiAlignMax(RegionOp):
    """The largest of all the terms that make up those samples, as ONNX has it."""

    samples: int

    def compute(self, out: Array, x: Array, boxes: Array, indices: Array) -> None:
        for region, (left, top, width, height), image in zip(out, boxes, indices, strict=True):
            rows, down = self._taps(top, height, self.rows, x.shape[1])
            columns, across = self._taps(left, width, self.columns, x.shape[2])
            terms = (
                x[image][rows[:, :, None, None], columns]
                * np.multiply.outer(down, across)[..., None]
            )
            region[...] = terms.max((1, 3)).transpose(2, 0, 1)

    def _taps(self, start: float, length: float, bins: int, size: int) -> tuple[Array, Array]:
        """The indices and weights of each bin."""
        samples = self.samples or np.ceil(length / bins)
        if not 1 <= samples <= 4 * size + self.samples:
            raise ValueError(f"a region has a side of {length}, in an image of {size}")
        steps = np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / samples
        positions = start + steps * (length / bins)
        is_inside = (positions >= -1) & (positions <= size)
        fraction, below = np.modf(np.nan_to_num(positions).clip(0, size - 1))
        indices = np.hstack([below, np.minimum(below + 1, size - 1)]).astype(int)
        return indices, np.hstack([(1 - fraction) * is_inside, fraction * is_inside])


class RoiPool(RegionOp):
    """The largest pixel of each bin, or zero if it has none. The boxes are whole numbers."""

    def compute(self, out: Array, x: Array, boxes: Array, indices: Array) -> None:
        def parts(start: float, length: float, bins: int, size: int) -> list[slice]:
            edges = np.arange(bins + 1, dtype=x.dtype) * (length / bins)
            ends = np.nan_to_num([np.floor(edges[:-1]) + start, np.ceil(edges[1:]) + start])
            return list(map(slice, *ends.clip(0, size).astype(int).tolist()))

        for region, (left, top, width, height), image in zip(out, boxes, indices, strict=True):
            columns = parts(left, width, self.columns, x.shape[2])
            for row, down in enumerate(parts(top, height, self.rows, x.shape[1])):
                for column, across in enumerate(columns):
                    pixels = x[image, down, across]
                    region[:, row, column] = pixels.max((0, 1)) if pixels.size else 0
