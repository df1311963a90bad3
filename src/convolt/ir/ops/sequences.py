"""Sequences: lists of tensors of one dtype, which may differ in shape.

A sequence's node has the shape (length,), and its value is an array of objects. Where the items
and the position are known, an op gives the items' own nodes, so nothing is left of the sequence.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from convolt.arrays import Array, DType
from convolt.errors import ShapeError
from convolt.ir.node import Node, TensorType, common_dtype
from convolt.ir.ops.dynamic import Dynamic
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.views import Unsqueeze


def sequence_dtype(item: DType) -> DType:
    """The dtype of a sequence of tensors of this dtype."""
    return np.dtype(object, metadata={"item": item})


def is_sequence(dtype: DType) -> bool:
    return "item" in (dtype.metadata or ())


def item_dtype(dtype: DType) -> DType:
    """The dtype of a sequence's tensors. Raises TypeError if it is that of no sequence."""
    if dtype.metadata is None:
        raise TypeError(f"an input is a tensor of {dtype}, expected a sequence")
    item: DType = dtype.metadata["item"]
    return item


def as_sequence(arrays: Iterable[Array]) -> Array:
    """The value of a sequence of these arrays."""
    return np.fromiter(arrays, object)


def _place(position: Any, length: int, *, end_counts: bool = False) -> int:
    index = int(np.asarray(position).item())
    if not -length <= index < length + end_counts:
        raise ShapeError(f"position {index} is outside a sequence of {length}")
    return index + length if index < 0 else index


def _is_known(sequence: Node, *positions: Node) -> bool:
    item_dtype(sequence.dtype)
    for position in positions:
        common_dtype("a position", "iu", position)
    return isinstance(sequence.op, SequenceOf) and all(x.value is not None for x in positions)


class SequenceOf(Dynamic):
    """The sequence of its inputs."""

    dtype: DType

    def infer(self, *inputs: Node) -> TensorType:
        if wrong := [x.dtype for x in inputs if x.dtype != self.dtype]:
            raise TypeError(f"a sequence of {self.dtype} cannot hold {wrong[0]}")
        return sequence_dtype(self.dtype), (len(inputs),)

    def result(self, *inputs: Array) -> Array:
        return as_sequence(inputs)


class SequenceAt(Dynamic):
    """The item of a sequence at a position."""

    def __call__(self, *inputs: Node) -> Node:
        sequence, position = inputs
        if _is_known(sequence, position):
            return sequence.inputs[_place(position.value, len(sequence.inputs))]
        return super().__call__(*inputs)

    def infer(self, *inputs: Node) -> TensorType:
        return item_dtype(inputs[0].dtype), None

    def result(self, *inputs: Array) -> Any:
        sequence, position = inputs
        return sequence[_place(position, len(sequence))]


class SequenceEdit(Dynamic):
    """Takes a sequence and a position. It inserts a third input there, or else erases an item."""

    def __call__(self, *inputs: Node) -> Node:
        sequence, position, *new = inputs
        if _is_known(sequence, position):
            return sequence.op(*self._edited(list(sequence.inputs), position.value, new))
        return super().__call__(*inputs)

    def infer(self, *inputs: Node) -> TensorType:
        sequence, _, *new = inputs
        return SequenceOf(item_dtype(sequence.dtype)).infer(*new)[0], (None,)

    def result(self, *inputs: Array) -> Array:
        sequence, position, *new = inputs
        return as_sequence(self._edited(list(sequence), position, new))

    @staticmethod
    def _edited(items: list[Any], position: Any, new: list[Any]) -> list[Any]:
        place = _place(position, len(items), end_counts=bool(new))
        items[place : place + (not new)] = new
        return items


class SequenceConcat(Dynamic):
    """As `np.concatenate`, or as `np.stack` if the axis is new."""

    axis: int
    is_new_axis: bool

    def __call__(self, *inputs: Node) -> Node:
        (sequence,) = inputs
        if not _is_known(sequence) or not sequence.inputs:
            return super().__call__(sequence)
        parts = sequence.inputs
        return Concat(self.axis)(
            *(map(Unsqueeze((self.axis,)), parts) if self.is_new_axis else parts)
        )

    def infer(self, *inputs: Node) -> TensorType:
        return item_dtype(inputs[0].dtype), None

    def result(self, *inputs: Array) -> Any:
        join: Any = np.stack if self.is_new_axis else np.concatenate
        return join(list(inputs[0]), self.axis)
