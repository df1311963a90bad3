"""A transpose costs nothing, but it hides a layer from the passes. This moves it out of the way."""

import functools
from collections.abc import Container

from convolt.ir.node import Elementwise, Node
from convolt.ir.ops.convolution import WeightedOp
from convolt.ir.ops.reduction import Reduce
from convolt.ir.ops.views import Transpose, Unsqueeze, transpose
from convolt.ir.walk import Rule


def transpose_sinker() -> Rule:
    """A rule for one rewrite that joins transposes, and moves one below a function or a sum."""
    sunk = functools.cache(_sunk)  # duplicates that were just merged must stay merged

    def rule(node: Node, _shared: Container[Node]) -> Node | None:
        for source in node.inputs:
            if isinstance(source.op, Transpose):
                return sunk(node)
        return None

    return rule


def _sunk(node: Node) -> Node | None:
    if isinstance(node.op, Transpose):
        return _transposed(node.inputs[0], node.op)
    if isinstance(node.op, Reduce):
        (x,) = node.inputs
        assert isinstance(x.op, Transpose)
        axes = tuple(sorted(x.op.axes[axis] for axis in node.op.axes))
        return x.op(Reduce(node.op.function, axes)(x.inputs[0])) if x.inputs[0].inputs else None
    if not isinstance(node.op, Elementwise) or node.shape is None:
        return None
    if any(isinstance(x.op, WeightedOp) for x in node.inputs):
        return None
    for x in node.inputs:
        # What is broadcast, or only stored, follows the others. It would lead them back again.
        if isinstance(x.op, Transpose) and x.shape == node.shape and x.inputs[0].inputs:
            return x.op(node.op(*(_transposed(one, x.op.inverse) for one in node.inputs)))
    return None


def _transposed(x: Node, op: Transpose) -> Node:
    if x.rank == 0:
        return x
    if x.rank < len(op.axes):
        return op(Unsqueeze(tuple(range(len(op.axes) - x.rank)))(x))
    if isinstance(x.op, Transpose):
        return transpose(x.inputs[0], [x.op.axes[axis] for axis in op.axes])
    return op(x)
