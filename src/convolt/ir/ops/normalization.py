"""Softmax and the normalisations, written in other ops. float16 is worked on as float32."""

from collections.abc import Sequence

from convolt.arrays import accumulator_dtype
from convolt.ir.node import Node, constant
from convolt.ir.ops.elementwise import apply, cast, scalar, where
from convolt.ir.ops.identity import CustomGradient, StopGradient
from convolt.ir.ops.joining import Pad
from convolt.ir.ops.reduction import element_count, mean, reduce
from convolt.ir.ops.views import Broadcast, Slice, along_axis, reshape


def widened(x: Node) -> Node:
    return cast(x, accumulator_dtype(x.dtype))


def power(x: Node, exponent: Node) -> Node:
    """The usual exponents become native functions."""
    match scalar(exponent) if exponent.shape == () and x.dtype.kind == "f" else None:
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 0.5:
            return apply("sqrt", x)
        case 0.75:
            root = apply("sqrt", x)
            return root * apply("sqrt", root)
    return apply("power", x, exponent)


def softmax(x: Node, axes: Sequence[int]) -> Node:
    wide = widened(x)
    powers = apply("exp", wide - reduce("maximum", wide, axes))

    def rule(_: int, grad: Node, y: Node, __: Node) -> Node:
        return y * (grad - reduce("add", grad * y, axes))

    return cast(CustomGradient(rule)(powers / reduce("add", powers, axes), wide), x.dtype)


def log_softmax(x: Node, axes: Sequence[int]) -> Node:
    wide = widened(x)
    shifted = wide - reduce("maximum", wide, axes)
    # The peak's own 1 is kept out of the sum, where it would swallow the digits of small terms.
    powers = apply("exp", shifted)
    ones = apply("floor", powers)
    rest = reduce("add", powers - ones, axes) + (reduce("add", ones, axes) - 1)

    def rule(_: int, grad: Node, y: Node, __: Node) -> Node:
        return grad - apply("exp", y) * reduce("add", grad, axes)

    return cast(CustomGradient(rule)(shifted - apply("log1p", rest), wide), x.dtype)


def log_sum_exp(x: Node, axes: Sequence[int]) -> Node:
    wide = widened(x)
    peak = reduce("maximum", wide, axes)
    peak = StopGradient()(where(apply("isinf", peak), 0, peak))
    return cast(apply("log", reduce("add", apply("exp", wide - peak), axes)) + peak, x.dtype)


def moments(x: Node, axes: Sequence[int]) -> tuple[Node, Node]:
    """The mean and the variance. Two passes, so that a large mean costs no digits."""
    center = mean(x, axes)
    deviation = x - center
    return center, mean(deviation * deviation, axes)


def inverse_deviation(variance: Node, epsilon: float) -> Node:
    return 1 / apply("sqrt", variance + epsilon)


def standardize(x: Node, axes: Sequence[int], epsilon: float) -> Node:
    center, variance = moments(x, axes)
    return (x - center) * inverse_deviation(variance, epsilon)


def normalize(
    x: Node, axes: Sequence[int], epsilon: float, scale: Node, shift: Node
) -> tuple[Node, Node, Node]:
    """Batch norm while training, with the mean and the variance that it found.

    The scale and the shift have one element along the axes.
    """
    center, variance = moments(x, axes)
    inverse = inverse_deviation(variance, epsilon)

    def rule(index: int, grad: Node, _: Node, *inputs: Node) -> Node:
        """Two sums and one more pass give all three gradients."""
        x, scale, _, center, inverse = inputs
        by_shift = reduce("add", grad, axes)
        by_scale = reduce("add", grad * (x - center), axes) * inverse
        if index:
            return by_scale if index == 1 else by_shift
        count = element_count(x, axes)
        rest = grad - by_shift / count - (x - center) * (by_scale * inverse / count)
        return rest * (scale * inverse)

    y = (x - center) * (scale * inverse) + shift
    return CustomGradient(rule, 3)(y, x, scale, shift, center, inverse), center, variance


def standardize_groups(x: Node, groups: int, epsilon: float) -> Node:
    """Over each image's groups of channels.

    Statistics are spread over the channels before they meet `x`, so long passes see whole pixels.
    """
    images, channels, *rest = x.sizes
    grouped = images, groups, channels // groups

    def group_mean(values: Node) -> Node:
        means = mean(reshape(mean(values, range(2, x.rank)), grouped), [2])
        return reshape(Broadcast(grouped)(means), (images, channels, *[1] * len(rest)))

    center = group_mean(x)
    deviation = x - center
    return (x - center) * inverse_deviation(group_mean(deviation * deviation), epsilon)


def scale_and_shift(x: Node, scale: Node, shift: Node, axis: int) -> Node:
    """By one number for each element of an axis."""
    scale, shift = (along_axis(cast(vector, x.dtype), axis, x.rank) for vector in (scale, shift))
    return x * scale + shift


def batch_norm(
    x: Node,
    scale: Node,
    shift: Node,
    center: Node,
    variance: Node,
    epsilon: float,
    axis: int = 1,
) -> Node:
    """With given statistics."""
    dtype = accumulator_dtype(x.dtype)
    scale, shift, center, variance = (cast(one, dtype) for one in (scale, shift, center, variance))
    factor = scale * inverse_deviation(variance, epsilon)
    return scale_and_shift(x, factor, shift - center * factor, axis)


def local_response_norm(
    x: Node, before: int, after: int, bias: float, alpha: float, beta: float
) -> Node:
    """x / (bias + alpha * the sum of squares over neighbouring elements of axis 1) ** beta"""
    wide, channels = widened(x), x.size(1)
    before, after = min(before, channels), min(after, channels)
    widths = ((0, 0), (before, after)) + ((0, 0),) * (x.rank - 2)
    squares = Pad(widths)(wide * wide, constant(0, wide.dtype))
    first, *others = (Slice(1, at, at + channels)(squares) for at in range(before + after + 1))
    base = sum(others, first) * alpha + bias
    return cast(wide / power(base, constant(beta, wide.dtype)), x.dtype)
