"""Sums and other folds along axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convolt._core import Function
from convolt.arrays import Array, accumulator_dtype
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.elementwise import Broadcasting, apply, cast, where
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.sources import ShapeOf
from convolt.ir.ops.views import Broadcast, Slice, Squeeze


@dataclass(frozen=True)
class Reduce(Broadcasting):
    """The axes are kept, with one cell each."""

    function: str
    """"add", "multiply", "maximum" or "minimum"."""
    axes: tuple[int, ...]
    expression: maps.Expression = 0
    """What is folded. A pass moves element-wise functions of floats in here."""

    @property
    def native(self) -> bool:
        return self.function in ("add", "maximum")

    def infer(self, *inputs: Node) -> TensorType:
        dtype = common_dtype("a reduction", "biuf", *inputs)
        shape = shapes.broadcast(*(x.shape for x in inputs))
        if shape is None:
            return dtype, None
        axes = shapes.positive_axes(self.axes, len(shape))
        return dtype, tuple(1 if axis in axes else size for axis, size in enumerate(shape))

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        (x,) = inputs
        if self.function == "add":
            return Broadcast(x.sizes)(grad)
        if self.function == "multiply":  # the product of the others, which may hold a zero
            zero = cast(apply("equal", x, 0), x.dtype)
            alone = apply("equal", reduce("add", zero, self.axes), zero)
            return where(alone, grad * self(x + zero) / (x + zero), 0)
        winners = cast(apply("equal", x, y), x.dtype)  # who share it
        return winners * (grad / reduce("add", winners, self.axes))

    def compute(self, out: Array, *inputs: Array) -> None:
        if self.expression:
            return super().compute(out, *inputs)
        (x,) = inputs
        initial: float = {"add": 0, "multiply": 1}.get(self.function, np.inf)
        if self.function in ("maximum", "minimum"):
            limits = (-np.inf, np.inf) if x.dtype.kind == "f" else (False, True)
            if x.dtype.kind in "iu":
                limits = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
            initial = limits[self.function == "minimum"]
        fold = getattr(np, self.function).reduce
        out[...] = fold(x, self.axes, accumulator_dtype(x.dtype), keepdims=True, initial=initial)

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        if self.native and maps.is_native(*inputs):
            maps.reduce(emitter, out, Function[self.function], self.expression, *inputs)
        else:
            super().record(emitter, out, *inputs)


@dataclass(frozen=True)
class CumulativeSum(Op):
    axis: int

    def infer(self, *inputs: Node) -> TensorType:
        (x,) = inputs
        if x.shape is not None:
            shapes.positive_axis(self.axis, x.rank)
        return common_dtype("a sum", "iuf", x), x.shape

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        backwards = Slice(self.axis, None, None, -1)
        return backwards(self(backwards(grad)))

    def compute(self, out: Array, *inputs: Array) -> None:
        out[...] = np.cumsum(inputs[0], self.axis, accumulator_dtype(out.dtype))


def reduce(function: str, x: Node, axes: Sequence[int], *, keep: bool = True) -> Node:
    folded = Reduce(function, tuple(axes))(x)
    return folded if keep else Squeeze(tuple(axes))(folded)


def element_count(x: Node, axes: Sequence[int]) -> Node:
    """Along these axes, in the dtype of `x`."""
    sizes = Gather(0)(ShapeOf()(x), constant(axes, np.int64))
    return cast(reduce("multiply", sizes, [0], keep=False), x.dtype)


def mean(x: Node, axes: Sequence[int], *, keep: bool = True) -> Node:
    """That of integers is rounded towards zero."""
    wide = cast(x, accumulator_dtype(x.dtype))
    total = reduce("add", wide, axes, keep=keep)
    count = element_count(wide, axes)
    quotient = apply("divide" if x.dtype.kind == "f" else "truncating_divide", total, count)
    return cast(quotient, x.dtype)
