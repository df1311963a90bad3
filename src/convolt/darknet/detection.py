"""Detections, and non-maximum suppression."""

from typing import NamedTuple

import numpy as np

from convolt.arrays import Array


class Box(NamedTuple):
    """The centre and the size, as shares of the picture's. It may reach outside."""

    x: float
    y: float
    w: float
    h: float


class Detection(NamedTuple):
    class_id: int
    prob: float
    box: Box


def _overlaps(box: Array, others: Array, distance_power: float | None) -> Array:
    low, high = (box[:2] + side * box[2:] for side in (-0.5, 0.5))
    lows, highs = (others[:, :2] + side * others[:, 2:] for side in (-0.5, 0.5))
    shared = (np.minimum(high, highs) - np.maximum(low, lows)).clip(0).prod(1)
    overlaps: Array = shared / (box[2:].prod() + others[:, 2:].prod(1) - shared)
    if distance_power is not None:
        diagonals = ((np.maximum(high, highs) - np.minimum(low, lows)) ** 2).sum(1)
        overlaps -= (((box[:2] - others[:, :2]) ** 2).sum(1) / diagonals) ** distance_power
    return overlaps


def suppressed(
    boxes: Array, probabilities: Array, threshold: float, limit: float, distance_power: float | None
) -> list[Detection]:
    """By falling probability. As in Darknet, a limit of zero keeps every box."""
    found = []
    for class_id in np.flatnonzero((probabilities > threshold).any(0)).tolist():
        scores = probabilities[:, class_id]
        left = np.flatnonzero(scores > threshold)
        left = left[np.argsort(-scores[left], kind="stable")]
        while left.size:
            best, left = left[0], left[1:]
            found.append(Detection(class_id, float(scores[best]), Box(*boxes[best].tolist())))
            if limit:
                with np.errstate(all="ignore"):  # an empty or infinite box overlaps nothing
                    left = left[~(_overlaps(boxes[best], boxes[left], distance_power) > limit)]
    return sorted(found, key=lambda one: -one.prob)
