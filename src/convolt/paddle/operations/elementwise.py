"""Functions that work element by element."""

from typing import Any

import numpy as np

from convolt.paddle.building import Name, apply, operands
from convolt.paddle.eager import AnyTensor


def unary(function: str, x: AnyTensor, name: Name = None, **settings: Any) -> AnyTensor:
    """Applies one of the functions in `primitives.activations.FUNCTIONS`."""
    return apply("unary", x, name=name, function=function, **settings)


def activated(x: AnyTensor, act: str | None, name: Name = None) -> AnyTensor:
    """Applies a layer's `act` argument, which is the name of an activation or None."""
    if act is None:
        return x
    if not isinstance(act, str):
        raise TypeError(f"act is {act!r}, expected the name of an activation")
    return unary(act, x, name)


def _binary(function: str, x: AnyTensor | float, y: AnyTensor | float, name: Name) -> AnyTensor:
    return apply("binary", *operands(x, y), name=name, function=function)


def abs(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("abs", x, name)


def exp(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("exp", x, name)


def log(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("log", x, name)


def sqrt(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("sqrt", x, name)


def square(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("square", x, name)


def sin(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("sin", x, name)


def cos(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("cos", x, name)


def tanh(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("tanh", x, name)


def floor(x: AnyTensor, name: Name = None) -> AnyTensor:
    return unary("floor", x, name)


def add(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("add", x, y, name)


def subtract(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("subtract", x, y, name)


def multiply(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("multiply", x, y, name)


def divide(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("divide", x, y, name)


def pow(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("power", x, y, name)


def maximum(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("maximum", x, y, name)


def minimum(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("minimum", x, y, name)


def equal(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("equal", x, y, name)


def not_equal(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("not_equal", x, y, name)


def less_than(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("less", x, y, name)


def less_equal(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("less_equal", x, y, name)


def greater_than(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("greater", x, y, name)


def greater_equal(x: AnyTensor | float, y: AnyTensor | float, name: Name = None) -> AnyTensor:
    return _binary("greater_equal", x, y, name)


def neg(x: AnyTensor, name: Name = None) -> AnyTensor:
    return multiply(x, -1, name)


def scale(
    x: AnyTensor,
    scale: Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: Name = None,
) -> AnyTensor:
    if bias_after_scale:
        return activated(add(multiply(x, scale), bias, name), act, name)
    return activated(multiply(add(x, bias), scale, name), act, name)


def clip(x: AnyTensor, min: Any = None, max: Any = None, name: Name = None) -> AnyTensor:
    if min is not None:
        x = maximum(x, min, name)
    if max is not None:
        x = minimum(x, max, name)
    return x


def where(
    condition: AnyTensor, x: AnyTensor | float, y: AnyTensor | float, name: Name = None
) -> AnyTensor:
    return apply("select", condition, *operands(x, y), name=name)


def cast(x: AnyTensor, dtype: Any) -> AnyTensor:
    return apply("cast", x, dtype=np.dtype(dtype).name)
