"""Parts of a node that are joined again need not be copied one by one."""

from collections.abc import Container

from convolt.ir.node import Node
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.views import Slice


def join_slices(node: Node, _shared: Container[Node]) -> Node | None:
    """Neighbours in a concatenation become one slice, or the whole that they were cut from."""
    if not isinstance(node.op, Concat):
        return None
    axis, parts = node.op.axis % node.rank, [node.inputs[0]]
    for part in node.inputs[1:]:
        (whole, first), (other, second) = (_cut(x, axis) for x in (parts[-1], part))
        if whole is other and first.stop == second.start:
            joined = Slice(axis, first.start, second.stop)(whole)
            parts[-1] = whole if joined.shape == whole.shape else joined
        else:
            parts.append(part)
    return node.op(*parts) if len(parts) < len(node.inputs) else None


def _cut(x: Node, axis: int) -> tuple[Node, range]:
    """The node that `x` is a part of along an axis, and its positions there."""
    op = x.op
    if isinstance(op, Slice) and (op.axis % x.rank, op.step) == (axis, 1) and x.size(axis):
        return x.inputs[0], range(x.inputs[0].size(axis))[op.part]
    return x, range(x.size(axis))
