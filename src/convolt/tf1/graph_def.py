"""A graph as a `GraphDef` message."""

from collections.abc import Iterable
from typing import Any

from convolt.errors import needs_extra


def to_graph_def(operations: Iterable[Any]) -> Any:
    """Returns the names, types and edges of these ops, which is enough for TensorBoard to draw."""
    with needs_extra("tf1"):
        from tensorboardX.proto.graph_pb2 import GraphDef

    definition = GraphDef()
    for op in operations:
        inputs = [x.name.removesuffix(":0") for x in op.inputs if x.graph is op.graph]
        control_inputs = [f"^{other.name}" for other in op.control_inputs]
        definition.node.add(name=op.name, op=op.type, input=inputs + control_inputs)
    return definition
