"""Ops whose result's shape depends on values. They run eagerly, outside any compiled graph."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.indexing import INDEX

SEVERAL: TensorType = np.dtype(object), ()
"""The type of a node that has several results. `Item` picks one of them."""


class Dynamic(Op):
    """An op that cannot be compiled. Its NumPy reference is `result`, which makes the array."""

    foldable: ClassVar[bool] = False

    def result(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def differentiable(self, index: int) -> bool:
        return False


class Item(Dynamic):
    """One of several results."""

    index: int
    expected: TensorType

    def infer(self, *inputs: Node) -> TensorType:
        return self.expected

    def result(self, *inputs: Any) -> Any:
        return inputs[0][self.index]


def items(several: Node, types: Sequence[TensorType]) -> list[Node]:
    """A node for each result, of these types."""
    return [Item(index, expected)(several) for index, expected in enumerate(types)]


class NonZero(Dynamic):
    """The indices of the elements that are not zero, with a row for each axis."""

    def __call__(self, *inputs: Node) -> Node:
        value = inputs[0].value
        return super().__call__(*inputs) if value is None else constant(self.result(value))

    def infer(self, *inputs: Node) -> TensorType:
        shape = inputs[0].shape
        return INDEX, (None if shape is None else len(shape), None)

    def result(self, *inputs: Array) -> Array:
        (x,) = inputs
        if x.ndim == 1:
            return x.nonzero()[0][None]
        return np.array(x.nonzero(), INDEX) if x.ndim else np.empty((0, int(x != 0)), INDEX)


class Unique(Dynamic):
    """As `np.unique`: the values, their first indices, the inverse and the counts."""

    axis: int | None
    is_sorted: bool
    """Otherwise the values come in the order in which they first appear."""

    def infer(self, *inputs: Node) -> TensorType:
        return SEVERAL

    def of(self, x: Node) -> list[Node]:
        shape: shapes.PartialShape = (None,)
        if self.axis is not None:
            shape = None if x.shape is None else shapes.replaced(x.shape, self.axis, None)
        return items(self(x), [(x.dtype, shape), *[(INDEX, (None,))] * 3])

    def result(self, *inputs: Array) -> tuple[Array, ...]:
        (x,) = inputs
        axis = None if self.axis is None else shapes.positive_axis(self.axis, x.ndim)
        values, first, inverse, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(first)) if self.is_sorted else np.argsort(first)
        inverse = np.argsort(order)[inverse.ravel()]
        return values.take(order, self.axis or 0), first[order], inverse, counts[order]


class NonMaxSuppression(Dynamic):
    """The image, the class and the index of each box that is kept. A backend computes it.

    It takes boxes as (images, count, 4), scores as (images, classes, count), the most boxes for
    each class, the largest overlap, and perhaps a score that must be exceeded.
    """

    has_centres: bool
    """Whether a box is its centre and its size, and not two opposite corners."""

    def infer(self, *inputs: Node) -> TensorType:
        boxes, scores, most, *_ = inputs
        common_dtype("suppression", "f", boxes, scores)
        common_dtype("the number of boxes", "iu", most)
        self.check(*(x.shape for x in inputs))
        return INDEX, (None, 3)

    @staticmethod
    def check(*given: shapes.PartialShape) -> None:
        """Raises ShapeError unless the inputs can have these shapes."""
        boxes, scores, *numbers = given
        images, _, count = shapes.of_rank("scores", scores, 3)
        if not shapes.compatible(boxes, (images, count, 4)):
            raise ShapeError(
                f"boxes has shape {shapes.describe(boxes)}, expected "
                f"{shapes.describe((images, count, 4))}"
            )
        for shape in numbers:
            if shape is not None and shapes.product(shape) not in (1, None):
                raise ShapeError(f"a limit has shape {shape}, expected one number")
