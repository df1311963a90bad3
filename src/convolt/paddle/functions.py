"""The functions on tensors that stand directly in `paddle`."""

import builtins
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convolt.arguments import whole_numbers
from convolt.paddle.building import apply, apply_all, as_array, constant, operands
from convolt.paddle.modes import process
from convolt.paddle.places import checked_place
from convolt.paddle.primitives import Call
from convolt.paddle.tensors import Tensor

__all__ = [
    "abs", "add", "argmax", "argmin", "assign", "cast", "clip", "concat", "cos", "divide", "equal",
    "exp", "flatten", "floor", "full", "full_like", "greater_equal", "greater_than", "less_equal",
    "less_than", "log", "matmul", "max", "maximum", "mean", "min", "minimum", "multiply", "neg",
    "not_equal", "ones", "ones_like", "pow", "rand", "randint", "randn", "reshape", "scale", "sin",
    "split", "sqrt", "square", "squeeze", "stack", "subtract", "sum", "tanh", "to_tensor",
    "transpose", "unsqueeze", "where", "zeros", "zeros_like",
]  # fmt: skip

Name = str | None


def to_tensor(
    data: Any, dtype: Any = None, place: object = None, stop_gradient: bool = True
) -> Tensor:
    checked_place(place)
    tensor = constant(as_array(data, dtype), static=process.is_static)
    tensor.stop_gradient = stop_gradient
    return tensor


def full(shape: Sequence[int], fill_value: float, dtype: Any = None, name: Name = None) -> Tensor:
    sizes, kind = whole_numbers("shape", shape), np.dtype(dtype or "float32").name
    return apply("full", name=name, values=fill_value, shape=sizes, dtype=kind)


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


def _drawn(array: Any, dtype: Any) -> Tensor:
    if process.is_static:
        raise NotImplementedError("convolt offers random tensors only in eager mode")
    return Tensor.holding(np.asarray(array, dtype))


def rand(shape: Sequence[int], dtype: Any = None, name: Name = None) -> Tensor:
    return _drawn(process.generator.random(shape, np.float32), dtype or "float32")


def randn(shape: Sequence[int], dtype: Any = None, name: Name = None) -> Tensor:
    return _drawn(process.generator.standard_normal(shape), dtype or "float32")


def randint(
    low: int = 0, high: int | None = None, shape: Sequence[int] = (1,), dtype: Any = None
) -> Tensor:
    return _drawn(process.generator.integers(low, high, shape), dtype or "int64")


def assign(x: Any) -> Tensor:
    return apply("identity", x) if isinstance(x, Tensor) else to_tensor(x)


def cast(x: Tensor, dtype: Any) -> Tensor:
    return apply("cast", x, dtype=np.dtype(dtype).name)


def unary(function: str) -> Callable[..., Tensor]:
    return lambda x, name=None: apply("unary", x, name=name, function=function)


def _binary(function: str) -> Callable[..., Tensor]:
    return lambda x, y, name=None: apply("binary", *operands(x, y), name=name, function=function)


abs, exp, log, sqrt, square = map(unary, ("abs", "exp", "log", "sqrt", "square"))
sin, cos, tanh, floor = map(unary, ("sin", "cos", "tanh", "floor"))
add, subtract, multiply, divide = map(_binary, ("add", "subtract", "multiply", "divide"))
pow, maximum, minimum = map(_binary, ("power", "maximum", "minimum"))
equal, not_equal, less_than = map(_binary, ("equal", "not_equal", "less"))
less_equal, greater_than, greater_equal = map(_binary, ("less_equal", "greater", "greater_equal"))


def neg(x: Tensor, name: Name = None) -> Tensor:
    return multiply(x, -1, name)


def scale(
    x: Tensor,
    scale: Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: Name = None,
) -> Tensor:
    y = add(x * scale, bias, name) if bias_after_scale else multiply(x + bias, scale, name)
    return activated(y, act, name)


def activated(x: Tensor, act: str | None, name: Name = None) -> Tensor:
    if not isinstance(act, str | None):
        raise TypeError(f"act is {act!r}, expected the name of an activation")
    return x if act is None else unary(act)(x, name)


def clip(x: Tensor, min: Any = None, max: Any = None, name: Name = None) -> Tensor:
    x = x if min is None else maximum(x, min, name)
    return x if max is None else minimum(x, max, name)


def where(condition: Tensor, x: Any, y: Any, name: Name = None) -> Tensor:
    return apply("select", condition, *operands(x, y), name=name)


def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: Name = None
) -> Tensor:
    return apply("matmul", x, y, name=name, flips=(transpose_x, transpose_y))


def reduction(function: str) -> Callable[..., Tensor]:
    return lambda x, axis=None, keepdim=False, name=None: apply(
        "reduce", x, name=name, function=function, axis=axis, keeps=keepdim
    )


mean, max, min = map(reduction, ("mean", "maximum", "minimum"))


def sum(
    x: Tensor, axis: Any = None, dtype: Any = None, keepdim: bool = False, name: Name = None
) -> Tensor:
    total = reduction("add")(x if dtype is None else cast(x, dtype), axis, keepdim, name)
    return total if dtype is None else cast(total, dtype)


def _position(*, largest: bool) -> Callable[..., Tensor]:
    return lambda x, axis=None, keepdim=False, dtype="int64", name=None: cast(
        apply("arg_extreme", x, name=name, axis=axis, keeps=keepdim, largest=largest), dtype
    )


argmax, argmin = _position(largest=True), _position(largest=False)


def reshape(x: Tensor, shape: Sequence[int], name: Name = None) -> Tensor:
    return apply("reshape", x, name=name, shape=[operator.index(size) for size in shape])


def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: Name = None) -> Tensor:
    return apply("flatten", x, name=name, first=start_axis, last=stop_axis)


def transpose(x: Tensor, perm: Sequence[int], name: Name = None) -> Tensor:
    return apply("transpose", x, name=name, axes=perm)


def squeeze(x: Tensor, axis: Any = None, name: Name = None) -> Tensor:
    return apply("squeeze", x, name=name, axes=axis)


def unsqueeze(x: Tensor, axis: Any, name: Name = None) -> Tensor:
    return apply("unsqueeze", x, name=name, axes=axis)


def concat(x: Sequence[Tensor], axis: int = 0, name: Name = None) -> Tensor:
    return apply("concat", *x, name=name, axis=axis)


def stack(x: Sequence[Tensor], axis: int = 0, name: Name = None) -> Tensor:
    return concat([unsqueeze(one, axis) for one in x], axis, name)


def split(x: Tensor, num_or_sections: Any, axis: int = 0, name: Name = None) -> list[Tensor]:
    return apply_all(Call.of("split", {"parts": num_or_sections, "axis": axis}), [x], name)


def index(x: Tensor, key: Any) -> Tensor:
    """x[key]"""

    def plain(item: Any) -> Any:
        if isinstance(item, builtins.slice):
            return tuple(map(plain, (item.start, item.stop, item.step)))
        if np.ndim(item):
            raise NotImplementedError("convolt indexes only with numbers, slices, ... and None")
        return "..." if item is Ellipsis else None if item is None else operator.index(item)

    return apply(
        "index", x, items=[plain(one) for one in (key if isinstance(key, tuple) else [key])]
    )
