"""Moving averages, and the statistics that batch norm gathers while it trains."""

from typing import NamedTuple, TypeVar

from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.normalization import normalize, widened
from convolt.ir.ops.reduction import element_count
from convolt.ir.ops.views import Squeeze, along_axis, ensure_shape
from convolt.ir.shapes import positive_axis

Values = TypeVar("Values", Node, Array)


def move_towards(average: Values, value: Values, share: Values | float) -> Values:
    """A moving average in which the new value has this share. It takes nodes or arrays.

    It is `moving_average` with a decay of `1 - share`, but for rounding. Frameworks differ in which
    form they use, and a long run shows the difference.
    """
    moved: Values = average + (value - average) * share
    return moved


def moving_average(average: Node, value: Node, decay: Node | float) -> Node:
    """A moving average that keeps the share `decay` of its old value."""
    return average * decay + value * (1 - decay)


def unbiased_variance(variance: Node, count: Node | int) -> Node:
    """Bessel's correction of the variance of `count` values. That of one value stays zero."""
    if isinstance(count, Node):
        return variance * (count / apply("maximum", count - 1, 1))
    return variance * (count / max(count - 1, 1))


class Normalized(NamedTuple):
    """A batch after batch norm, and its statistics, with one element for each channel."""

    output: Node
    mean: Node
    variance: Node


def normalize_batch(
    x: Node, scale: Node, shift: Node, *, axis: int, epsilon: float, unbiased: bool
) -> Normalized:
    """Batch norm while training, by the batch's own mean and biased variance.

    Args:
        x: The batch. Its rank and its number of channels must be known. float16 is worked on as
            float32, which is then the dtype of the vectors and of the statistics.
        scale: A vector with one factor for each channel.
        shift: A vector with one offset for each channel.
        axis: The axis of the channels.
        epsilon: What is added to the variance.
        unbiased: Whether the variance that is returned has Bessel's correction.
    """
    axis = positive_axis(axis, x.rank)
    others = tuple(other for other in range(x.rank) if other != axis)
    scale, shift = (
        along_axis(ensure_shape(vector, (x.size(axis),)), axis, x.rank) for vector in (scale, shift)
    )
    wide = widened(x)
    y, mean, variance = normalize(wide, others, epsilon, scale, shift)
    if unbiased:
        variance = unbiased_variance(variance, element_count(wide, others))
    return Normalized(cast(y, x.dtype), Squeeze(others)(mean), Squeeze(others)(variance))
