"""Accuracy, and average precision as COCO defines it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array
from convolt.vision.detection import Detection, intersection_over_union

OVERLAPS = np.linspace(0.5, 0.95, 10)
LEAST_PROBABILITY = 0.005
"""Of a detection that is scored. It is Darknet's choice."""
_RECALLS = np.linspace(0, 1, 101)
_MAX_DETECTIONS = 100  # of one class in one picture


class Matches(NamedTuple):
    """The detections in one picture."""

    class_ids: Array
    probabilities: Array
    hits: Array
    """For each, whether it has found a true box at each of the `OVERLAPS`."""
    true_class_ids: Array


class Scores(NamedTuple):
    precisions: Array
    """The average precision by class and overlap. It is NaN for a class with no true box."""
    counts: Array
    """The true boxes of each class."""

    @property
    def map50(self) -> float:
        return float(self.precisions[self.counts > 0, 0].mean())

    @property
    def map(self) -> float:
        return float(self.precisions[self.counts > 0].mean())


def label_places(scores: Array, labels: Array) -> Array:
    """For each row of scores, how many classes come before the true one."""
    places: Array = (np.argsort(-scores, 1, kind="stable") == labels[:, None]).argmax(1)
    return places


def matched(found: Sequence[Detection], truths: Array) -> Matches:
    """Each detection, the likeliest first, takes the free box of its class that it overlaps most.

    `truths` has rows of centre, size and class.
    """
    class_ids = np.array([one.class_id for one in found], int)
    kept = np.zeros(len(found), bool)
    for class_id in np.unique(class_ids):
        kept[np.flatnonzero(class_ids == class_id)[:_MAX_DETECTIONS]] = True
    found, class_ids = [found[at] for at in np.flatnonzero(kept).tolist()], class_ids[kept]
    boxes = np.array([one.box for one in found]).reshape(-1, 4)
    overlaps = intersection_over_union(boxes, truths[:, :4]) * (class_ids[:, None] == truths[:, 4])

    hits, levels = np.zeros((len(found), len(OVERLAPS)), bool), np.arange(len(OVERLAPS))
    is_free = np.ones((len(OVERLAPS), len(truths)), bool)
    for at in np.flatnonzero((overlaps >= OVERLAPS[0]).any(1)):
        open_overlaps = overlaps[at] * is_free
        best = open_overlaps.argmax(1)
        hits[at] = open_overlaps[levels, best] >= OVERLAPS
        is_free[levels[hits[at]], best[hits[at]]] = False
    probabilities = np.array([one.prob for one in found])
    return Matches(class_ids, probabilities, hits, truths[:, 4].astype(int))


def scored(pictures: Iterable[Matches], classes: int) -> Scores:
    """The area under each class's curve of precision over recall, from 101 points."""
    class_ids, probabilities, hits, true_ids = map(np.concatenate, zip(*pictures, strict=True))
    counts = np.bincount(true_ids, minlength=classes)
    order = np.argsort(-probabilities, kind="stable")
    class_ids, hits = class_ids[order], hits[order]
    precisions = np.full((classes, len(OVERLAPS)), np.nan)
    for class_id in np.flatnonzero(counts):
        for level, found in enumerate(hits[class_ids == class_id].cumsum(0).T):
            curve = np.append(found / np.arange(1, len(found) + 1), 0)
            best_from_here = np.maximum.accumulate(curve[::-1])[::-1]
            places = np.searchsorted(found / counts[class_id], _RECALLS)
            precisions[class_id, level] = best_from_here[places].mean()
    return Scores(precisions, counts)
