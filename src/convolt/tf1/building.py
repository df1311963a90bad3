"""Makes the engine's nodes for the outputs of one TensorFlow op.

An op is described by a builder: a function from its inputs' nodes to its results' nodes. A builder
may ask for a size or a value that only a run knows. It is then deferred (see ir/deferred.py), and
called again each time the graph is compiled.
"""

from collections.abc import Sequence

from convolt.errors import error_context
from convolt.ir.deferred import Builder, deferred
from convolt.ir.labels import labelled
from convolt.ir.node import Node, TensorType
from convolt.ir.ops.identity import Identity
from convolt.ir.shape_values import MAX_ELEMENTS, known_value
from convolt.ir.shapes import merged
from convolt.ir.walk import walk
from convolt.tf1.graphs import Graph


def build_outputs(
    graph: Graph, name: str, build: Builder, inputs: Sequence[Node], types: Sequence[TensorType]
) -> list[Node]:
    """Calls a builder, and gives each of its results a node that belongs to this op alone.

    Feeding such a node, or asking for its gradient, then affects no other tensor.

    Args:
        graph: The op's graph, whose current control dependencies the outputs take on.
        name: The op's unique name, which labels its nodes and its errors.
        build: The op's builder.
        inputs: The builder's arguments.
        types: Each result's dtype, and what is known of its shape even if the builder is deferred.

    Returns:
        One node for each result.
    """
    with error_context(name), labelled(name):
        results = deferred(build, inputs, types)
    graph.unfeedable.update(_baked_in_constants(results, set(inputs)))
    dependencies = *inputs, *graph.control_nodes()
    outputs = []
    for result, (_, expected_shape) in zip(results, types, strict=True):
        shape, value = merged(result.shape, expected_shape), known_value(result)
        # Builders need only shapes and settings. Larger constants are folded once, when compiling.
        if value is not None and value.size > MAX_ELEMENTS:
            value = None
        outputs.append(Node(Identity(), (result, *dependencies), result.dtype, shape, value, name))
    return outputs


def _baked_in_constants(results: Sequence[Node], inputs: set[Node]) -> list[Node]:
    """The constants whose values the builder turned into attributes, so that no feed can count."""
    baked_in = {node for node in inputs if node.value is not None}
    if baked_in:  # a gradient has none, and its walk would cover the whole graph
        baked_in.difference_update(walk(results, inputs.__contains__))
    ancestors = walk(baked_in, lambda node: node.value is None)
    return [node for node in ancestors if node.value is not None]


def known_integers(node: Node) -> list[int]:
    """Returns a node's elements as a flat list. If they are unknown, it defers the builder."""
    return list(node.known().ravel().tolist())
