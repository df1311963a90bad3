"""First values for parameters: how widely they spread, and how they are drawn."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from convolt.arguments import one_of
from convolt.arrays import Array, DType, Shape
from convolt.ir.ops import distributions

FAN_MODES = "fan_in", "fan_out", "fan_avg"
DISTRIBUTIONS = "normal", "truncated_normal", "uniform"

# The standard deviation of a unit normal distribution that is cut off at -2 and 2.
TRUNCATED_DEVIATION = 0.87962566103423978


class Fans(NamedTuple):
    """How many inputs each output of a layer reads, and how many outputs each input reaches."""

    fan_in: float
    fan_out: float


def fans(shape: Sequence[int], *, input_axis: int, output_axis: int) -> Fans:
    """The fans of a weight whose other axes are a filter's taps. A vector's are both its size."""
    if len(shape) < 2:
        return Fans(math.prod(shape), math.prod(shape))
    channel_axes = input_axis % len(shape), output_axis % len(shape)
    taps = math.prod(size for axis, size in enumerate(shape) if axis not in channel_axes)
    return Fans(shape[input_axis] * taps, shape[output_axis] * taps)


def variance_scaling(layer_fans: Fans, *, scale: float, mode: str, distribution: str) -> float:
    """The spread that gives weights a variance of `scale` over a fan.

    He's rule has a scale of 2 and "fan_in", Glorot's 1 and "fan_avg", LeCun's 1 and "fan_in". A
    gain is the square root of a scale.

    Args:
        layer_fans: From `fans`. A fan below 1 counts as 1.
        scale: The variance for a fan of 1.
        mode: "fan_in", "fan_out", or "fan_avg" for their mean.
        distribution: "normal", "uniform", or "truncated_normal", which ends at two deviations.

    Returns:
        The limit of the uniform distribution, or the deviation of the normal one before any cut.

    Raises:
        ValueError: There is no such mode or distribution.
    """
    fan_in, fan_out = layer_fans
    by_mode = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}
    deviation = math.sqrt(scale / max(1, by_mode[one_of("mode", mode, FAN_MODES)]))
    match one_of("distribution", distribution, DISTRIBUTIONS):
        case "uniform":
            return deviation * math.sqrt(3)
        case "truncated_normal":
            return deviation / TRUNCATED_DEVIATION
    return deviation


# The generator's type is quoted, since `numpy.random` loads slowly.
def draw(
    generator: "np.random.Generator",
    shape: Shape,
    distribution: str,
    spread: float,
    dtype: DTypeLike = np.float64,
) -> Array:
    """Random values around zero.

    Args:
        generator: The source of the values.
        shape: The shape of the result.
        distribution: "normal", "uniform", or "truncated_normal", which ends at two deviations.
        spread: As `variance_scaling` returns it.
        dtype: float32 or float64. One seed gives other values in each.

    Raises:
        ValueError: There is no such distribution.
    """
    drawn: DType = np.dtype(dtype)
    match one_of("distribution", distribution, DISTRIBUTIONS):
        case "uniform":
            values = generator.random(shape, drawn) * 2 - 1
        case "truncated_normal":
            values = distributions.truncated_normal(generator, shape, -2, 2, drawn)
        case _:
            values = generator.standard_normal(shape, drawn)
    return np.asarray(values * spread)
