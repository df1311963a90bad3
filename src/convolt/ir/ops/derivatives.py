"""The gradient of each element-wise function, before it is summed over any broadcast axes.

Where the result tells as much as the input, a rule reads the result. A layer can then apply the
function as it stores, and keep nothing else.
"""

import math
from collections.abc import Callable

from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, scalar, where

# Takes the gradient, the result and the inputs.
Derivative = Callable[..., Node]


def _gate(grad: Node, condition: Node) -> Node:
    return apply("gate", grad, condition)


def _two_sided(grad: Node, y: Node, x: Node, parameter: Node, below: Node) -> Node:
    above = _gate(grad, y if (scalar(parameter) or 0) > 0 else x)
    return above + (grad - above) * below


def _hard_swish(grad: Node, y: Node, x: Node) -> Node:
    low = _gate(grad, 3 - x)
    return _gate(low, x + 3) * (x / 3 + 0.5) + (grad - low)


def _swish(grad: Node, y: Node, x: Node) -> Node:
    share = apply("sigmoid", x)
    return grad * share * (1 + x * (1 - share))


def _mish(grad: Node, y: Node, x: Node) -> Node:
    share = apply("tanh", apply("softplus", x))
    return grad * (share + x * (1 - share * share) * apply("sigmoid", x))


def _gelu(grad: Node, y: Node, x: Node) -> Node:
    density = apply("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return grad * (apply("erf", x * math.sqrt(0.5)) * 0.5 + 0.5 + x * density)


def _by_base(grad: Node, y: Node, a: Node, b: Node) -> Node:
    return grad * b * apply("power", a, where(apply("equal", b, 0), 1, b - 1))


def _by_exponent(grad: Node, y: Node, a: Node, b: Node) -> Node:
    return _gate(grad * y * apply("log", where(apply("greater", a, 0), a, 1)), a)


# One for each input. A function that is missing here is flat wherever it has a slope.
DERIVATIVES: dict[str, tuple[Derivative, ...]] = {
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "subtract": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    # On a tie the first input takes it all.
    "maximum": (lambda g, y, a, b: g - _gate(g, b - a), lambda g, y, a, b: _gate(g, b - a)),
    "minimum": (lambda g, y, a, b: g - _gate(g, a - b), lambda g, y, a, b: _gate(g, a - b)),
    "gate": (lambda g, y, a, b: _gate(g, b),),
    "power": (_by_base, _by_exponent),
    "remainder": (lambda g, y, a, b: g, lambda g, y, a, b: g * apply("rint", (y - a) / b)),
    "fmod": (lambda g, y, a, b: g, lambda g, y, a, b: g * apply("rint", (y - a) / b)),
    "relu": (lambda g, y, x: _gate(g, y),),
    "relu6": (lambda g, y, x: _gate(_gate(g, y), 6 - y),),
    "leaky_relu": (
        lambda g, y, x, slope: _two_sided(g, y, x, slope, slope),
        lambda g, y, x, slope: g * apply("minimum", x, 0),
    ),
    "elu": (
        lambda g, y, x, scale: _two_sided(g, y, x, scale, y + scale),
        lambda g, y, x, scale: g * apply("expm1", apply("minimum", x, 0)),
    ),
    "sigmoid": (lambda g, y, x: g * y * (1 - y),),
    "tanh": (lambda g, y, x: g * (1 - y * y),),
    "swish": (_swish,),
    "hard_swish": (_hard_swish,),
    "mish": (_mish,),
    "gelu": (_gelu,),
    "softplus": (lambda g, y, x: g * apply("sigmoid", x),),
    "absolute": (lambda g, y, x: _gate(g, x) - _gate(g, -x),),
    "erf": (lambda g, y, x: g * apply("exp", -x * x) * (2 / math.sqrt(math.pi)),),
    "sqrt": (lambda g, y, x: g * 0.5 / y,),
    "exp": (lambda g, y, x: g * y,),
    "expm1": (lambda g, y, x: g * apply("exp", x),),
    "log": (lambda g, y, x: g / x,),
    "log1p": (lambda g, y, x: g / (x + 1),),
    "sin": (lambda g, y, x: g * apply("cos", x),),
    "cos": (lambda g, y, x: -g * apply("sin", x),),
    "tan": (lambda g, y, x: g * (1 + y * y),),
    "sinh": (lambda g, y, x: g * apply("cosh", x),),
    "cosh": (lambda g, y, x: g * apply("sinh", x),),
    "arcsin": (lambda g, y, x: g / apply("sqrt", 1 - x * x),),
    "arccos": (lambda g, y, x: -g / apply("sqrt", 1 - x * x),),
    "arctan": (lambda g, y, x: g / (1 + x * x),),
    "arcsinh": (lambda g, y, x: g / apply("sqrt", x * x + 1),),
    "arccosh": (lambda g, y, x: g / apply("sqrt", x * x - 1),),
    "arctanh": (lambda g, y, x: g / (1 - x * x),),
}
