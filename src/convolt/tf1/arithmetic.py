"""Element-wise functions, and the matrix product."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.ir.node import Node
from convolt.ir.ops import elementwise, views
from convolt.ir.ops.elementwise import apply
from convolt.tf1.elementwise import classic_divide, true_divide
from convolt.tf1.matrices import MatrixProduct
from convolt.tf1.tensor_shapes import TensorShape
from convolt.tf1.tensors import (
    Tensor,
    add_binary_op,
    add_matmul_op,
    add_op,
    add_unary_op,
    convert,
    convert_alike,
)

__all__ = [
    "abs", "acos", "add", "add_n", "asin", "atan", "ceil", "clip_by_value", "cos", "div", "divide",
    "equal", "erf", "exp", "floor", "floordiv", "floormod", "greater", "greater_equal", "is_finite",
    "is_inf", "is_nan", "less", "less_equal", "log", "log1p", "logical_and", "logical_not",
    "logical_or", "logical_xor", "matmul", "maximum", "minimum", "mod", "multiply", "negative",
    "not_equal", "pow", "realdiv", "reciprocal", "round", "rsqrt", "scalar_mul", "sigmoid", "sign",
    "sin", "sqrt", "square", "squared_difference", "subtract", "tan", "tanh", "truediv", "where",
    "where_v2",
]  # fmt: skip


def _unary(op_type: str) -> Callable[..., Tensor]:
    def function(x: Any, name: str | None = None) -> Tensor:
        return add_unary_op(op_type, name, x)

    return function


def _binary(
    op_type: str, default_name: str | None = None, build: Callable[..., Node] | None = None
) -> Callable[..., Tensor]:
    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        return add_binary_op(op_type, name or default_name, x, y, build)

    return function


abs = _unary("Abs")
acos = _unary("Acos")
asin = _unary("Asin")
atan = _unary("Atan")
ceil = _unary("Ceil")
cos = _unary("Cos")
erf = _unary("Erf")
exp = _unary("Exp")
floor = _unary("Floor")
is_finite = _unary("IsFinite")
is_inf = _unary("IsInf")
is_nan = _unary("IsNan")
log = _unary("Log")
log1p = _unary("Log1p")
logical_not = _unary("LogicalNot")
negative = _unary("Neg")
reciprocal = _unary("Reciprocal")
round = _unary("Round")
rsqrt = _unary("Rsqrt")
sigmoid = _unary("Sigmoid")
sign = _unary("Sign")
sin = _unary("Sin")
sqrt = _unary("Sqrt")
square = _unary("Square")
tan = _unary("Tan")
tanh = _unary("Tanh")

add = _binary("Add")
div = _binary("RealDiv", "div", classic_divide)
divide = truediv = _binary("RealDiv", "truediv", true_divide)
floordiv = _binary("FloorDiv", "floordiv")
floormod = mod = _binary("FloorMod")
equal = _binary("Equal")
greater = _binary("Greater")
greater_equal = _binary("GreaterEqual")
less = _binary("Less")
less_equal = _binary("LessEqual")
logical_and = _binary("LogicalAnd")
logical_or = _binary("LogicalOr")
logical_xor = _binary("LogicalXor")
maximum = _binary("Maximum")
minimum = _binary("Minimum")
multiply = _binary("Mul")
not_equal = _binary("NotEqual")
pow = _binary("Pow")
realdiv = _binary("RealDiv")
squared_difference = _binary("SquaredDifference")
subtract = _binary("Sub")


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Tensor:
    convert(scalar).shape.assert_has_rank(0)
    return multiply(scalar, convert(x), name)


def add_n(inputs: Any, name: str | None = None) -> Tensor:
    def build(first: Node, *others: Node) -> Node:
        return sum((views.ensure_shape(node, first.shape) for node in others), first)

    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError(f"inputs is {inputs!r}, expected a list of at least one tensor")
    return add_op("AddN", name, build, convert_alike(*inputs))


def clip_by_value(
    t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None
) -> Tensor:
    def build(x: Node, low: Node, high: Node) -> Node:
        return apply("maximum", apply("minimum", x, high), low)

    inputs = convert_alike(convert(t), clip_value_min, clip_value_max)
    return add_op("Maximum", name or "clip_by_value", build, inputs)


def _selection_inputs(condition: Any, x: Any, y: Any) -> list[Tensor]:
    if x is None or y is None:
        raise NotImplementedError("where: convolt offers only the form with both x and y")
    return [*convert_alike(x, y), convert(condition, np.dtype(bool))]


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Nothing is broadcast, but a vector of conditions picks whole rows."""

    def build(x: Node, y: Node, mask: Node) -> Node:
        picks_rows = mask.rank == 1 and x.rank > 1
        if picks_rows:
            rows = TensorShape(x.shape)[:1].sizes
            mask = views.along_axis(views.ensure_shape(mask, rows), 0, x.rank)
        elif mask.rank > 0:
            mask = views.ensure_shape(mask, x.shape)
        return elementwise.where(mask, x, views.ensure_shape(y, x.shape))

    inputs = _selection_inputs(condition, x, y)
    return add_op("Select", name, build, inputs, inputs[0].node.shape)


def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    def build(x: Node, y: Node, mask: Node) -> Node:
        return elementwise.where(mask, x, y)

    return add_op("SelectV2", name, build, _selection_inputs(condition, x, y))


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
    product = MatrixProduct(transpose_a or adjoint_a, transpose_b or adjoint_b)
    return add_matmul_op(product, name, a, b)
