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
