"""Sequences, as exporters write Python's lists of tensors."""

from convolt.arguments import whole_number
from convolt.ir.node import Node, constant
from convolt.ir.ops import views
from convolt.ir.ops.sequences import (
    SequenceAt,
    SequenceConcat,
    SequenceEdit,
    SequenceOf,
    item_dtype,
    sequence_dtype,
)
from convolt.ir.ops.sources import ShapeOf
from convolt.onnx.operators.registry import integers, translates
from convolt.onnx.tensors import FLOAT, dtype_of

# Each part is a node, or an array of its own.
_MOST_PARTS = 10_000

translates("SequenceEmpty")(lambda *, dtype=FLOAT: SequenceOf(dtype_of(dtype))())
translates("SequenceConstruct")(lambda *inputs: SequenceOf(inputs[0].dtype)(*inputs))
translates("SequenceAt")(lambda sequence, position: SequenceAt()(sequence, position))


@translates("SequenceLength")
def length(sequence: Node) -> Node:
    item_dtype(sequence.dtype)
    return views.Squeeze((0,))(ShapeOf()(sequence))


@translates("SequenceInsert")
def insert(sequence: Node, x: Node, position: Node | None = None) -> Node:
    return SequenceEdit()(sequence, position or length(sequence), x)


@translates("SequenceErase")
def _erase(sequence: Node, position: Node | None = None) -> Node:
    return SequenceEdit()(sequence, position or constant(-1))


@translates("ConcatFromSequence")
def _concatenate(sequence: Node, *, axis: int, new_axis: int = 0) -> Node:
    return SequenceConcat(axis, bool(new_axis))(sequence)


@translates("SplitToSequence", dtypes=[lambda x, *_, **__: sequence_dtype(x.dtype)])
def _split(x: Node, split: Node | None = None, *, axis: int = 0, keepdims: int = 1) -> Node:
    sizes = [1] if split is None else integers("split", split, _MOST_PARTS)
    if split is None or not split.rank:
        whole, each = x.size(axis), whole_number("split", sizes[0], minimum=1)
        whole_number("the number of parts", whole // each, minimum=0, maximum=_MOST_PARTS)
        sizes = [min(each, whole - start) for start in range(0, whole, each)]
    parts = views.split(x, axis, sizes)
    drops_axis = split is None and not keepdims
    return SequenceOf(x.dtype)(*(map(views.Squeeze((axis,)), parts) if drops_axis else parts))
