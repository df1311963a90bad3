"""Activations and the other functions of one tensor, under their names in `fluid.layers`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from convolt.arguments import one_of
from convolt.ir.node import Node
from convolt.ir.ops import activations, normalization, reduction, views
from convolt.ir.ops.elementwise import apply, clip
from convolt.ir.ops.identity import CustomGradient, StopGradient
from convolt.paddle.primitives.registry import primitive

# Paddle's softmax raises each logit to within this much of the largest, so no probability is zero.
_LOGIT_RANGE = 64


def with_gradient_to(value: Node, source: Node) -> Node:
    """Returns a node that has this value, but passes its gradient unchanged to `source`."""
    return CustomGradient(lambda _index, gradient, *_: gradient)(value, source)


def _clipped_logits(logits: Node, axis: int) -> Node:
    lowest = StopGradient()(reduction.reduce("maximum", logits, [axis])) - _LOGIT_RANGE
    return with_gradient_to(apply("maximum", logits, lowest), logits)


def _softmax(x: Node, axis: int = -1) -> Node:
    return normalization.softmax(_clipped_logits(x, axis), [axis])


def _log_softmax(x: Node, axis: int = -1) -> Node:
    return normalization.log_softmax(_clipped_logits(x, axis), [axis])


def _gelu(x: Node, approximate: bool | str = False) -> Node:
    if isinstance(approximate, str):
        approximate = one_of("approximate", approximate, ("none", "tanh")) == "tanh"
    return activations.tanh_gelu(x) if approximate else apply("gelu", x)


def _hard_swish(x: Node, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0) -> Node:
    return x * clip(x + offset, 0, threshold) / scale


def _relu6(x: Node, threshold: float = 6.0) -> Node:
    return apply("relu6", x) if threshold == 6 else clip(x, 0, threshold)


def _selu(
    x: Node, scale: float = activations.SELU_SCALE, alpha: float = activations.SELU_ALPHA
) -> Node:
    return activations.selu(x, alpha, scale)


def _swish(x: Node, beta: float = 1.0) -> Node:
    return x * apply("sigmoid", x if beta == 1 else x * beta)


def _engine_function(name: str) -> Callable[[Node], Node]:
    return lambda x: apply(name, x)


_SAME_IN_THE_ENGINE = (
    "ceil", "cos", "erf", "exp", "floor", "log", "mish", "relu", "sigmoid", "sin", "softplus",
    "sqrt", "tanh",
)  # fmt: skip

# The defaults are those that apply when a layer is given a name as `act`.
# "gate" keeps its first input where the second is positive, and is zero elsewhere.
FUNCTIONS: dict[str, Any] = {
    "abs": _engine_function("absolute"),
    "brelu": lambda x, t_min=0.0, t_max=24.0: clip(x, t_min, t_max),
    "elu": lambda x, alpha=1.0: apply("elu", x, alpha),
    "gelu": _gelu,
    "hard_shrink": lambda x, threshold=0.5: apply("gate", x, apply("absolute", x) - threshold),
    "hard_sigmoid": lambda x, slope=0.2, offset=0.5: clip(x * slope + offset, 0, 1),
    "hard_swish": _hard_swish,
    "leaky_relu": lambda x, alpha=0.02: apply("leaky_relu", x, alpha),
    "log_softmax": _log_softmax,
    "logsigmoid": lambda x: -apply("softplus", -x),
    "reciprocal": lambda x: 1 / x,
    "relu6": _relu6,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "selu": _selu,
    "silu": _engine_function("swish"),
    "soft_relu": lambda x, threshold=40.0: apply("softplus", clip(x, -threshold, threshold)),
    "softmax": _softmax,
    "softshrink": lambda x, alpha=0.5: x - clip(x, -alpha, alpha),
    "softsign": activations.softsign,
    "square": lambda x: x * x,
    "stanh": lambda x, scale_a=0.67, scale_b=1.7159: apply("tanh", x * scale_a) * scale_b,
    "swish": _swish,
    "tanh_shrink": lambda x: x - apply("tanh", x),
    "thresholded_relu": lambda x, threshold=1.0: apply("gate", x, x - threshold),
}
FUNCTIONS.update({name: _engine_function(name) for name in _SAME_IN_THE_ENGINE})


@functools.cache
def setting_names(function: str) -> tuple[str, ...]:
    """Returns the names of the function's parameters after `x`, in order."""
    return tuple(inspect.signature(FUNCTIONS[function]).parameters)[1:]


@primitive
def unary(x: Node, *, function: str, **settings: Any) -> Node:
    build: Callable[..., Node] = FUNCTIONS[one_of("the activation", function, FUNCTIONS)]
    return build(x, **settings)


@primitive
def prelu(x: Node, slopes: Node, *, axis: int | None) -> Node:
    """It has one slope, or one for each element of an axis. Without an axis, they broadcast."""
    if axis is not None:
        slopes = views.reshape(slopes, [-1])
        slopes = views.along_axis(slopes, axis, x.rank) if x.rank > 1 else slopes
    return apply("leaky_relu", x, slopes)
