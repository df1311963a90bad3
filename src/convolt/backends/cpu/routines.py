"""Routines: native functions of whole, dense arrays. A compiled graph calls one as a host call."""

from collections.abc import Callable
from functools import partial, singledispatch

import numpy as np

from convolt import _core
from convolt.arrays import Array
from convolt.backends.cpu.memory import contiguous, native_dtype
from convolt.ir.node import Op
from convolt.ir.ops.indexing import INDEX
from convolt.ir.ops.sampling import RoiAlign, Sample

Routine = Callable[..., None]
"""Takes the output array, which is not empty, and then the inputs."""


@singledispatch
def routine(op: Op, instruction_set: str) -> Routine | None:
    """The routine that computes an op, if there is one."""
    return None


@routine.register
def _sample(op: Sample, instruction_set: str) -> Routine:
    def run(out: Array, x: Array, coordinates: Array, weights: Array | None = None) -> None:
        _core.sample_points(
            x,
            coordinates,
            weights,
            out,
            dtype=native_dtype(out.dtype),
            sizes=x.shape[1:-1],
            out_shape=out.shape,
            interpolation=_core.Interpolation[op.interpolation],
            border=_core.Border[op.border],
            instruction_set=instruction_set,
        )

    return run


@routine.register
def _roi_align(op: RoiAlign, instruction_set: str) -> Routine:
    align = partial(
        _core.align_regions,
        bins=(op.rows, op.columns),
        samples=op.samples,
        instruction_set=instruction_set,
    )

    def run(out: Array, x: Array, boxes: Array, indices: Array) -> None:
        dtype, indices = native_dtype(out.dtype), contiguous(indices, INDEX)
        align(x, boxes, indices, out, dtype=dtype, x_shape=x.shape, regions=len(out))

    return run


def kept_boxes(
    boxes: Array,
    scores: Array,
    *,
    has_centres: bool,
    max_overlap: float,
    max_kept: int | None = None,
    min_score: float | None = None,
    distance_power: float | None = None,
) -> Array:
    """Non-maximum suppression, for each class of each image.

    Args:
        boxes: (images, count, 4), in float32 or float64.
        scores: (images, classes, count).
        has_centres: Whether a box is its centre and its size, and not two opposite corners.
        max_overlap: A box is dropped if it overlaps a better one that is kept by more than this.
        max_kept: The most boxes for one class.
        min_score: What a score must exceed.
        distance_power: With which the distance of two boxes lessens their overlap, if at all.

    Returns:
        A row of the image, the class and the index for each box that is kept. Within a class the
        best come first.
    """
    images, classes, count = scores.shape
    most = count if max_kept is None else min(max_kept, count)
    if most <= 0 or not scores.size:
        return np.empty((0, 3), INDEX)
    first, second = boxes[..., :2], boxes[..., 2:]
    corners = np.empty((images, count, 4), boxes.dtype)
    with np.errstate(all="ignore"):
        if has_centres:
            corners[..., :2], corners[..., 2:] = first - second / 2, first + second / 2
        else:
            corners[..., :2], corners[..., 2:] = (
                np.minimum(first, second),
                np.maximum(first, second),
            )
    kept, counts = np.empty((images * classes, most), INDEX), np.empty(images * classes, INDEX)
    _core.suppress(
        corners,
        contiguous(scores, boxes.dtype),
        kept,
        counts,
        dtype=native_dtype(boxes.dtype),
        shape=scores.shape,
        max_kept=most,
        max_overlap=max_overlap,
        min_score=min_score,
        distance_power=distance_power,
    )
    groups, places = np.nonzero(np.arange(counts.max()) < counts[:, None])
    return np.stack([*np.divmod(groups, classes), kept[groups, places]], 1)
