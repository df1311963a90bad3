"""How every function here adds an op: it hands a builder to the engine, and names the result."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convolt.arrays import Array, DType
from convolt.errors import error_context
from convolt.ir.deferred import Builder, deferred
from convolt.ir.labels import labelled
from convolt.ir.node import Node, TensorType, constant
from convolt.ir.ops.identity import Identity
from convolt.ir.shapes import PartialShape, merged
from convolt.ir.walk import walk
from convolt.tf1.graphs import Graph, graph_of
from convolt.tf1.tensors import Operation, Tensor

# Enough for shapes and settings. Larger constants are folded once, when a run is planned.
_MAX_FOLDED_CELLS = 64


def operation(
    kind: str,
    name: str | None,
    build: Callable[..., Node],
    inputs: Sequence[Tensor],
    shape: PartialShape = None,
    dtype: DType | None = None,
) -> Tensor:
    """`build` takes the inputs' nodes, and may ask for sizes and values that only a run knows.

    It is then called again for each plan, and the result has this shape and this dtype (the first
    input's by default) until then.
    """
    expected = inputs[0].node.dtype if dtype is None else dtype, shape
    return operations(kind, name, lambda *nodes: [build(*nodes)], inputs, [expected])[0]


def operations(
    kind: str,
    name: str | None,
    build: Builder,
    inputs: Sequence[Tensor],
    types: Sequence[TensorType],
) -> list[Tensor]:
    """The same, for an op with several results."""
    graph, sources = graph_of(inputs), [x.node for x in inputs]
    name = graph.unique_name(name or kind)
    with error_context(name), labelled(name):
        results = deferred(build, sources, types)
    graph.unfeedable.update(_constants_built_in(results, set(sources)))
    # A node of its own, so that feeding it or asking for its gradient touches no other tensor.
    nodes = [Identity()(result, *sources, *controls(graph)) for result in results]
    for node, result, (_, shape) in zip(nodes, results, types, strict=True):
        node.label, node.shape = name, merged(result.shape, shape)
        if result.value is not None and result.value.size <= _MAX_FOLDED_CELLS:
            node.value = result.value
    made = Operation(graph, name, kind, inputs, nodes)
    made.control_inputs += graph.context.controls
    return list(made.outputs)


def _constants_built_in(results: Sequence[Node], sources: set[Node]) -> list[Node]:
    """Those whose values the builder read, and which are no inputs of what it built."""
    unread = {node for node in sources if node.value is not None}
    if unread:  # a gradient has none, and its walk would cover the whole graph
        unread.difference_update(walk(results, sources.__contains__))
    constants = walk(unread, lambda node: node.value is None)
    return [node for node in constants if node.value is not None]


def standing_for(
    kind: str, node: Node, inputs: Sequence[Tensor], name: str | None = None
) -> Tensor:
    """Names a node that is built already."""
    return operation(kind, name, lambda *_: node, inputs, dtype=node.dtype)


def effect(
    kind: str, name: str | None, after: Sequence[Operation], assignments: Sequence[Node] = ()
) -> Operation:
    """An op without a result. Running it makes these assignments, and those of these ops."""
    graph = graph_of(after)
    nodes = [node for op in after for node in op.nodes]
    node = Identity()(constant(False), *controls(graph), *nodes, *assignments)
    made = Operation(graph, graph.unique_name(name or kind), kind, (), [node], has_outputs=False)
    made.control_inputs += *graph.context.controls, *after
    return made


def controls(graph: Graph) -> list[Node]:
    return [node for op in graph.context.controls for node in op.nodes]


def integers(node: Node) -> list[int]:
    """For a builder."""
    return list(node.known().ravel().tolist())


def partial_value(tensor: Tensor) -> Array | None:
    """As objects, with None for each number that is not known yet."""
    node = tensor.node
    if node.value is not None:
        return node.value.astype(object)
    if tensor.partial is None and tensor.shape.is_fully_defined() and tensor.dtype.is_integer:
        return np.full(node.sizes, None) if np.prod(node.sizes) <= _MAX_FOLDED_CELLS else None
    return tensor.partial


def as_shape(tensor: Tensor) -> PartialShape:
    """What is known of the shape that a vector holds."""
    sizes = partial_value(tensor)
    if sizes is None:
        return None
    return tuple(None if size is None or size < 0 else size for size in sizes.flat)


def with_partial_value(result: Tensor, move: Callable[..., Any], *inputs: Tensor) -> Tensor:
    """Follows sizes through an op that only moves them, as `move` does with arrays."""
    if result.dtype.is_integer and result.node.value is None:
        values = [partial_value(x) for x in inputs]
        if all(value is not None for value in values):
            result.partial = np.array(move(*values), object)
            if None not in result.partial.flat:
                result.node.value = result.partial.astype(result.node.dtype)
    return result
