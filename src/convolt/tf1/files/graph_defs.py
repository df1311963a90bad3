"""`tf.GraphDef`: the nodes of a stored graph, as a program lists and edits them."""

import functools
from typing import Any, Self

from convolt.io.protobuf import DAMAGED, Message, check_node_count
from convolt.tf1.files import schema
from convolt.tf1.files.messages import read_attribute

__all__ = ["GraphDef"]

# Before this version of the format, a placeholder of any shape was written as a scalar.
_FIRST_WITH_SCALARS = 22


class NodeDef:
    """A stored op. Each of `input` is "name", "name:port", or "^name" for a control input."""

    def __init__(self, message: Message) -> None:
        self._message = message
        self.name, self.op = message.text("name"), message.text("op")
        self.input, self.device = message.texts("input"), message.text("device")

    @functools.cached_property
    def attr(self) -> dict[str, Any]:
        """The attributes, as plain values."""
        return {
            entry.text("key"): read_attribute(entry.message("value", schema.ATTRIBUTE))
            for entry in self._message.messages("attr", schema.MAP_ENTRY)
        }

    def __repr__(self) -> str:
        return f"<NodeDef {self.name!r} op={self.op} input={self.input}>"


class GraphDef:
    """A stored graph, for `import_graph_def`."""

    def __init__(self) -> None:
        self.node: list[NodeDef] = []
        self.has_scalar_placeholders = True

    @classmethod
    def FromString(cls, serialized: bytes | memoryview) -> Self:
        graph_def = cls()
        graph_def.ParseFromString(serialized)
        return graph_def

    def ParseFromString(self, serialized: bytes | memoryview) -> int:
        """Reads the binary format. Raises a ValueError for anything else."""
        try:
            message = Message(memoryview(serialized), schema.GRAPH)
            check_node_count(len(message.parts("node")))
            nodes = [NodeDef(one) for one in message.messages("node", schema.NODE)]
            producer = message.message("versions", schema.VERSIONS).integer("producer")
            if not all(node.name and node.op.isidentifier() for node in nodes):
                raise ValueError(DAMAGED)
        except ValueError as error:
            raise ValueError(f"this is not a binary GraphDef, or {error}") from None
        self.node, self.has_scalar_placeholders = nodes, producer >= _FIRST_WITH_SCALARS
        return len(serialized)
