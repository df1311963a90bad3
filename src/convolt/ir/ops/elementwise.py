"""Functions that are applied cell by cell, with broadcasting."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from convolt._core import Function
from convolt.arrays import Array, DType, Shape, accumulator_dtype
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import BufferView, Order
from convolt.backends.cpu.emitter import Emitter
from convolt.conv.options import ACTIVATIONS
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.views import unbroadcast

_BOOL, _HALF = np.dtype(bool), np.dtype(np.float16)


class _Rule(NamedTuple):
    kinds: str
    """NumPy's letters for the dtypes that it takes."""
    numpy: Callable[..., Any] | None
    compares: bool = False


def _truncating_divide(a: Array, b: Array, out: Array) -> None:
    np.floor_divide(a - np.fmod(a, b), b, out=out)


def _from_numpy(kinds: str, names: str, *, compares: bool = False) -> dict[str, _Rule]:
    return {name: _Rule(kinds, getattr(np, name), compares) for name in names.split()}


# On floats, a name that the core has runs there. leaky_relu and elu take their parameter second,
# and gate passes its first input where the second is above zero.
RULES = {
    **{name: _Rule("f", None) for name in (*ACTIVATIONS, "erf", "gate")},
    **_from_numpy("f", "divide sqrt exp expm1 log log1p floor ceil rint"),
    **_from_numpy("f", "sin cos tan sinh cosh arcsin arccos arctan arcsinh arccosh arctanh"),
    **_from_numpy("iuf", "add subtract multiply absolute sign power floor_divide remainder fmod"),
    **_from_numpy("biuf", "maximum minimum"),
    **_from_numpy("b", "logical_and logical_or logical_xor logical_not"),
    **_from_numpy("f", "isnan isinf", compares=True),
    **_from_numpy("iuf", "less less_equal greater greater_equal", compares=True),
    **_from_numpy("", "equal", compares=True),
    "truncating_divide": _Rule("iu", _truncating_divide),
}


@dataclass(frozen=True)
class Broadcasting(Op):
    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        """That of the largest input. On a tie, a layout that some kernel chose goes before C's."""
        places = [place.broadcast(shape) for place in inputs]
        return max(places, key=lambda place: (place.stored, place.buffer.in_arena)).order


@dataclass(frozen=True)
class Elementwise(Broadcasting):
    function: str

    @property
    def name(self) -> str:
        return self.function

    def expression(self, inputs: int) -> maps.Expression | None:
        native = Function.__members__.get(self.function)
        return None if native is None else (native, 0, inputs - 1)

    def infer(self, *inputs: Node) -> TensorType:
        rule = RULES[self.function]
        dtype = common_dtype(self.function, rule.kinds, *inputs)
        return _BOOL if rule.compares else dtype, shapes.broadcast(*(x.shape for x in inputs))

    def _slopes(self) -> tuple[Callable[..., Node], ...]:
        from convolt.ir.ops.derivatives import DERIVATIVES  # which is built on this module

        return DERIVATIVES.get(self.function, ())

    def differentiable(self, index: int) -> bool:
        return index < len(self._slopes())

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return unbroadcast(self._slopes()[index](grad, y, *inputs), inputs[index])

    def compute(self, out: Array, *inputs: Array) -> None:
        if function := RULES[self.function].numpy:
            function(*inputs, out=out)
        elif out.size:
            super().compute(out, *inputs)

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        expression = self.expression(len(inputs))
        if expression is not None and maps.is_native(out):
            maps.apply(emitter, out, expression, *inputs)
        else:
            super().record(emitter, out, *inputs)


@dataclass(frozen=True)
class FusedElementwise(Broadcasting):
    """Several native functions in one pass over memory. Only a plan makes one."""

    expression: maps.Expression

    def infer(self, *inputs: Node) -> TensorType:
        return inputs[0].dtype, shapes.broadcast(*(x.shape for x in inputs))

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        maps.apply(emitter, out, self.expression, *inputs)


@dataclass(frozen=True)
class Cast(Broadcasting):
    dtype: DType

    def infer(self, *inputs: Node) -> TensorType:
        return self.dtype, inputs[0].shape

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return cast(grad, inputs[0].dtype)

    def compute(self, out: Array, *inputs: Array) -> None:
        np.copyto(out, inputs[0], "unsafe")

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        maps.copy(emitter, out, *inputs)


@dataclass(frozen=True)
class Round(Cast):
    """A cast to float16 that always rounds. After a plain one, other ops still read float32."""

    dtype: DType = _HALF


@dataclass(frozen=True)
class Where(Broadcasting):
    def infer(self, *inputs: Node) -> TensorType:
        condition, *choices = inputs
        common_dtype("the condition of where", "b", condition)
        return common_dtype("where", "", *choices), shapes.broadcast(*(x.shape for x in inputs))

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        chosen = where(inputs[0], grad, 0) if index == 1 else where(inputs[0], 0, grad)
        return unbroadcast(chosen, inputs[index])

    def compute(self, out: Array, *inputs: Array) -> None:
        condition, chosen, otherwise = inputs
        np.copyto(out, otherwise)
        np.copyto(out, chosen, where=condition)


def _tensors(*inputs: Node | float) -> list[Node]:
    """Numbers take the dtype of the tensors beside them."""
    dtype = next(x.dtype for x in inputs if isinstance(x, Node))

    def of_number(number: float) -> Node:
        # By way of float32, so that a plan still has a small epsilon that float16 would lose.
        with np.errstate(over="ignore"):
            return cast(constant(np.array(number).astype(accumulator_dtype(dtype))), dtype)

    return [x if isinstance(x, Node) else of_number(x) for x in inputs]


def apply(function: str, *inputs: Node | float) -> Node:
    return Elementwise(function)(*_tensors(*inputs))


def where(condition: Node, chosen: Node | float, otherwise: Node | float) -> Node:
    return Where()(condition, *_tensors(chosen, otherwise))


def cast(x: Node, dtype: DTypeLike) -> Node:
    return x if x.dtype == dtype else Cast(np.dtype(dtype))(x)


def rounded(x: Node) -> Node:
    """If `x` is float16, its readers get that precision and no more."""
    return Round()(x) if x.dtype == _HALF else x


def strict_cast(x: Node, dtype: DTypeLike) -> Node:
    """A cast that a user wrote. One to float16 rounds even between two ops."""
    return x if x.dtype == dtype else rounded(cast(x, dtype))


def clip(x: Node, low: Node | float | None, high: Node | float | None) -> Node:
    x = x if low is None else apply("maximum", x, low)
    return x if high is None else apply("minimum", x, high)


def scalar(x: Node) -> float | None:
    """The value of a constant with one cell."""
    return x.value.item() if x.value is not None and x.value.size == 1 else None
