"""How well two boxes overlap, with derivatives. A box is a row of centre and size."""

import math

import numpy as np

from convolt.arrays import Array

KINDS = "iou", "giou", "diou", "ciou"


def overlaps(kind: str, boxes: Array, truths: Array) -> tuple[Array, Array]:
    """Returns each pair's overlap of this kind, and its derivatives by the first box's numbers."""
    centres, sides, true_centres, true_sides = *np.split(boxes, 2, 1), *np.split(truths, 2, 1)
    low, high = centres - sides / 2, centres + sides / 2
    true_low, true_high = true_centres - true_sides / 2, true_centres + true_sides / 2

    def slopes(moves_low: Array, moves_high: Array) -> Array:
        """Of a span's two lengths, given which of its ends are the box's own."""
        ends = moves_low.astype(float), moves_high.astype(float)
        return np.hstack([ends[1] - ends[0], (ends[0] + ends[1]) / 2])

    def area(lengths: Array, length_slopes: Array) -> tuple[Array, Array]:
        return lengths.prod(1, keepdims=True), length_slopes * np.tile(lengths[:, ::-1], 2)

    def ratio(
        top: Array, top_slopes: Array, bottom: Array, bottom_slopes: Array
    ) -> tuple[Array, Array]:
        return top / bottom, (top_slopes - top / bottom * bottom_slopes) / bottom

    inner = (np.minimum(high, true_high) - np.maximum(low, true_low)).clip(0)
    inner_slopes = slopes(low > true_low, high < true_high) * np.tile(inner > 0, 2)
    hull = np.maximum(high, true_high) - np.minimum(low, true_low)
    hull_slopes = slopes(low < true_low, high > true_high)

    shared, shared_slopes = area(inner, inner_slopes)
    own, own_slopes = area(sides, np.array([0, 0, 1, 1]))
    union = own + true_sides.prod(1, keepdims=True) - shared, own_slopes - shared_slopes
    iou, iou_slopes = ratio(shared, shared_slopes, *union)
    if kind == "iou":
        return iou[:, 0], iou_slopes
    if kind == "giou":
        filled, filled_slopes = ratio(*union, *area(hull, hull_slopes))
        return (iou + filled - 1)[:, 0], iou_slopes + filled_slopes

    offsets = centres - true_centres
    distance = (offsets**2).sum(1, keepdims=True), np.hstack([2 * offsets, 0 * offsets])
    diagonal = (hull**2).sum(1, keepdims=True), 2 * np.tile(hull, 2) * hull_slopes
    penalty, penalty_slopes = ratio(*distance, *diagonal)
    if kind == "ciou":
        angles = np.arctan2(*np.split(sides, 2, 1)) - np.arctan2(*np.split(true_sides, 2, 1))
        mismatch = (2 / math.pi * angles) ** 2
        weight = mismatch / (1 - iou + mismatch + 1e-6)  # a constant, as CIoU defines it
        turning = sides[:, ::-1] * (1, -1) / (sides**2).sum(1, keepdims=True)
        penalty += weight * mismatch
        penalty_slopes[:, 2:] += weight * 8 / math.pi**2 * angles * turning
    return (iou - penalty)[:, 0], iou_slopes - penalty_slopes
