"""The builders of TensorFlow's element-wise ops, by op type."""

from collections.abc import Callable
from functools import partial

import numpy as np

from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, cast, rounded
from convolt.ir.ops.host_functions import HostFunction
from convolt.ir.ops.normalization import power


def _check_divisors(divisors: Array) -> Array:
    if not divisors.all():
        raise ValueError("an integer is divided by zero")
    return divisors


def _checked_division(function: str, x: Node, y: Node) -> Node:
    if y.dtype.kind != "f":
        y = HostFunction(_check_divisors, (y.dtype, y.sizes))(y)
    return apply(function, x, y)


def true_divide(x: Node, y: Node) -> Node:
    """Divides as Python 3 does: integers give floats."""
    if x.dtype.kind in "iu":
        dtype = np.result_type(x.dtype, np.float32)
        x, y = cast(x, dtype), cast(y, dtype)
    return x / y


def classic_divide(x: Node, y: Node) -> Node:
    """Divides as Python 2 does: integers give integers, rounded down."""
    return x / y if x.dtype.kind == "f" else _checked_division("floor_divide", x, y)


def c_divide(x: Node, y: Node) -> Node:
    """Divides as C does: integers give integers, rounded towards zero."""
    return x / y if x.dtype.kind == "f" else _checked_division("truncating_divide", x, y)


BUILDERS: dict[str, Callable[..., Node]] = {
    "Abs": partial(apply, "absolute"),
    "Acos": partial(apply, "arccos"),
    "Add": partial(apply, "add"),
    "Asin": partial(apply, "arcsin"),
    "Atan": partial(apply, "arctan"),
    "Ceil": partial(apply, "ceil"),
    "Cos": partial(apply, "cos"),
    "Equal": partial(apply, "equal"),
    "Erf": partial(apply, "erf"),
    "Exp": partial(apply, "exp"),
    "Floor": partial(apply, "floor"),
    "FloorDiv": partial(_checked_division, "floor_divide"),
    "FloorMod": partial(_checked_division, "remainder"),
    "Greater": partial(apply, "greater"),
    "GreaterEqual": partial(apply, "greater_equal"),
    "IsFinite": lambda x: apply("less", apply("absolute", rounded(x)), np.inf),
    "IsInf": partial(apply, "isinf"),
    "IsNan": partial(apply, "isnan"),
    "Less": partial(apply, "less"),
    "LessEqual": partial(apply, "less_equal"),
    "Log": partial(apply, "log"),
    "Log1p": partial(apply, "log1p"),
    "LogicalAnd": partial(apply, "logical_and"),
    "LogicalNot": partial(apply, "logical_not"),
    "LogicalOr": partial(apply, "logical_or"),
    "LogicalXor": partial(apply, "logical_xor"),
    "Maximum": partial(apply, "maximum"),
    "Minimum": partial(apply, "minimum"),
    "Mul": partial(apply, "multiply"),
    "Neg": lambda x: -x,
    "NotEqual": lambda x, y: apply("logical_not", apply("equal", x, y)),
    "Pow": power,
    "RealDiv": partial(apply, "divide"),
    "Reciprocal": lambda x: 1 / x,
    "Round": lambda x: x if x.dtype.kind in "iu" else apply("rint", x),
    "Rsqrt": lambda x: 1 / apply("sqrt", x),
    "Sigmoid": partial(apply, "sigmoid"),
    "Sign": partial(apply, "sign"),
    "Sin": partial(apply, "sin"),
    "Sqrt": partial(apply, "sqrt"),
    "Square": lambda x: x * x,
    "SquaredDifference": lambda x, y: (x - y) * (x - y),
    "Sub": partial(apply, "subtract"),
    "Tan": partial(apply, "tan"),
    "Tanh": partial(apply, "tanh"),
}
