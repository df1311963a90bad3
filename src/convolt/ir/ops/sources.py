"""Nodes that come from outside the graph, or from its shapes: feeds, state and randomness."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from convolt.arrays import Array, DType, Shape
from convolt.errors import ShapeError
from convolt.ir.node import Node, Op, TensorType, check_size, common_dtype
from convolt.ir.ops.indexing import INDEX
from convolt.ir.shapes import PartialShape, compatible, describe


class Placeholder(Op):
    pass


class Variable(Op):
    start: int | None = None
    """What it is filled with until its first assignment. Without that, reading it is an error."""


class IsSet(Variable):
    """Whether anything was assigned to another variable before this run."""

    variable: Node = field(kw_only=True)


def _source(op: Op, dtype: DTypeLike, shape: PartialShape, label: str) -> Node:
    check_size(np.dtype(dtype), shape)
    return Node(op, (), np.dtype(dtype), shape, label=label)


def placeholder(dtype: DTypeLike, shape: PartialShape = None, label: str = "") -> Node:
    return _source(Placeholder(), dtype, shape, label)


def variable(dtype: DTypeLike, shape: Shape, label: str = "", start: int | None = None) -> Node:
    """Its value belongs to an executor."""
    return _source(Variable(start), dtype, shape, label)


def is_set(target: Node) -> Node:
    return _source(IsSet(variable=target), bool, (), target.label)


class Assign(Op):
    """Passes its input on. A run that needs it stores that in the variable, after all reads."""

    variable: Node
    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        (value,), target = inputs, self.variable
        if not isinstance(target.op, Variable):
            raise TypeError(f"{target} is not a variable")
        if not compatible(value.shape, target.shape):
            raise ShapeError(f"a value of shape {describe(value.shape)} does not fit {target}")
        return common_dtype("assign", "", target, value), target.shape

    def differentiable(self, index: int) -> bool:
        return False


class ShapeOf(Op):
    def infer(self, *inputs: Node) -> TensorType:
        shape = inputs[0].shape
        return INDEX, (None if shape is None else len(shape),)

    def fold(self, dtype: DType, shape: PartialShape, inputs: tuple[Node, ...]) -> Array | None:
        sizes = inputs[0].shape
        return None if sizes is None or None in sizes else np.array(sizes, INDEX)


class Arange(Op):
    """0, 1, 2 and so on."""

    count: int
    dtype: DType

    def infer(self, *inputs: Node) -> TensorType:
        return self.dtype, (self.count,)

    def compute(self, out: Array, *inputs: Array) -> None:
        out[...] = np.arange(self.count)


Draw = Callable[["np.random.Generator", Shape], Array]  # quoted, since that module loads slowly


class Random(Op):
    """A pure function of the seed and of its input, whole numbers such as a count of draws."""

    draw: Draw
    dtype: DType
    shape: Shape
    seed: int

    def infer(self, *inputs: Node) -> TensorType:
        return self.dtype, self.shape

    def compute(self, out: Array, *inputs: Array) -> None:
        out[...] = self.draw(np.random.default_rng([self.seed, *inputs[0].flat]), self.shape)


class Noise(Op):
    """New random float32 numbers in each run. Unlike `Random`, it needs no variable."""

    is_normal: bool
    """Otherwise they are uniform from 0 up to 1."""
    shape: Shape
    seed: int | None
    """With one, the runs' numbers follow in the same order whenever a model is loaded."""
    draws: Iterator[int] = field(default_factory=itertools.count)
    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        return np.dtype(np.float32), self.shape

    def compute(self, out: Array) -> None:
        generator = np.random.default_rng(
            None if self.seed is None else [self.seed, next(self.draws)]
        )
        draw = generator.standard_normal if self.is_normal else generator.random
        out[...] = draw(self.shape, np.float32)


def draw_count() -> Node:
    """A key for `Random` that is new on each run, in the same sequence for each executor."""
    count = variable(INDEX, (1,), "draws", start=0)
    return Assign(count)(count + 1)
