"""Detections, and non-maximum suppression."""

from typing import NamedTuple

import numpy as np

from convolt.arrays import Array
from convolt.backends.cpu.routines import kept_boxes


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


@np.errstate(all="ignore")  # a box may have no size, or an infinite one
def intersection_over_union(first: Array, second: Array) -> Array:
    """For each box of the first and each of the second. A box is a row of centre and size."""
    shared = np.ones((len(first), len(second)), np.result_type(first, second))
    for axis in 0, 1:
        (low, high), (other_low, other_high) = (
            (one[:, axis] - one[:, 2 + axis] / 2, one[:, axis] + one[:, 2 + axis] / 2)
            for one in (first, second)
        )
        lengths = np.minimum.outer(high, other_high) - np.maximum.outer(low, other_low)
        shared *= np.maximum(lengths, 0, out=lengths)
    union = np.add.outer(first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]) - shared
    overlaps: Array = np.fmax(shared / union, 0)
    return overlaps


def suppressed(
    boxes: Array, probabilities: Array, threshold: float, limit: float, distance_power: float | None
) -> list[Detection]:
    """Non-maximum suppression, class by class.

    Args:
        boxes: (N, 4), each as a `Box`.
        probabilities: (N, classes). Only those above `threshold` count.
        limit: A box is dropped if it overlaps a likelier one that is kept by more than this. As in
            Darknet, zero keeps every box.
        distance_power: With which the distance of two boxes lessens their overlap, if at all.

    Returns:
        What is kept, by falling probability.
    """
    if limit:
        _, class_ids, rows = kept_boxes(
            np.asarray(boxes[None], float),
            probabilities.T[None],
            has_centres=True,
            max_overlap=limit,
            min_score=float(probabilities.dtype.type(threshold)),
            distance_power=distance_power,
        ).T
    else:
        class_ids, rows = np.nonzero(threshold < probabilities.T)
    columns = class_ids.tolist(), probabilities[rows, class_ids].tolist(), boxes[rows].tolist()
    found = (
        Detection(class_id, score, Box(*box)) for class_id, score, box in zip(*columns, strict=True)
    )
    return sorted(found, key=lambda one: -one.prob)
