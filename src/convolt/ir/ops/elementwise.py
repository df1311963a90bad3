"""Functions that are applied to each element, with their derivatives.

Where the result tells as much as the input, a derivative reads the result. A convolution can then
apply the function as it stores, and its own result need not be kept.
"""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from convolt.arrays import Array, DType
from convolt.ir import shapes
from convolt.ir.node import (
    ADD,
    DIVIDE,
    MULTIPLY,
    SUBTRACT,
    Derivative,
    Elementwise,
    Node,
    Op,
    TensorType,
    as_nodes,
    common_dtype,
)
from convolt.ir.node import Cast as Cast
from convolt.ir.node import cast as cast

_FLOAT16 = np.dtype(np.float16)


def apply(function: str, *operands: Node | float) -> Node:
    """The function of this name in `FUNCTIONS`, of nodes and plain numbers."""
    return FUNCTIONS[function].of(*operands)


def clip(x: Node, low: Node | float | None, high: Node | float | None) -> Node:
    """`x` within the bounds. A bound of None is left out."""
    if low is not None:
        x = apply("maximum", x, low)
    if high is not None:
        x = apply("minimum", x, high)
    return x


def scalar(x: Node) -> float | None:
    """The value of a constant with one element, or None for any other node."""
    return x.value.item() if x.value is not None and x.value.size == 1 else None


class Where(Op):
    """As `np.where`."""

    broadcasts: ClassVar[bool] = True

    def infer(self, *inputs: Node) -> TensorType:
        condition, *choices = inputs
        common_dtype("the condition of where", "b", condition)
        return common_dtype("where", "", *choices), shapes.broadcast(*(x.shape for x in inputs))

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return where(inputs[0], grad, 0) if index == 1 else where(inputs[0], 0, grad)

    def compute(self, out: Array, condition: Array, chosen: Array, otherwise: Array) -> None:
        np.copyto(out, otherwise)
        np.copyto(out, chosen, where=condition)


def where(condition: Node, chosen: Node | float, otherwise: Node | float) -> Node:
    """`chosen` where the condition holds, and `otherwise` elsewhere."""
    return Where()(condition, *as_nodes(chosen, otherwise))


class Round(Cast):
    """A cast to float16 that always rounds. After a plain one, other ops still read float32."""

    dtype: DType = _FLOAT16


def rounded(x: Node) -> Node:
    """`x`, whose readers get no more than float16's precision if that is its dtype."""
    return Round()(x) if x.dtype == _FLOAT16 else x


def strict_cast(x: Node, dtype: DTypeLike) -> Node:
    """A cast that a user wrote. One to float16 rounds even between two ops."""
    return x if x.dtype == dtype else rounded(cast(x, dtype))


def _gate(values: Node, condition: Node) -> Node:
    return apply("gate", values, condition)


def _two_sided_gradient(grad: Node, y: Node, x: Node, parameter: Node, below: Node) -> Node:
    """For a function that is `x` above zero, and has the derivative `below` under it."""
    keeps_sign = (scalar(parameter) or 0) > 0
    above = _gate(grad, y if keeps_sign else x)
    return above + (grad - above) * below


def _hard_swish_gradient(grad: Node, y: Node, x: Node) -> Node:
    below_three = _gate(grad, 3 - x)
    return _gate(below_three, x + 3) * (x / 3 + 0.5) + (grad - below_three)


def _swish_gradient(grad: Node, y: Node, x: Node) -> Node:
    sigmoid = apply("sigmoid", x)
    return grad * sigmoid * (1 + x * (1 - sigmoid))


def _mish_gradient(grad: Node, y: Node, x: Node) -> Node:
    tanh = apply("tanh", apply("softplus", x))
    return grad * (tanh + x * (1 - tanh * tanh) * apply("sigmoid", x))


