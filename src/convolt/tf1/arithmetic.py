"""Functions that are applied cell by cell, and the matrix product."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node
from convolt.ir.ops import elementwise, matrix, views
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.host_functions import HostFunction
from convolt.ir.ops.normalization import power
from convolt.tf1.building import operation
from convolt.tf1.conversion import alike, convert
from convolt.tf1.tensors import Tensor

__all__ = [
    "abs", "acos", "add", "add_n", "asin", "atan", "ceil", "clip_by_value", "cos", "div", "divide",
    "equal", "erf", "exp", "floor", "floordiv", "floormod", "greater", "greater_equal", "is_finite",
    "is_inf", "is_nan", "less", "less_equal", "log", "log1p", "logical_and", "logical_not",
    "logical_or", "logical_xor", "matmul", "maximum", "minimum", "mod", "multiply", "negative",
    "not_equal", "pow", "realdiv", "reciprocal", "round", "rsqrt", "scalar_mul", "sigmoid", "sign",
    "sin", "sqrt", "square", "squared_difference", "subtract", "tan", "tanh", "truediv", "where",
    "where_v2",
]  # fmt: skip

Rule = Callable[..., Node] | str
"""A builder, or the name of one of the engine's functions."""


def _builder(rule: Rule) -> Callable[..., Node]:
    return functools.partial(apply, rule) if isinstance(rule, str) else rule


def unary(kind: str, rule: Rule) -> Callable[..., Tensor]:
    def function(x: Any, name: str | None = None) -> Tensor:
        return operation(kind, name, _builder(rule), [convert(x)])

    return function


def _binary(kind: str, rule: Rule, default_name: str | None = None) -> Callable[..., Tensor]:
    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        first, second = alike(x, y)
        shape = shapes.broadcast(first.node.shape, second.node.shape)
        return operation(kind, name or default_name, _builder(rule), [first, second], shape)

    return function


def _without_zeros(divisors: Any) -> Any:
    if not divisors.all():
        raise ValueError("an integer is divided by zero")
    return divisors


def _floored(function: str, x: Node, y: Node) -> Node:
    checked = y if y.dtype.kind == "f" else HostFunction(_without_zeros, (y.dtype, y.sizes))(y)
    return apply(function, x, checked)


def _true_quotient(x: Node, y: Node) -> Node:
    if x.dtype.kind in "iu":
        x, y = (elementwise.cast(one, np.result_type(x.dtype, np.float32)) for one in (x, y))
    return x / y


def _quotient(x: Node, y: Node) -> Node:
    return x / y if x.dtype.kind == "f" else _floored("floor_divide", x, y)


def _on_floats(function: str) -> Rule:
    """One that leaves whole numbers as they are."""
    return lambda x: x if x.dtype.kind in "iu" else apply(function, x)


abs, sign, negative = unary("Abs", "absolute"), unary("Sign", "sign"), unary("Neg", Node.__neg__)
square, sqrt = unary("Square", lambda x: x * x), unary("Sqrt", "sqrt")
rsqrt = unary("Rsqrt", lambda x: 1 / apply("sqrt", x))
reciprocal = unary("Reciprocal", lambda x: 1 / x)
exp, log, log1p = unary("Exp", "exp"), unary("Log", "log"), unary("Log1p", "log1p")
sin, cos, tan = unary("Sin", "sin"), unary("Cos", "cos"), unary("Tan", "tan")
asin, acos, atan = unary("Asin", "arcsin"), unary("Acos", "arccos"), unary("Atan", "arctan")
sigmoid, tanh, erf = unary("Sigmoid", "sigmoid"), unary("Tanh", "tanh"), unary("Erf", "erf")
floor, ceil = unary("Floor", "floor"), unary("Ceil", "ceil")
round = unary("Round", _on_floats("rint"))
is_nan, is_inf = unary("IsNan", "isnan"), unary("IsInf", "isinf")
is_finite = unary(
    "IsFinite", lambda x: apply("less", apply("absolute", elementwise.rounded(x)), np.inf)
)
logical_not = unary("LogicalNot", "logical_not")

