"""Computes once what a graph spells out twice, as gradients often do."""

from collections.abc import Container

from convolt.ir.node import Node
from convolt.ir.walk import Rule

# Shapes and scalars. Comparing weights would take longer than it could save.
_MAX_COMPARED_CELLS = 16


def duplicate_merger() -> Rule:
    """A rule for one rewrite, which remembers what it has seen."""
    seen: dict[object, Node] = {}

    def rule(tensor: Node, _shared: Container[Node]) -> Node | None:
        if tensor.inputs:
            return seen.setdefault((tensor.op, tensor.inputs), tensor)
        if tensor.value is not None and tensor.value.size <= _MAX_COMPARED_CELLS:
            return seen.setdefault((tensor.dtype, tensor.shape, tensor.value.tobytes()), tensor)
        return None

    return rule
