"""Detections, and non-maximum suppression."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array

# So many boxes are compared all with all, which takes about as long as NumPy's calls for them.
_BLOCK = 64
# Bounds the memory of comparing a block with its neighbours to about 20 MB.
_MAX_PAIRS = 1 << 17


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
    found = []
    for class_id in np.flatnonzero((probabilities > threshold).any(0)).tolist():
        scores = probabilities[:, class_id]
        ranked = np.flatnonzero(scores > threshold)
        ranked = ranked[np.argsort(-scores[ranked], kind="stable")]
        if limit:
            ranked = ranked[_kept(boxes[ranked], limit, distance_power)]
        for score, box in zip(scores[ranked].tolist(), boxes[ranked].tolist(), strict=True):
            found.append(Detection(class_id, score, Box(*box)))
    return sorted(found, key=lambda one: -one.prob)


@np.errstate(all="ignore")  # an empty or infinite box overlaps nothing
def _kept(boxes: Array, limit: float, distance_power: float | None) -> Array:
    """A mask of the boxes to keep. They are given by falling probability."""
    is_kept = np.ones(len(boxes), bool)
    centres, reach = _Centres(boxes[:, :2]), _reach(boxes[:, 2:], limit)
    for first in range(0, len(boxes), _BLOCK):
        end = first + _BLOCK
        block = first + np.flatnonzero(is_kept[first:end])
        if not block.size:
            continue
        drops = np.triu(_overlaps(boxes[block, None], boxes[block], distance_power) > limit, 1)
        for row in np.flatnonzero(drops.any(1)):
            if is_kept[block[row]]:
                is_kept[block[drops[row]]] = False
        if end >= len(boxes):
            break
        block = block[is_kept[block]]
        for rows, others in centres.near(boxes[block, :2], reach[block]):
            is_open = (others >= end) & is_kept[others]
            winners, others = block[rows[is_open]], others[is_open]
            overlaps = _overlaps(boxes[winners], boxes[others], distance_power)
            is_kept[others[overlaps > limit]] = False
    return is_kept


def _overlaps(first: Array, second: Array, distance_power: float | None) -> Array:
    """Intersection over union, less any penalty for distance. The arrays of boxes broadcast."""
    shared = np.float64(1)
    distance = diagonal = np.float64(0)  # both squared
    for axis in (0, 1):
        lows = [box[..., axis] - box[..., axis + 2] / 2 for box in (first, second)]
        highs = [box[..., axis] + box[..., axis + 2] / 2 for box in (first, second)]
        shared = shared * np.maximum(np.minimum(*highs) - np.maximum(*lows), 0)
        if distance_power is not None:
            distance = distance + (first[..., axis] - second[..., axis]) ** 2
            diagonal = diagonal + (np.maximum(*highs) - np.minimum(*lows)) ** 2
    areas = [box[..., 2] * box[..., 3] for box in (first, second)]
    overlaps: Array = shared / (areas[0] + areas[1] - shared)
    if distance_power is not None:
        overlaps -= (distance / diagonal) ** distance_power
    return overlaps


def _reach(sides: Array, limit: float) -> Array:
    """How far from a box's centre that of another can lie, if they overlap by more than the limit.

    Along each axis their intersection is then at most the side, and over `limit` times their union.
    The centres differ by at most half of the union less the intersection.
    """
    sides = np.where(np.isfinite(sides), sides, 0)
    by_overlap = sides * max(1 / limit - 1, 0) / 2
    by_touching = (sides + sides.max(0)) / 2  # the nearer bound under a low limit
    reach: Array = np.fmin(by_overlap, by_touching) + sides * 1e-6  # with room for rounding
    return reach


class _Centres:
    """Finds the points in rectangles. They are cut into strips by y, and sorted by x in each."""

    def __init__(self, points: Array) -> None:
        self._count = len(points)
        self._per_strip = math.isqrt(self._count) + 1
        order = np.argsort(points, 0)
        self._sorted = np.take_along_axis(points, order, 0).T.copy()
        x_ranks, y_ranks = np.argsort(order, 0).T
        keys = y_ranks // self._per_strip * self._count + x_ranks
        self._points = np.argsort(keys)
        self._keys = keys[self._points]

    def near(self, centres: Array, reach: Array) -> Iterator[tuple[Array, Array]]:
        """Pairs of a row of `centres` and a point: all within its reach, and a few beyond."""
        lows, highs = centres - reach, centres + reach
        left, top = (np.searchsorted(self._sorted[at], lows[:, at]) for at in (0, 1))
        right, bottom = (np.searchsorted(self._sorted[at], highs[:, at], "right") for at in (0, 1))
        strip_ends = (bottom - 1) // self._per_strip + 1
        for rows, strips in _in_ranges(top // self._per_strip, strip_ends):
            starts = np.searchsorted(self._keys, strips * self._count + left[rows])
            stops = np.searchsorted(self._keys, strips * self._count + right[rows])
            for spans, places in _in_ranges(starts, stops):
                yield rows[spans], self._points[places]


def _in_ranges(starts: Array, stops: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs of a range's index and each number in it, a bounded amount at a time."""
    lengths = np.maximum(stops - starts, 0)
    ends, total = np.cumsum(lengths), int(lengths.sum())
    for first in range(0, total, _MAX_PAIRS):
        pairs = np.arange(first, min(first + _MAX_PAIRS, total))
        ranges = np.searchsorted(ends, pairs, "right")
        yield ranges, stops[ranges] - (ends[ranges] - pairs)