add, subtract = _binary("Add", "add"), _binary("Sub", "subtract")
multiply = _binary("Mul", "multiply")
divide = truediv = _binary("RealDiv", _true_quotient, "truediv")
realdiv, div = _binary("RealDiv", "divide"), _binary("RealDiv", _quotient, "div")
floordiv = _binary("FloorDiv", functools.partial(_floored, "floor_divide"), "floordiv")
mod = floormod = _binary("FloorMod", functools.partial(_floored, "remainder"))
pow = _binary("Pow", power)
maximum, minimum = _binary("Maximum", "maximum"), _binary("Minimum", "minimum")
squared_difference = _binary("SquaredDifference", lambda x, y: (x - y) * (x - y))
equal = _binary("Equal", "equal")
not_equal = _binary("NotEqual", lambda x, y: apply("logical_not", apply("equal", x, y)))
less, less_equal = _binary("Less", "less"), _binary("LessEqual", "less_equal")
greater, greater_equal = _binary("Greater", "greater"), _binary("GreaterEqual", "greater_equal")
logical_and, logical_or = _binary("LogicalAnd", "logical_and"), _binary("LogicalOr", "logical_or")
logical_xor = _binary("LogicalXor", "logical_xor")


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Tensor:
    convert(scalar).shape.assert_has_rank(0)
    return multiply(scalar, convert(x), name)


def add_n(inputs: Any, name: str | None = None) -> Tensor:
    def build(first: Node, *others: Node) -> Node:
        return sum((views.ensure_shape(node, first.shape) for node in others), first)

    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError(f"inputs is {inputs!r}, expected a list of at least one tensor")
    return operation("AddN", name, build, alike(*inputs))


def clip_by_value(
    t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None
) -> Tensor:
    def build(x: Node, low: Node, high: Node) -> Node:
        return apply("maximum", apply("minimum", x, high), low)

    inputs = alike(convert(t), clip_value_min, clip_value_max)
    return operation("Maximum", name or "clip_by_value", build, inputs)


def _selection(kind: str, name: str | None, build: Any, condition: Any, *values: Any) -> Tensor:
    if any(value is None for value in values):
        raise NotImplementedError("where: convolt offers only the form with both x and y")
    inputs = [*alike(*values), convert(condition, np.dtype(bool))]
    return operation(kind, name, build, inputs, inputs[0].node.shape if kind == "Select" else None)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Nothing is broadcast, but a vector of conditions picks whole rows."""

    def build(x: Node, y: Node, chosen: Node) -> Node:
        if chosen.rank == 1 and x.rank > 1:
            chosen = views.along_axis(
                views.ensure_shape(chosen, x.shape and x.shape[:1]), 0, x.rank
            )
        elif chosen.rank:
            chosen = views.ensure_shape(chosen, x.shape)
        return elementwise.where(chosen, x, views.ensure_shape(y, x.shape))

    return _selection("Select", name, build, condition, x, y)


def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    return _selection("SelectV2", name, lambda x, y, c: elementwise.where(c, x, y), condition, x, y)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The hints that a matrix has many zeros change nothing."""
    flips = transpose_a or adjoint_a, transpose_b or adjoint_b

    def flipped(x: Node, flips: bool) -> Node:
        if x.rank < 2:
            raise ShapeError(f"an input has shape {shapes.describe(x.shape)}, expected a matrix")
        return matrix.matrix_transpose(x) if flips else x

    def build(*nodes: Node) -> Node:
        return matrix.matmul(*map(flipped, nodes, flips))

    first, second = inputs = alike(a, b)
    batch = shapes.broadcast(first.shape[:-2].sizes, second.shape[:-2].sizes)
    sizes = first.shape[-1 if flips[0] else -2], second.shape[-2 if flips[1] else -1]
    if batch is None and 2 in (first.shape.ndims, second.shape.ndims):
        batch = ()  # as in TensorFlow, which then takes both for matrices
    shape = None if batch is None else (*batch, *(size.value for size in sizes))
    return operation("MatMul", name, build, inputs, shape)
