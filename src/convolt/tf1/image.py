"""`tf.image`: resizing, by TensorFlow 1's own rule for where a pixel lies."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.ir import resampling, shapes
from convolt.ir.node import Node, constant
from convolt.ir.ops import resizing
from convolt.ir.ops.indexing import Gather
from convolt.ir.shape_values import known_shape
from convolt.ir.taps import Taps, check_taps
from convolt.tf1.building import known_integers
from convolt.tf1.graphs import name_scope
from convolt.tf1.nn.windows import DataFormat
from convolt.tf1.reshaping import expand_dims, squeeze, to_float
from convolt.tf1.tensors import Tensor, convert, convert_integers

__all__ = [
    "ResizeMethod", "resize", "resize_area", "resize_bicubic", "resize_bilinear", "resize_images",
    "resize_nearest_neighbor",
]  # fmt: skip

# TensorFlow looks a cubic's weights up in a table with so many steps between two pixels.
_CUBIC_TABLE = 1024


class ResizeMethod:
    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


def _nearest_taps(old: int, new: int, mode: str) -> Taps:
    placing = "tf_half_pixel_for_nn" if mode == "half_pixel" else mode
    positions = resampling.coordinates(placing, old, new, single_precision=True)
    rounding = "round_prefer_ceil" if mode == "align_corners" else "floor"
    return resampling.nearest_taps(positions, old, rounding)


def _linear_taps(old: int, new: int, mode: str) -> Taps:
    return resampling.linear_taps(
        resampling.coordinates(mode, old, new, single_precision=True), old
    )


def _cubic_taps(old: int, new: int, mode: str) -> Taps:
    positions = resampling.coordinates(mode, old, new, single_precision=True).astype(np.float64)
    positions = np.rint(positions * _CUBIC_TABLE) / _CUBIC_TABLE
    if mode == "half_pixel":
        return resampling.cubic_taps(positions, old, -0.5, repeat_edges=False)
    return resampling.cubic_taps(positions, old, -0.75)


def _area_taps(old: int, new: int, mode: str) -> Taps:
    """Each input counts by how much of it lies under an output."""
    width = (old - 1) / (new - 1) if mode == "align_corners" and new > 1 else old / new
    check_taps(new, count := math.ceil(width) + 1)
    starts = np.arange(new)[:, None] * width
    indices = np.floor(starts) + np.arange(count)
    covered = np.minimum(indices + 1, starts + width) - np.maximum(indices, starts)
    return Taps(np.minimum(indices, old - 1).astype(np.int64), covered.clip(0) / (width or 1))


def _resizer(kind: str, make_taps: Callable[[int, int, str], Taps]) -> Any:
    nearest = make_taps is _nearest_taps

    def function(
        images: Any,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        if align_corners and half_pixel_centers:
            raise ValueError("align_corners and half_pixel_centers exclude each other")
        mode = "align_corners" if align_corners else "asymmetric"

        def axis_taps(old: int, new: int) -> Taps:
            if min(old, new) < 1:
                raise ValueError(f"an axis of {old} cannot be resized to {new}")
            return make_taps(old, new, "half_pixel" if half_pixel_centers else mode)

        def build(x: Node, sizes: Node) -> Node:
            taps = {
                axis: axis_taps(x.size(axis), new)
                for axis, new in zip((2, 3), known_integers(sizes), strict=True)
            }
            if x.dtype.kind == "f":
                return resizing.resize(x, taps)
            for axis, along in taps.items():
                x = Gather(axis)(x, constant(along.indices[:, 0]))
            return x

        layout, sizes = DataFormat("NHWC"), convert_integers("size", size)
        x = convert(images) if nearest else to_float(images)
        shape = (
            *layout.sizes(x)[:2],
            *shapes.of_rank("the resized image", known_shape(sizes.node), 2),
        )
        return layout.add_op(kind, name, build, [x, sizes], shape)

    return function


resize_bilinear = _resizer("ResizeBilinear", _linear_taps)
resize_nearest_neighbor = _resizer("ResizeNearestNeighbor", _nearest_taps)
resize_bicubic = _resizer("ResizeBicubic", _cubic_taps)
resize_area = _resizer("ResizeArea", _area_taps)


def resize_images(
    images: Any,
    size: Any,
    method: int = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Of a batch, or of one image."""
    refuse_arguments(
        "resize_images", preserve_aspect_ratio=preserve_aspect_ratio, method=method not in range(4)
    )
    function = (resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area)[method]
    with name_scope(name, "resize", [x := convert(images)]):
        if x.shape.ndims == 3:
            return squeeze(function(expand_dims(x, 0), size, align_corners), [0])
        return function(x, size, align_corners)  # type: ignore[no-any-return]


resize = resize_images

__getattr__ = refuse_other_names(__name__)
