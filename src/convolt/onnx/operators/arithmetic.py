"""Element-wise arithmetic, activations, comparisons and reductions."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import DType
from convolt.ir.node import Node
from convolt.ir.ops import activations
from convolt.ir.ops.elementwise import Cast, apply, cast, clip, rounded, where
from convolt.ir.ops.normalization import log_sum_exp, power, widened
from convolt.ir.ops.reduction import CumulativeSum, mean, reduce
from convolt.ir.ops.views import Slice, Squeeze, View, reshape
from convolt.ir.shapes import positive_axes
from convolt.onnx.operators.registry import Numbers, integers, number, translates
from convolt.onnx.operators.shapes import padded
from convolt.onnx.tensors import dtype_of

_SAME_NAME = (
    "Ceil Cos Cosh Erf Exp Expm1 Floor IsNaN Log Log1p Mish Sigmoid Sign Sin Sinh Softplus Sqrt "
    "Tan Tanh"
)
_UNARY = {
    **{name: name.lower() for name in _SAME_NAME.split()},
    **{f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Abs": "absolute",
    "BitwiseNot": "bitwise_not",
    "HardSwish": "hard_swish",
    "Not": "logical_not",
    "Round": "rint",
}
_BINARY = {
    **{name: name.lower() for name in ("Add", "Equal", "Greater", "Less")},
    **{name: f"logical_{name.lower()}" for name in ("And", "Or", "Xor")},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor")},
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Sub": "subtract",
}
for _name, _function in _UNARY.items():
    translates(_name)(functools.partial(lambda name, x: apply(name, x), _function))
for _name, _function in _BINARY.items():
    translates(_name)(functools.partial(lambda name, a, b: apply(name, a, b), _function))

translates("Neg")(lambda x: -x)
translates("Reciprocal")(lambda x: 1 / x)
translates("Relu")(lambda x: clip(x, 0, None))
translates("LeakyRelu")(lambda x, *, alpha=0.01: apply("leaky_relu", x, alpha))
translates("Elu")(lambda x, *, alpha=1.0: apply("elu", x, alpha))
translates("Softsign")(activations.softsign)
translates("HardSigmoid")(lambda x, *, alpha=0.2, beta=0.5: clip(x * alpha + beta, 0, 1))
translates("ThresholdedRelu")(lambda x, *, alpha=1.0: where(apply("greater", x, alpha), x, 0))
translates("Where")(lambda condition, chosen, otherwise: where(condition, chosen, otherwise))


def _chain(function: str, *inputs: Node) -> Node:
    return functools.reduce(functools.partial(apply, function), inputs)


translates("Sum")(functools.partial(_chain, "add"))
translates("Max")(functools.partial(_chain, "maximum"))
translates("Min")(functools.partial(_chain, "minimum"))
translates("Mean")(lambda *inputs: _chain("add", *inputs) / len(inputs))


@translates("PRelu")
def _parametric_relu(x: Node, slope: Node, *, opset: int) -> Node:
    if opset < 7:  # other operators show that they are so old by their attributes
        raise ValueError(
            f"in opset {opset} its slope broadcasts by another rule; expected 7 or later"
        )
    return apply("leaky_relu", x, slope)


@translates("Div")
def _divide(a: Node, b: Node) -> Node:
    return apply("divide" if a.dtype.kind == "f" else "truncating_divide", a, b)


@translates("Mod")
def _modulo(a: Node, b: Node, *, fmod: int = 0) -> Node:
    return apply("fmod" if fmod else "remainder", a, b)


@translates("BitShift")
def _shift(x: Node, places: Node, *, direction: str) -> Node:
    return apply(f"{one_of('direction', direction, ('LEFT', 'RIGHT')).lower()}_shift", x, places)


@translates("Shrink")
def _shrink(x: Node, *, bias: float = 0.0, lambd: float = 0.5) -> Node:
    wide = cast(x, np.result_type(x.dtype, np.float32))
    above = where(apply("greater", wide, lambd), wide - bias, 0)
    return cast(where(apply("less", wide, -lambd), wide + bias, above), x.dtype)


@translates("Pow")
def _power(x: Node, exponent: Node) -> Node:
    dtype = x.dtype if x.dtype.kind == "f" else np.result_type(x.dtype, exponent.dtype)
    return cast(power(cast(x, dtype), cast(exponent, dtype)), x.dtype)


@translates("Clip")
def _clip(x: Node, min: Node | float | None = None, max: Node | float | None = None) -> Node:
    low, high = (reshape(one, ()) if isinstance(one, Node) else one for one in (min, max))
    return clip(x, low, high)


@translates("Celu")
def _celu(x: Node, *, alpha: float = 1.0) -> Node:
    if alpha > 0:
        return apply("elu", x / alpha, 1) * alpha
    # The division would exchange the two sides.
    return clip(x, 0, None) + clip(apply("expm1", x / alpha) * alpha, None, 0)


@translates("Selu")
def _selu(
    x: Node, *, alpha: float = activations.SELU_ALPHA, gamma: float = activations.SELU_SCALE
) -> Node:
    return activations.selu(x, alpha, gamma)


@translates("Swish")
def _swish(x: Node, *, alpha: float = 1.0) -> Node:
    return x * apply("sigmoid", x if alpha == 1 else x * alpha)


@translates("Gelu")
def _gelu(x: Node, *, approximate: str = "none") -> Node:
    if one_of("approximate", approximate, ("none", "tanh")) == "none":
        return apply("gelu", x)
    return activations.tanh_gelu(x)


@translates("IsInf")
def _is_infinite(x: Node, *, detect_negative: int = 1, detect_positive: int = 1) -> Node:
    return apply("isinf", clip(x, None if detect_negative else 0, None if detect_positive else 0))


class _CastNode(Cast):
    """Tells a model's own cast to float16 from those inside its other operators."""


