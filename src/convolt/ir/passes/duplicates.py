"""Computes once what a graph spells out twice, as gradients often do."""

from collections.abc import Container

from convolt.ir.node import Node
from convolt.ir.walk import Rule

# Shapes and scalars. Comparing weights would take longer than it could save.
_MAX_COMPARED_ELEMENTS = 16


def duplicate_merger() -> Rule:
    """A rule for one rewrite, which remembers what it has seen."""
    seen: dict[object, Node] = {}

    def rule(node: Node, _shared: Container[Node]) -> Node | None:
        if node.inputs:
            return seen.setdefault((node.op, node.inputs), node)
        if node.value is not None and node.value.size <= _MAX_COMPARED_ELEMENTS:
            return seen.setdefault((node.dtype, node.shape, node.value.tobytes()), node)
        return None

    return rule
