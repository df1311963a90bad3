"""An ONNX node as a pickle holds it: in Python's own types and arrays, with no class of ours.

This is a part of the format in ir/serialization.py, and has that one's version.
"""

import itertools
from typing import Any

from convolt.onnx.reader import Graph, OnnxNode


def stored_node(node: OnnxNode) -> dict[str, Any]:
    attributes = {
        name: stored_graph(value) if isinstance(value, Graph) else value
        for name, value in node.attributes.items()
    }
    return {
        "label": node.label,
        "operator": node.operator,
        "inputs": node.inputs,
        "outputs": node.outputs,
        "attributes": attributes,
        "opset": node.opset,
        "loops_before": node.loops_before,
    }


def restored_node(stored: dict[str, Any]) -> OnnxNode:
    attributes = {
        name: restored_graph(value) if isinstance(value, dict) else value
        for name, value in stored["attributes"].items()
    }
    ports = stored["inputs"], stored["outputs"]
    return OnnxNode(
        stored["label"],
        stored["operator"],
        *ports,
        attributes,
        stored["opset"],
        itertools.count(),
        stored.get("loops_before", 0),
    )


def stored_graph(graph: Graph) -> dict[str, Any]:
    nodes = [stored_node(node) for node in graph.nodes]
    return {
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "constants": graph.constants,
        "nodes": nodes,
    }


def restored_graph(stored: dict[str, Any]) -> Graph:
    nodes = [restored_node(node) for node in stored["nodes"]]
    for array in stored["constants"].values():
        array.flags.writeable = False  # or each compiled graph would take a copy
    return Graph(stored.get("inputs", {}), stored["outputs"], stored["constants"], nodes)
