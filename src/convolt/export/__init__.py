"""Writes a graph as an ONNX file."""

import os
from collections.abc import Mapping
from pathlib import Path

from convolt.errors import error_context
from convolt.export.operators import write_node
from convolt.export.writer import Writer
from convolt.io.files import atomic_write
from convolt.ir.node import Node
from convolt.ir.walk import walk


def write_onnx(
    path: str | os.PathLike[str],
    inputs: Mapping[str, Node],
    outputs: Mapping[str, Node],
    metadata: Mapping[str, str],
) -> None:
    """Takes a simplified graph.

    Raises:
        ValueError: An op has no form in ONNX, or the file would be too large.
    """
    writer = Writer(inputs, outputs)
    for node in walk(outputs.values(), lambda x: x.value is not None):
        if node.value is None and node not in writer.names:
            with error_context(node.label):
                writer.label = node.label
                writer.names[node] = write_node(node.op, writer, node, *node.inputs)
    data = writer.model(metadata)
    with atomic_write(Path(path)) as file:
        file.write(data)
