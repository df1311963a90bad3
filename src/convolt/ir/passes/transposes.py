"""A transpose costs nothing, but it hides a layer from the passes. This moves it out of the way."""

from collections.abc import Container

from convolt.ir.node import Node
from convolt.ir.ops.convolution import WeightedOp
from convolt.ir.ops.elementwise import Elementwise
from convolt.ir.ops.views import Transpose, Unsqueeze, transpose


def sink_transpose(tensor: Node, _shared: Container[Node]) -> Node | None:
    """Joins two transposes, and moves one below an element-wise function."""
    if isinstance(tensor.op, Transpose) and isinstance(tensor.inputs[0].op, Transpose):
        return _transposed(tensor.inputs[0], tensor.op)
    if not isinstance(tensor.op, Elementwise) or tensor.shape is None:
        return None
    if any(isinstance(x.op, WeightedOp) for x in tensor.inputs):
        return None
    for x in tensor.inputs:
        # What is broadcast, or only stored, follows the others. It would lead them back again.
        if isinstance(x.op, Transpose) and x.shape == tensor.shape and x.inputs[0].inputs:
            return x.op(tensor.op(*(_transposed(one, x.op.inverse) for one in tensor.inputs)))
    return None


def _transposed(x: Node, op: Transpose) -> Node:
    if x.rank == 0:
        return x
    if x.rank < len(op.axes):
        return op(Unsqueeze(tuple(range(len(op.axes) - x.rank)))(x))
    if isinstance(x.op, Transpose):
        return transpose(x.inputs[0], [x.op.axes[axis] for axis in op.axes])
    return op(x)
