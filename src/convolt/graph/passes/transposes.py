"""A transpose costs nothing, but it hides a layer from the passes. This moves it out of the way."""

from collections.abc import Container

from convolt.ops.elementwise import Elementwise
from convolt.ops.tensor import Tensor
from convolt.ops.views import Transpose, Unsqueeze, transpose


def sink_transpose(tensor: Tensor, _shared: Container[Tensor]) -> Tensor | None:
    """Joins two transposes, and moves one below an element-wise function."""
    ops = [source.op for source in tensor.inputs if isinstance(source.op, Transpose)]
    if ops and isinstance(tensor.op, Transpose):
        return _transposed(tensor.inputs[0], tensor.op)
    if not isinstance(tensor.op, Elementwise) or tensor.shape is None:
        return None
    moved = next((op for op in ops if len(op.axes) == tensor.rank), None)
    if moved is None:
        return None
    inputs = (_transposed(source, moved.inverse) for source in tensor.inputs)
    return moved(tensor.op(*inputs))


def _transposed(x: Tensor, op: Transpose) -> Tensor:
    if x.rank == 0:
        return x
    if x.rank < len(op.axes):
        return op(Unsqueeze(tuple(range(len(op.axes) - x.rank)))(x))
    if isinstance(x.op, Transpose):
        return transpose(x.inputs[0], [x.op.axes[axis] for axis in op.axes])
    return op(x)