def _gelu_gradient(grad: Node, y: Node, x: Node) -> Node:
    density = apply("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return grad * (apply("erf", x * math.sqrt(0.5)) * 0.5 + 0.5 + x * density)


def _base_gradient(grad: Node, y: Node, base: Node, exponent: Node) -> Node:
    lowered = where(apply("equal", exponent, 0), 1, exponent - 1)
    return grad * exponent * apply("power", base, lowered)


def _exponent_gradient(grad: Node, y: Node, base: Node, exponent: Node) -> Node:
    positive_base = where(apply("greater", base, 0), base, 1)
    return _gate(grad * y * apply("log", positive_base), base)


def _divisor_gradient(grad: Node, y: Node, dividend: Node, divisor: Node) -> Node:
    return grad * apply("rint", (y - dividend) / divisor)


def _truncating_divide(a: Array, b: Array, out: Array) -> None:
    np.floor_divide(a - np.fmod(a, b), b, out=out)


def _from_numpy(name: str, kinds: str, *derivatives: Derivative) -> Elementwise:
    return Elementwise(name, kinds, getattr(np, name), derivatives)


def _comparison(name: str, kinds: str) -> Elementwise:
    return Elementwise(name, kinds, getattr(np, name), is_comparison=True)


def _not_in_numpy(name: str, *derivatives: Derivative) -> Elementwise:
    return Elementwise(name, "f", None, derivatives)


_ARITHMETIC = [
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    # On a tie, the first input takes all of the gradient.
    _from_numpy(
        "maximum",
        "biuf",
        lambda g, y, a, b: g - _gate(g, b - a),
        lambda g, y, a, b: _gate(g, b - a),
    ),
    _from_numpy(
        "minimum",
        "biuf",
        lambda g, y, a, b: g - _gate(g, a - b),
        lambda g, y, a, b: _gate(g, a - b),
    ),
    _from_numpy("power", "iuf", _base_gradient, _exponent_gradient),
    _from_numpy("remainder", "iuf", lambda g, y, a, b: g, _divisor_gradient),
    _from_numpy("fmod", "iuf", lambda g, y, a, b: g, _divisor_gradient),
    _from_numpy("absolute", "iuf", lambda g, y, x: _gate(g, x) - _gate(g, -x)),
    # The first input where the second is above zero, and zero elsewhere.
    _not_in_numpy("gate", lambda g, y, a, b: _gate(g, b)),
]
_ACTIVATIONS = [
    _not_in_numpy("relu", lambda g, y, x: _gate(g, y)),
    _not_in_numpy("relu6", lambda g, y, x: _gate(_gate(g, y), 6 - y)),
    _not_in_numpy(
        "leaky_relu",
        lambda g, y, x, slope: _two_sided_gradient(g, y, x, slope, slope),
        lambda g, y, x, slope: g * apply("minimum", x, 0),
    ),
    _not_in_numpy(
        "elu",
        lambda g, y, x, scale: _two_sided_gradient(g, y, x, scale, y + scale),
        lambda g, y, x, scale: g * apply("expm1", apply("minimum", x, 0)),
    ),
    _not_in_numpy("sigmoid", lambda g, y, x: g * y * (1 - y)),
    _not_in_numpy("tanh", lambda g, y, x: g * (1 - y * y)),
    _not_in_numpy("swish", _swish_gradient),
    _not_in_numpy("hard_swish", _hard_swish_gradient),
    _not_in_numpy("mish", _mish_gradient),
    _not_in_numpy("gelu", _gelu_gradient),
    _not_in_numpy("softplus", lambda g, y, x: g * apply("sigmoid", x)),
]
_TRANSCENDENTAL = [
    _not_in_numpy("erf", lambda g, y, x: g * apply("exp", -x * x) * (2 / math.sqrt(math.pi))),
    _from_numpy("sqrt", "f", lambda g, y, x: g * 0.5 / y),
    _from_numpy("exp", "f", lambda g, y, x: g * y),
    _from_numpy("expm1", "f", lambda g, y, x: g * apply("exp", x)),
    _from_numpy("log", "f", lambda g, y, x: g / x),
    _from_numpy("log1p", "f", lambda g, y, x: g / (x + 1)),
    _from_numpy("sin", "f", lambda g, y, x: g * apply("cos", x)),
    _from_numpy("cos", "f", lambda g, y, x: -g * apply("sin", x)),
    _from_numpy("tan", "f", lambda g, y, x: g * (1 + y * y)),
    _from_numpy("sinh", "f", lambda g, y, x: g * apply("cosh", x)),
    _from_numpy("cosh", "f", lambda g, y, x: g * apply("sinh", x)),
    _from_numpy("arcsin", "f", lambda g, y, x: g / apply("sqrt", 1 - x * x)),
    _from_numpy("arccos", "f", lambda g, y, x: -g / apply("sqrt", 1 - x * x)),
    _from_numpy("arctan", "f", lambda g, y, x: g / (1 + x * x)),
    _from_numpy("arcsinh", "f", lambda g, y, x: g / apply("sqrt", x * x + 1)),
    _from_numpy("arccosh", "f", lambda g, y, x: g / apply("sqrt", x * x - 1)),
    _from_numpy("arctanh", "f", lambda g, y, x: g / (1 - x * x)),
]
# These are flat wherever they have a derivative, so no gradient passes them.
_PIECEWISE_CONSTANT = [
    *(_from_numpy(name, "f") for name in ("floor", "ceil", "rint")),
    *(_from_numpy(name, "iuf") for name in ("sign", "floor_divide")),
    *(_from_numpy(f"logical_{name}", "b") for name in ("and", "or", "xor", "not")),
    *(_comparison(name, "f") for name in ("isnan", "isinf")),
    *(_comparison(name, "iuf") for name in ("less", "less_equal", "greater", "greater_equal")),
    *(_from_numpy(f"bitwise_{name}", "iu") for name in ("and", "or", "xor", "not")),
    *(_from_numpy(f"{side}_shift", "iu") for side in ("left", "right")),
    _comparison("equal", ""),
    Elementwise("truncating_divide", "iu", _truncating_divide),
]

FUNCTIONS = {
    op.function: op for op in (*_ARITHMETIC, *_ACTIVATIONS, *_TRANSCENDENTAL, *_PIECEWISE_CONSTANT)
}
