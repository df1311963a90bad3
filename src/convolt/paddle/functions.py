"""The functions that stand directly in `paddle`. Those that make a new tensor are defined here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convolt.arguments import whole_number, whole_numbers
from convolt.compat.refusals import refuse_arguments
from convolt.paddle.building import Name, apply, as_array, constant_variable, create
from convolt.paddle.modes import in_static_mode, process_state
from convolt.paddle.operations.elementwise import (
    abs,
    add,
    cast,
    clip,
    cos,
    divide,
    equal,
    exp,
    floor,
    greater_equal,
    greater_than,
    less_equal,
    less_than,
    log,
    maximum,
    minimum,
    multiply,
    neg,
    not_equal,
    pow,
    scale,
    sin,
    sqrt,
    square,
    subtract,
    tanh,
    where,
)
from convolt.paddle.operations.reductions import argmax, argmin, matmul, max, mean, min, sum
from convolt.paddle.operations.shapes import (
    concat,
    flatten,
    gather,
    reshape,
    split,
    squeeze,
    stack,
    topk,
    transpose,
    unsqueeze,
)
from convolt.paddle.places import checked_place
from convolt.paddle.primitives import Call
from convolt.paddle.programs import default_main_program
from convolt.paddle.tensors import Tensor

__all__ = [
    "abs", "add", "argmax", "argmin", "assign", "cast", "clip", "concat", "cos", "divide", "equal",
    "exp", "flatten", "floor", "full", "full_like", "gather", "greater_equal", "greater_than",
    "less_equal", "less_than", "log", "matmul", "max", "maximum", "mean", "min", "minimum",
    "multiply", "neg", "not_equal", "ones", "ones_like", "pow", "rand", "randint", "randn",
    "reshape", "scale", "sin", "split", "sqrt", "square", "squeeze", "stack", "subtract", "sum",
    "tanh", "to_tensor", "topk", "transpose", "unsqueeze", "where", "zeros", "zeros_like",
]  # fmt: skip


@in_static_mode
def data(name: str, shape: Sequence[int | None], dtype: Any = None, lod_level: int = 0) -> Tensor:
    """`static.data`: declares an input of the default program. None and -1 are unknown sizes."""
    refuse_arguments("data", lod_level=lod_level or None)
    if not isinstance(name, str) or not isinstance(shape, list | tuple):
        raise TypeError(f"name is {name!r} and shape is {shape!r}, expected a string and a list")
    sizes = tuple(
        None if size in (None, -1) else whole_number("a size", size, minimum=0) for size in shape
    )
    variable = default_main_program().declare(Tensor(np.dtype(dtype or "float32"), sizes, name))
    variable.is_data = True
    variable.checks_feed = True
    return variable


def to_tensor(
    data: Any, dtype: Any = None, place: object = None, stop_gradient: bool = True
) -> Tensor:
    checked_place(place)
    array = as_array(data, dtype)
    tensor = constant_variable(array, Tensor) if process_state.is_static else Tensor.holding(array)
    tensor.stop_gradient = stop_gradient
    return tensor


def assign(x: Any) -> Tensor:
    return x.clone() if isinstance(x, Tensor) else to_tensor(x)


def full(shape: Sequence[int], fill_value: float, dtype: Any = None, name: Name = None) -> Tensor:
    settings = {
        "values": fill_value,
        "shape": whole_numbers("shape", shape),
        "dtype": np.dtype(dtype or "float32").name,
    }
    return create(Call.of("full", settings), Tensor, name)


def zeros(shape: Sequence[int], dtype: Any = None, name: Name = None) -> Tensor:
    return full(shape, 0, dtype, name)


def ones(shape: Sequence[int], dtype: Any = None, name: Name = None) -> Tensor:
    return full(shape, 1, dtype, name)


def full_like(x: Tensor, fill_value: float, dtype: Any = None, name: Name = None) -> Tensor:
    return apply("full_like", cast(x, dtype or x.dtype), name=name, value=fill_value).detach()


def zeros_like(x: Tensor, dtype: Any = None, name: Name = None) -> Tensor:
    return full_like(x, 0, dtype, name)


def ones_like(x: Tensor, dtype: Any = None, name: Name = None) -> Tensor:
    return full_like(x, 1, dtype, name)


def _random_tensor(values: Any, dtype: Any) -> Tensor:
    if process_state.is_static:
        raise NotImplementedError("convolt offers random tensors only in eager mode")
    return Tensor.holding(np.asarray(values, dtype))


def rand(shape: Sequence[int], dtype: Any = None, name: Name = None) -> Tensor:
    return _random_tensor(process_state.generator.random(shape, np.float32), dtype or "float32")


def randn(shape: Sequence[int], dtype: Any = None, name: Name = None) -> Tensor:
    return _random_tensor(process_state.generator.standard_normal(shape), dtype or "float32")


def randint(
    low: int = 0, high: int | None = None, shape: Sequence[int] = (1,), dtype: Any = None
) -> Tensor:
    return _random_tensor(process_state.generator.integers(low, high, shape), dtype or "int64")
