"""Resize, and its predecessor Upsample."""

import math
from collections.abc import Sequence

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.ir import resampling
from convolt.ir.node import Node, constant
from convolt.ir.ops.elementwise import apply, cast, clip, where
from convolt.ir.ops.resizing import resize
from convolt.ir.ops.views import along_axis
from convolt.ir.shapes import positive_axes
from convolt.onnx.operators.registry import integers, translates

# How each aspect ratio policy picks one scale for all axes.
_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}
# The relative error that rounding to float32 can leave in a scale.
_SCALE_ERROR = 1.2e-7


@translates("Resize", "Upsample")
def _resize(
    x: Node,
    roi: Node | None = None,
    scales: Node | Sequence[float] | None = None,
    sizes: Node | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Node:
    coordinate_mode = coordinate_transformation_mode
    if opset < 11:  # the scales were the second input, and before that an attribute
        scales, coordinate_mode = roi or scales, "asymmetric"
    if isinstance(scales, Sequence):
        scales = constant(scales)
    one_of("mode", mode, ("nearest", "linear", "cubic"))
    one_of("nearest_mode", nearest_mode, resampling.ROUNDINGS)
    one_of("keep_aspect_ratio_policy", keep_aspect_ratio_policy, _POLICIES)
    one_of("coordinate_transformation_mode", coordinate_mode, resampling.COORDINATE_MODES)
    picks_bytes = (
        mode == "nearest" and x.dtype.char in "bB" and coordinate_mode != "tf_crop_and_resize"
    )
    y = x if picks_bytes else _as_floats(x, mode)

    chosen = positive_axes(axes or range(x.rank), x.rank)
    lengths = [x.size(axis) for axis in chosen]
    new_lengths, factors = _outputs_and_scales(lengths, scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_mode == "tf_crop_and_resize"
    regions = _regions(roi if crops else None, len(chosen))

    taps, outside = {}, {}
    for axis, size, outputs, scale, region in zip(
        chosen, lengths, new_lengths, factors, regions, strict=True
    ):
        if outputs == size and scale == 1 and region == (0, 1):
            continue
        if min(size, outputs, scale) <= 0:
            raise ShapeError(f"axis {axis} cannot be resized from {size} to {outputs}")
        positions = resampling.coordinates(
            coordinate_mode, size, outputs, scale=scale, region=region
        )
        if crops:
            outside[axis] = (positions < 0) | (positions > size - 1)
        stretch = max(1, 1 / scale) if antialias else 1
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else _early_rounding(scale)
            taps[axis] = resampling.nearest_taps(_snapped(positions), size, rounding)
        elif mode == "linear":
            taps[axis] = resampling.linear_taps(
                positions, size, stretch=stretch, repeat_edges=not exclude_outside
            )
        else:
            taps[axis] = resampling.cubic_taps(
                positions, size, cubic_coeff_a, stretch=stretch, repeat_edges=not exclude_outside
            )
    y = resize(y, taps)
    for axis, mask in outside.items():
        y = where(along_axis(constant(mask), axis, x.rank), extrapolation_value, y)
    if x.dtype.kind != "f" and mode != "nearest":
        limits = np.iinfo(x.dtype)
        # As in ONNX Runtime, only plain linear interpolation drops the fraction.
        y = y if mode == "linear" and not antialias else apply("rint", y)
        y = clip(y, limits.min, limits.max)
    return cast(y, x.dtype)


def _as_floats(x: Node, mode: str) -> Node:
    if x.dtype.kind == "f":
        return x
    # Integers of up to 32 bits are exact as floats.
    if x.dtype.itemsize <= 4 and (mode == "nearest" or x.dtype.kind != "b"):
        return cast(x, np.result_type(x.dtype, np.float32))
    raise TypeError(f"resizing {x.dtype} in mode {mode!r} is not supported")


def _outputs_and_scales(
    lengths: list[int], scales: Node | None, sizes: Node | None, policy: str
) -> tuple[list[int], list[float]]:
    """Return each axis's new length and scale, from whichever of the two the model gives."""
    scales, sizes = _unless_empty(scales), _unless_empty(sizes)
    if scales is not None and sizes is None:
        factors = _finite_floats("scales", scales, len(lengths))
        # In float32, where 10 times 0.7 is 7, as the exporter meant.
        products = np.float32(np.clip(np.multiply(lengths, factors), -1, 2**62))
        return [int(product) for product in np.floor(products)], factors
    if sizes is None or scales is not None:
        raise ValueError("expected either scales or sizes")
    outputs = integers("sizes", sizes)
    if len(outputs) != len(lengths):
        raise ShapeError(f"sizes is {outputs}, expected {len(lengths)} numbers")
    factors = [new / old if old else 1.0 for new, old in zip(outputs, lengths, strict=True)]
    if choose := _POLICIES[policy]:
        factors = [choose(factors)] * len(factors)
        outputs = [math.floor(factors[0] * length + 0.5) for length in lengths]
    return outputs, factors


def _unless_empty(values: Node | None) -> Node | None:
    """Treat an empty input as absent, which is how opset 11 leaves one out."""
    return None if values is None or values.sizes == (0,) else values


def _regions(roi: Node | None, count: int) -> list[tuple[float, float]]:
    """Return the start and end of each axis's crop. ONNX lists all starts, then all ends."""
    if roi is None:
        return [(0.0, 1.0)] * count
    bounds = _finite_floats("roi", roi, 2 * count)
    return list(zip(bounds[:count], bounds[count:], strict=True))


def _finite_floats(name: str, values: Node, count: int) -> list[float]:
    if values.known().shape != (count,) or not np.isfinite(values.known()).all():
        raise ShapeError(f"{name} has shape {values.shape}, expected {count} finite numbers")
    return [float(value) for value in values.known()]


def _early_rounding(scale: float) -> str:
    """Return the rounding of nearest mode before opset 11, which had no attribute for it."""
    return "ceil" if scale < 1 else "floor"


def _snapped(positions: Array) -> Array:
    """Move positions back onto the element or tie that the scale's rounding moved them off."""
    halves = np.rint(2 * positions) / 2
    is_close = np.abs(positions - halves) <= _SCALE_ERROR * (np.abs(positions) + 1)
    return np.where(is_close, halves, positions)