def _converted(x: Node, dtype: DType) -> Node:
    """As in ONNX Runtime, a cast to float16 rounds for another cast, but not for arithmetic."""
    if x.dtype == dtype:
        return x
    if dtype == np.float16:
        return _CastNode(dtype)(x)
    origin = x
    while x.dtype == np.float16 and isinstance(origin.op, View):
        origin = origin.inputs[0]
    return cast(rounded(x) if isinstance(origin.op, _CastNode) else x, dtype)


# The other two attributes concern only 8-bit floats.
@translates("Cast")
def _cast(x: Node, *, to: int, saturate: int = 1, round_mode: str = "up") -> Node:
    return _converted(x, dtype_of(to))


@translates("CastLike")
def _cast_like(x: Node, like: Node, *, saturate: int = 1, round_mode: str = "up") -> Node:
    return _converted(x, like.dtype)


@translates("CumSum")
def _cumulative_sum(x: Node, axis: Node, *, exclusive: int = 0, reverse: int = 0) -> Node:
    (along,) = positive_axes([number("axis", axis)], x.rank)
    ordered = Slice(along, None, None, -1 if reverse else 1)
    x = ordered(x)
    if exclusive:
        x = padded(x, {along: (1, -1)})
    return ordered(CumulativeSum(along)(x))


def _in_floats(fold: Callable[[Node, Sequence[int]], Node]) -> Callable[..., Node]:
    def convert(x: Node, axes: Sequence[int]) -> Node:
        return cast(fold(widened(x) if x.dtype.kind == "f" else cast(x, np.float64), axes), x.dtype)

    return convert


_REDUCTIONS: dict[str, Callable[[Node, Sequence[int]], Node]] = {
    "Sum": functools.partial(reduce, "add"),
    "Prod": functools.partial(reduce, "multiply"),
    "Max": functools.partial(reduce, "maximum"),
    "Min": functools.partial(reduce, "minimum"),
    "Mean": mean,
    "SumSquare": lambda x, axes: reduce("add", x * x, axes),
    "L1": lambda x, axes: reduce("add", apply("absolute", x), axes),
    "L2": _in_floats(lambda x, axes: apply("sqrt", reduce("add", x * x, axes))),
    "LogSum": _in_floats(lambda x, axes: apply("log", reduce("add", x, axes))),
    "LogSumExp": _in_floats(log_sum_exp),
}


def _reduce(
    kind: str,
    x: Node,
    axes: Numbers | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Node:
    chosen = [] if axes is None else integers("axes", axes)
    if not chosen and not noop_with_empty_axes:
        chosen = list(range(x.rank))
    folded = _REDUCTIONS[kind](x, chosen)
    return folded if keepdims else Squeeze(tuple(chosen))(folded)


for _name in _REDUCTIONS:
    translates(f"Reduce{_name}")(functools.partial(_reduce, _name))
