"""Changes of hue, saturation and brightness."""

import functools

import numpy as np

from convolt.arrays import Array
from convolt.ir.node import constant
from convolt.ir.ops.elementwise import apply, clip, where
from convolt.ir.ops.sources import placeholder
from convolt.ir.ops.views import split
from convolt.runtime.network import Network


def recolored(planes: Array, turn: float, saturation: float, exposure: float) -> Array:
    """Adds to the hue, of which a full turn is 1, and multiplies the saturation and the value."""
    if len(planes) == 1 or (turn, saturation) == (0, 1):
        return planes * exposure
    result: Array = _recoloring()(planes, turn, saturation, exposure)
    return result


@functools.cache
def _recoloring() -> Network:
    """In NumPy, this would take longer than to decode the picture."""
    planes = placeholder(np.float32, (3, None, None))
    turn, saturation, exposure = (placeholder(np.float32, ()) for _ in range(3))
    red, green, blue = split(planes, 0, [1, 1, 1])
    value = apply("maximum", apply("maximum", red, green), blue)
    chroma = value - apply("minimum", apply("minimum", red, green), blue)
    # Six times the hue, times the chroma.
    others = where(apply("equal", value, green), blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = where(apply("equal", value, red), green - blue, others)
    hue = sixths / apply("maximum", chroma, float(np.finfo(np.float32).tiny)) + 6 * turn
    # A channel is darkest within a sixth of the hue opposite its own, and full beyond two.
    turns = (hue - constant(np.reshape([3, 5, 1], (3, 1, 1)), np.float32)) * (1 / 6)
    darkness = clip(2 - 6 * apply("absolute", turns - apply("rint", turns)), 0, 1)
    result = (value - chroma * saturation * darkness) * exposure
    inputs = {"planes": planes, "turn": turn, "saturation": saturation, "exposure": exposure}
    # It runs beside a training step, which has the other threads.
    return Network("recoloring", inputs, {"result": result}).with_threads(1)
