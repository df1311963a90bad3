"""Resize, and Upsample before it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import Array
from convolt.backends.cpu.resampling import check_taps
from convolt.errors import ShapeError
from convolt.ir.node import Node, constant
from convolt.ir.ops import resizing
from convolt.ir.ops.elementwise import cast, where
from convolt.ir.ops.views import along_axis
from convolt.ir.shapes import positive_axes
from convolt.onnx.operators.registry import integers, translates


class _Axis(NamedTuple):
    size: int
    outputs: int
    scale: float
    start: float
    end: float

    def spread(self, cells: Array, start: float = 0, end: float = 1) -> Array:
        """Evenly between two shares of the input, with the first and the last output on them."""
        if self.outputs == 1:
            return cells + (start + end) / 2 * (self.size - 1)
        return start * (self.size - 1) + cells * (end - start) * (self.size - 1) / (
            self.outputs - 1
        )


def _half_pixel(cells: Array, axis: _Axis) -> Array:
    return (cells + 0.5) / axis.scale - 0.5


# Where in the input each output lies.
_COORDINATES: dict[str, Callable[[Array, _Axis], Array]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda cells, axis: (
        _half_pixel(cells, axis) + (axis.size - axis.outputs / axis.scale) / 2
    ),
    "pytorch_half_pixel": lambda cells, axis: _half_pixel(cells, axis) * (axis.outputs > 1),
    "tf_half_pixel_for_nn": lambda cells, axis: (cells + 0.5) / axis.scale,
    "asymmetric": lambda cells, axis: cells / axis.scale,
    "align_corners": lambda cells, axis: axis.spread(cells) * (axis.outputs > 1),
    "tf_crop_and_resize": lambda cells, axis: axis.spread(cells, axis.start, axis.end),
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}


def _floats(name: str, values: Node, count: int) -> list[float]:
    if values.known().shape != (count,) or not np.isfinite(values.known()).all():
        raise ShapeError(f"{name} has shape {values.shape}, expected {count} finite numbers")
    return [float(value) for value in values.known()]


def _outputs_and_scales(
    lengths: list[int], scales: Node | None, sizes: Node | None, policy: str
) -> tuple[list[int], list[float]]:
    scales, sizes = (None if x is None or x.sizes == (0,) else x for x in (scales, sizes))
    if scales is not None and sizes is None:
        factors = _floats("scales", scales, len(lengths))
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
    if opset < 11:  # the scales were the second input, and before that an attribute
        scales, coordinate_transformation_mode = roi or scales, "asymmetric"
    if isinstance(scales, Sequence):
        scales = constant(scales)
    one_of("mode", mode, ("nearest", "linear", "cubic"))
    one_of("nearest_mode", nearest_mode, _ROUNDINGS)
    one_of("keep_aspect_ratio_policy", keep_aspect_ratio_policy, _POLICIES)
    one_of("coordinate_transformation_mode", coordinate_transformation_mode, _COORDINATES)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    # Nearest only moves values, and these integers are exact as floats.
    exact = mode == "nearest" and x.dtype.kind != "f" and x.dtype.itemsize <= 4
    y = cast(x, np.result_type(x.dtype, np.float32)) if exact else x
    if y.dtype.kind != "f":
        raise TypeError(f"resizing {x.dtype} in mode {mode!r} is not supported")

    chosen = positive_axes(axes or range(x.rank), x.rank)
    lengths, count = [x.size(axis) for axis in chosen], len(chosen)
    outputs, factors = _outputs_and_scales(lengths, scales, sizes, keep_aspect_ratio_policy)
    region = _floats("roi", roi, 2 * count) if crops and roi else [0.0] * count + [1.0] * count
    cubic = functools.partial(resizing.cubic_kernel, a=cubic_coeff_a)
    kernel, radius = (cubic, 2) if mode == "cubic" else (resizing.linear_kernel, 1)
    taps, outside = {}, {}
    for index, axis in zip(
        chosen, map(_Axis, lengths, outputs, factors, region, region[count:]), strict=True
    ):
        if axis == (axis.size, axis.size, 1, 0, 1):
            continue
        if min(axis.size, axis.outputs, axis.scale) <= 0:
            raise ShapeError(f"axis {index} cannot be resized from {axis.size} to {axis.outputs}")
        check_taps(axis.outputs, 1)
        places = _COORDINATES[coordinate_transformation_mode](np.arange(axis.outputs), axis)
        if crops:
            outside[index] = (places < 0) | (places > axis.size - 1)
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else "ceil" if axis.scale < 1 else "floor"
            taps[index] = resizing.nearest_taps(_ROUNDINGS[rounding](_snapped(places)), axis.size)
        else:
            stretch = max(1, 1 / axis.scale) if antialias else 1
            taps[index] = resizing.kernel_taps(
                places,
                axis.size,
                kernel,
                radius,
                stretch=stretch,
                repeats_edges=not exclude_outside,
            )
    y = resizing.resize(y, taps)
    for index, mask in outside.items():
        y = where(along_axis(constant(mask), index, x.rank), extrapolation_value, y)
    return cast(y, x.dtype)


def _snapped(places: Array) -> Array:
    """A scale is rounded to float32, which must not move a place off a cell or off a tie."""
    halves = np.rint(2 * places) / 2
    return np.where(np.abs(places - halves) <= 1.2e-7 * (np.abs(places) + 1), halves, places)
