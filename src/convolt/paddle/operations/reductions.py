"""Functions that reduce along axes, and the matrix product."""

from typing import Any

from convolt.paddle.building import Name, apply
from convolt.paddle.eager import AnyTensor
from convolt.paddle.operations.elementwise import cast


def reduce(function: str, x: AnyTensor, axis: Any, keepdim: bool, name: Name) -> AnyTensor:
    """Reduces with "add", "mean", "maximum" or "minimum"."""
    return apply("reduce", x, name=name, function=function, axis=axis, keeps=keepdim)


def mean(x: AnyTensor, axis: Any = None, keepdim: bool = False, name: Name = None) -> AnyTensor:
    return reduce("mean", x, axis, keepdim, name)


def max(x: AnyTensor, axis: Any = None, keepdim: bool = False, name: Name = None) -> AnyTensor:
    return reduce("maximum", x, axis, keepdim, name)


def min(x: AnyTensor, axis: Any = None, keepdim: bool = False, name: Name = None) -> AnyTensor:
    return reduce("minimum", x, axis, keepdim, name)


def sum(
    x: AnyTensor, axis: Any = None, dtype: Any = None, keepdim: bool = False, name: Name = None
) -> AnyTensor:
    if dtype is None:
        return reduce("add", x, axis, keepdim, name)
    # The second cast undoes the widening of a sum of integers to int64.
    return cast(reduce("add", cast(x, dtype), axis, keepdim, name), dtype)


def argmax(
    x: AnyTensor, axis: Any = None, keepdim: bool = False, dtype: Any = "int64", name: Name = None
) -> AnyTensor:
    return cast(apply("arg_extreme", x, name=name, axis=axis, keeps=keepdim, largest=True), dtype)


def argmin(
    x: AnyTensor, axis: Any = None, keepdim: bool = False, dtype: Any = "int64", name: Name = None
) -> AnyTensor:
    return cast(apply("arg_extreme", x, name=name, axis=axis, keeps=keepdim, largest=False), dtype)


def matmul(
    x: AnyTensor,
    y: AnyTensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: Name = None,
) -> AnyTensor:
    return apply("matmul", x, y, name=name, flips=(transpose_x, transpose_y))
