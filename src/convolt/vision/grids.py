"""The outputs of Darknet's [yolo] and [region] layers, as boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array, Pair
from convolt.vision.detection import Detection, suppressed

KINDS = "yolo", "new_coords", "region"


class Grid(NamedTuple):
    """What it takes to read one such layer."""

    kind: str
    anchors: Sequence[Sequence[float]]
    """Widths and heights: in the input's pixels, or for a region in steps of its grid."""

    def decode(self, output: Array, threshold: float, size: Pair) -> tuple[Array, Array]:
        """Relative boxes and the classes' probabilities, where an object is likely enough.

        `output` is one image's, and `size` is the input's width and height.
        """
        _, height, width = output.shape
        if self.kind == "region":
            values = np.moveaxis(output.reshape(height, width, len(self.anchors), -1), 2, 0)
        else:
            values = np.moveaxis(output.reshape(len(self.anchors), -1, height, width), 1, 3)
        anchor, row, column = np.nonzero(values[..., 4] > threshold)
        found = values[anchor, row, column].astype(float)
        with np.errstate(over="ignore"):
            offsets = found[:, :2]
            sides = 4 * found[:, 2:4] ** 2 if self.kind == "new_coords" else np.exp(found[:, 2:4])
            if self.kind == "region":
                offsets, size = 1 / (1 + np.exp(-offsets)), (width, height)
        centres = (np.stack([column, row], 1) + offsets) / (width, height)
        boxes = np.hstack([centres, sides / size * np.array(self.anchors)[anchor]])
        return boxes, found[:, 5:] * found[:, 4:5]


def detections(
    decoded: Sequence[tuple[Array, Array]],
    covered: Array,
    threshold: float,
    limit: float,
    distance_power: float | None,
) -> list[Detection]:
    """Joins what each grid has found, and suppresses it.

    `covered` has the shares of the input's width and height that the picture fills.
    """
    boxes, probabilities = map(np.concatenate, zip(*decoded, strict=True))
    boxes[:, :2] -= (1 - covered) / 2
    boxes /= np.tile(covered, 2)
    return suppressed(boxes, probabilities, threshold, limit, distance_power)
