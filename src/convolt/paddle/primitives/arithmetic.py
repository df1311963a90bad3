"""Functions cell by cell, reductions and matrix products."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.ir.node import Node, constant
from convolt.ir.ops import activations, elementwise, matrix, normalization, reduction, views
from convolt.ir.ops.elementwise import apply, clip, where
from convolt.ir.ops.identity import CustomGradient, StopGradient
from convolt.ir.ops.indexing import ArgExtreme
from convolt.ir.shapes import positive_axes, positive_axis
from convolt.paddle.primitives.registry import primitive

# Paddle's softmax takes no logit to lie further below the largest, so no probability is zero.
_LOGIT_RANGE = 64


def limited(logits: Node, axis: int) -> Node:
    lowest = StopGradient()(reduction.reduce("maximum", logits, [axis])) - _LOGIT_RANGE
    return CustomGradient(lambda _, grad, *__: grad)(apply("maximum", logits, lowest), logits)


def _kept(x: Node, margin: Node) -> Node:
    return apply("gate", x, margin)


def _gelu(x: Node, approximate: bool | str = False) -> Node:
    if isinstance(approximate, str):
        approximate = one_of("approximate", approximate, ("none", "tanh")) == "tanh"
    return activations.tanh_gelu(x) if approximate else apply("gelu", x)


def _plain(function: str) -> Callable[[Node], Node]:
    return lambda x: apply(function, x)


# The defaults are those that apply when a layer is given a name as `act`.
FUNCTIONS: dict[str, Any] = {
    **{name: _plain(name) for name in ("relu", "sigmoid", "tanh", "softplus", "mish", "erf")},
    **{name: _plain(name) for name in ("exp", "log", "sqrt", "sin", "cos", "floor", "ceil")},
    "abs": _plain("absolute"),
    "brelu": lambda x, t_min=0.0, t_max=24.0: clip(x, t_min, t_max),
    "elu": lambda x, alpha=1.0: apply("elu", x, alpha),
    "gelu": _gelu,
    "hard_shrink": lambda x, threshold=0.5: _kept(x, apply("absolute", x) - threshold),
    "hard_sigmoid": lambda x, slope=0.2, offset=0.5: clip(x * slope + offset, 0, 1),
    "hard_swish": lambda x, threshold=6.0, scale=6.0, offset=3.0: (
        x * clip(x + offset, 0, threshold) / scale
    ),
    "leaky_relu": lambda x, alpha=0.02: apply("leaky_relu", x, alpha),
    "log_softmax": lambda x, axis=-1: normalization.log_softmax(limited(x, axis), [axis]),
    "logsigmoid": lambda x: -apply("softplus", -x),
    "reciprocal": lambda x: 1 / x,
    "relu6": lambda x, threshold=6.0: (
        apply("relu6", x) if threshold == 6 else clip(x, 0, threshold)
    ),
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "selu": lambda x, scale=activations.SELU_SCALE, alpha=activations.SELU_ALPHA: activations.selu(
        x, alpha, scale
    ),
    "silu": _plain("swish"),
    "soft_relu": lambda x, threshold=40.0: apply("softplus", clip(x, -threshold, threshold)),
    "softmax": lambda x, axis=-1: normalization.softmax(limited(x, axis), [axis]),
    "softshrink": lambda x, alpha=0.5: x - clip(x, -alpha, alpha),
    "softsign": activations.softsign,
    "square": lambda x: x * x,
    "stanh": lambda x, scale_a=0.67, scale_b=1.7159: apply("tanh", x * scale_a) * scale_b,
    "swish": lambda x, beta=1.0: x * apply("sigmoid", x if beta == 1 else x * beta),
    "tanh_shrink": lambda x: x - apply("tanh", x),
    "thresholded_relu": lambda x, threshold=1.0: _kept(x, x - threshold),
}


def defaults(function: str) -> dict[str, Any]:
    _, *parameters = inspect.signature(FUNCTIONS[function]).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


@primitive
def unary(x: Node, *, function: str, **settings: Any) -> Node:
    build: Callable[..., Node] = FUNCTIONS[one_of("the activation", function, FUNCTIONS)]
    return build(x, **settings)


@primitive
def binary(x: Node, y: Node, *, function: str, axis: int = -1) -> Node:
    """With an axis, the tensor with fewer axes starts there."""
    dtype = np.result_type(x.dtype, y.dtype)
    if "f" in (x.dtype.kind, y.dtype.kind) and x.dtype.kind != y.dtype.kind:
        dtype = x.dtype if x.dtype.kind == "f" else y.dtype
    elif function == "divide" and dtype.kind != "f":
        dtype = np.dtype(np.float32)
    rank = max(x.rank, y.rank)
    x, y = (elementwise.cast(_aligned(one, axis, rank), dtype) for one in (x, y))
    if function == "not_equal":
        return apply("logical_not", apply("equal", x, y))
    if function == "power":
        return normalization.power(x, y)
    return apply(one_of("the function", function, elementwise.RULES), x, y)


def _aligned(x: Node, axis: int, rank: int) -> Node:
    if axis == -1 or x.rank == rank:
        return x
    if (end := positive_axis(axis, rank) + x.rank) > rank:
        return views.Squeeze(tuple(range(rank - end, 0)))(x)
    return views.Unsqueeze(tuple(range(end - rank, 0)))(x)


@primitive
def select(condition: Node, x: Node, y: Node) -> Node:
    return where(condition, x, y)


@primitive
def cast(x: Node, *, dtype: str) -> Node:
    return elementwise.strict_cast(x, checked_dtype(dtype))


def checked_dtype(name: str) -> str:
    kinds = "bool uint8 int8 int16 int32 int64 float16 float32 float64"
    return one_of("dtype", name, kinds.split())


@primitive
def full(*, values: Any, shape: tuple[int, ...], dtype: str) -> Node:
    return views.Broadcast(shape)(constant(values, checked_dtype(dtype)))


@primitive
def full_like(x: Node, *, value: float) -> Node:
    return views.full_like(x, value)


@primitive
def reduce(x: Node, *, function: str, axis: Any, keeps: bool) -> Node:
    axes = positive_axes(range(x.rank) if axis in (None, ()) else np.ravel(axis).tolist(), x.rank)
    if function == "mean":
        return reduction.mean(x, axes, keep=keeps)
    if function == "add" and x.dtype.kind in "bi":
        x = elementwise.cast(x, np.int64)
    function = one_of("the reduction", function, ("add", "multiply", "maximum", "minimum"))
    return reduction.reduce(function, x, axes, keep=keeps)


@primitive
def arg_extreme(x: Node, *, axis: int | None, keeps: bool, largest: bool) -> Node:
    if axis is None:
        found = ArgExtreme(0, largest)(views.reshape(x, [-1]))
        return views.reshape(found, [1] * x.rank * keeps)
    found = ArgExtreme(axis, largest)(x)
    return found if keeps else views.Squeeze((axis,))(found)


@primitive
def matmul(x: Node, y: Node, *, flips: tuple[bool, bool] = (False, False)) -> Node:
    x, y = (
        matrix.matrix_transpose(one) if flip and one.rank > 1 else one
        for one, flip in zip((x, y), flips, strict=True)
    )
    return matrix.matmul(x, y)
