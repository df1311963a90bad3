"""The arithmetic of resizing one axis, for every front end.

`coordinates` says where in the input each output lies. `nearest_taps`, `linear_taps` and
`cubic_taps` turn coordinates into the `Taps` that `ops.resizing.resize` applies. Coordinates are
counted in input elements: 0 is the centre of the first. Modes and roundings have ONNX's names.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import Array
from convolt.ir.taps import Taps, check_taps

COORDINATE_MODES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "asymmetric",
    "align_corners",
    "tf_crop_and_resize",
)

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda values: np.ceil(values - 0.5),
    "round_prefer_ceil": lambda values: np.floor(values + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def coordinates(
    mode: str,
    size: int,
    outputs: int,
    *,
    scale: float | None = None,
    region: tuple[float, float] = (0.0, 1.0),
    single_precision: bool = False,
) -> Array:
    """Return the position in the input of each output along one axis.

    Args:
        mode: Where output `i` lies, one of `COORDINATE_MODES`.

            - `"asymmetric"`: at `i / scale`.
            - `"half_pixel"`: at `(i + 0.5) / scale - 0.5`.
            - `"pytorch_half_pixel"`: as `"half_pixel"`, but a single output lies at 0.
            - `"half_pixel_symmetric"`: as `"half_pixel"`, but centred on the input.
            - `"tf_half_pixel_for_nn"`: at `(i + 0.5) / scale`.
            - `"align_corners"`: evenly from the first element to the last. A single one lies at 0.
            - `"tf_crop_and_resize"`: evenly across `region`. A single one lies in its middle.
        size: The length of the input, at least 1.
        outputs: The length of the output, at least 1.
        scale: Outputs per input element. The default is `outputs / size`.
        region: The start and end of the crop, as fractions of the input.
        single_precision: Round the distance between outputs to float32 and compute in that type,
            as TensorFlow and Paddle do. It decides on which side of a boundary an output falls.

    Returns:
        One coordinate for each output. Some may lie outside the input.

    Raises:
        ValueError: The mode is unknown.
        ShapeError: There are too many outputs for a table of taps.
    """
    one_of("mode", mode, COORDINATE_MODES)
    check_taps(outputs, 1)
    indices: Array = np.arange(outputs, dtype=np.float32 if single_precision else np.float64)

    def spaced(values: Array, numerator: float, denominator: float) -> Array:
        if single_precision:
            return np.asarray(values * np.float32(numerator / denominator))
        return values * numerator / denominator

    if outputs == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return indices
    last = size - 1
    if mode == "align_corners":
        return spaced(indices, last, outputs - 1)
    if mode == "tf_crop_and_resize":
        start, end = region
        if outputs == 1:
            return indices + (start + end) / 2 * last
        return start * last + spaced(indices * (end - start), last, outputs - 1)

    spacing = (size, outputs) if scale is None else (1, scale)
    if mode == "asymmetric":
        return spaced(indices, *spacing)
    from_edge = spaced(indices + 0.5, *spacing)
    if mode == "tf_half_pixel_for_nn":
        return from_edge
    if mode == "half_pixel_symmetric" and scale is not None:
        uncovered = size - outputs / scale
        return from_edge - 0.5 + uncovered / 2
    return from_edge - 0.5


def nearest_taps(positions: Array, size: int, rounding: str = "floor") -> Taps:
    """Return taps that copy one element for each position, rounded by one of `ROUNDINGS`.

    A position outside the input of `size` elements takes the element at the edge.
    """
    indices = np.clip(ROUNDINGS[rounding](positions), 0, size - 1).astype(np.int64)
    return Taps(indices[:, None], np.ones((len(indices), 1)))


def linear_taps(
    positions: Array, size: int, *, stretch: float = 1.0, repeat_edges: bool = True
) -> Taps:
    """Return taps that interpolate linearly at each position.

    Args:
        positions: A coordinate for each output.
        size: The length of the input.
        stretch: How much to widen the filter. Above 1, it keeps a reduced image from aliasing.
        repeat_edges: Whether a tap outside the input reads the edge. Otherwise it is left out, and
            the other weights are scaled to sum to 1.

    Raises:
        ShapeError: There are too many taps for a table.
    """
    return _filter_taps(positions, size, _triangle, 1, stretch, repeat_edges)


def cubic_taps(
    positions: Array, size: int, a: float, *, stretch: float = 1.0, repeat_edges: bool = True
) -> Taps:
    """Return taps that interpolate with Keys's cubic, whose derivative at distance 1 is `a`.

    The other arguments are described under `linear_taps`.
    """
    cubic = functools.partial(_keys_cubic, a=a)
    return _filter_taps(positions, size, cubic, 2, stretch, repeat_edges)


def _triangle(distance: Array) -> Array:
    return np.asarray(1 - distance)


def _keys_cubic(distance: Array, a: float) -> Array:
    near = (distance - 1) * ((a + 2) * distance**2 - distance - 1)
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance < 1, near, far))


def _filter_taps(
    positions: Array,
    size: int,
    weight_at: Callable[[Array], Array],
    radius: int,
    stretch: float,
    repeat_edges: bool,
) -> Taps:
    reach = math.ceil(radius * stretch)
    check_taps(len(positions), 2 * reach)
    centres = positions.astype(np.float64)[:, None]
    indices = np.floor(centres) + np.arange(1 - reach, reach + 1)
    distances = np.abs(indices - centres) / stretch
    weights = np.where(distances < radius, weight_at(distances), 0)
    inside = np.clip(indices, 0, size - 1)
    if not repeat_edges:
        weights = np.where(inside == indices, weights, 0)
    totals = weights.sum(1, keepdims=True)
    return Taps(inside.astype(np.int64), weights / np.where(totals, totals, 1))
