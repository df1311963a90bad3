"""Turns a model's ONNX nodes into the engine's, in the order in which they need each other."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.ir.deferred import Deferred, RunTimeBuilder
from convolt.ir.labels import labelled
from convolt.ir.node import Node, NotKnownError, constant
from convolt.ir.ops.sources import placeholder
from convolt.onnx.operators import FLOW_ATTRIBUTES, is_supported
from convolt.onnx.operators.registry import TRANSLATORS, result_dtypes, translate
from convolt.onnx.reader import Graph, OnnxNode
from convolt.onnx.stored import restored_node, stored_node


def import_model(graph: Graph) -> tuple[dict[str, Node], dict[str, Node]]:
    """Returns the inputs and the outputs, by name."""
    inputs = {}
    for name, declared in graph.inputs.items():
        assert declared is not None
        with error_context(f"input {name!r}"):
            inputs[name] = placeholder(*declared, f"input {name!r}")
    outputs = _import_graph(graph, inputs)
    return inputs, dict(zip(graph.outputs, outputs, strict=True))


def _branches(node: OnnxNode) -> list[Graph]:
    return [value for value in node.attributes.values() if isinstance(value, Graph)]


def _reads(node: OnnxNode) -> list[str]:
    """Lists a node's inputs, and then whatever its branches take from outside."""
    names = list(node.inputs)
    for branch in _branches(node) if node.attributes else ():
        own = {
            *branch.inputs,
            *branch.constants,
            *(name for inner in branch.nodes for name in inner.outputs),
        }
        read = [name for inner in branch.nodes for name in _reads(inner)]
        names += [name for name in read + branch.outputs if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def _in_order(graph: Graph) -> Iterator[OnnxNode]:
    makers: dict[str, int] = {}
    for index, node in enumerate(graph.nodes):
        for name in filter(None, node.outputs):
            if name in makers or name in graph.constants or name in graph.inputs:
                raise ValueError(f"{node.label}: its output {name!r} is already defined")
            makers[name] = index
    needs = {
        index: [makers[name] for name in _reads(node) if name in makers]
        for index, node in enumerate(graph.nodes)
    }
    if all(max(earlier, default=-1) < index for index, earlier in needs.items()):
        return iter(graph.nodes)  # as the standard demands
    import graphlib

    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        node = graph.nodes[error.args[1][0]]
        raise ValueError(f"{node.label}: it is part of a cycle") from None
    return (graph.nodes[index] for index in order)


def _import_graph(graph: Graph, outer: dict[str, Node]) -> list[Node]:
    scope = outer | {name: constant(array) for name, array in graph.constants.items()}

    def find(name: str) -> Node:
        if name not in scope:
            raise ValueError(f"nothing defines {name!r}")
        return scope[name]

    for node in _in_order(graph):
        with error_context(node.label), labelled(node.label):
            build = NodeBuilder(node)
            results = _import_node(build, {name: find(name) for name in build.reads})
            if any(node.outputs[len(results) :]):
                raise ValueError(f"it has {len(node.outputs)} outputs, expected {len(results)}")
        scope.update(zip(node.outputs, results, strict=False))
    return [find(name) for name in graph.outputs]


def _import_node(build: "NodeBuilder", inputs: Mapping[str, Node]) -> Sequence[Node]:
    """Returns a node's results, which are deferred if they need sizes that only a call gives."""
    try:
        return build(*inputs.values())
    except NotKnownError:
        pass
    if results := build.run_time_form(*inputs.values()):
        dtypes = [x.dtype for x in results]
    else:
        dtypes = result_dtypes(build.node, inputs)
    return [Deferred(build, at, (dtype, None))(*inputs.values()) for at, dtype in enumerate(dtypes)]


class NodeBuilder(RunTimeBuilder):
    """Takes the inputs of an ONNX node, and returns its results. A pickle can hold one."""

    def __init__(self, node: OnnxNode) -> None:
        self.node, self.reads, self.name = node, _reads(node), node.operator.lower()
        if not is_supported(node.operator):  # as in a pickle of a later release
            raise ValueError(f"unsupported operators: {node.operator}")
        self._holds_graphs = node.operator in FLOW_ATTRIBUTES
        self.is_layer = self._holds_graphs or TRANSLATORS[node.operator].is_layer

    def __call__(self, *tensors: Node) -> Sequence[Node]:
        if self._holds_graphs:
            return self._flow(tensors, is_eager=False)
        return translate(self.node, dict(zip(self.reads, tensors, strict=True)))

    def run_time_form(self, *tensors: Node) -> Sequence[Node] | None:
        return self._flow(tensors, is_eager=True) if self._holds_graphs else None

    def _flow(self, tensors: Sequence[Node], *, is_eager: bool) -> Sequence[Node]:
        from convolt.onnx.flow import Flow

        scope = dict(zip(self.reads, tensors, strict=True))
        return Flow(self.node, scope, _import_graph, is_eager).results()

    def shortcut(self) -> Callable[..., Sequence[Array] | None] | None:
        from convolt.onnx.shortcuts import SHORTCUTS

        function = SHORTCUTS.get(self.node.operator)
        if function is None or not all(self.node.inputs):
            return None
        places, attributes = list(map(self.reads.index, self.node.inputs)), self.node.attributes
        return lambda *arrays: function(*[arrays[at] for at in places], **attributes)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_builder, (stored_node(self.node),)


def restore_builder(stored: dict[str, Any]) -> NodeBuilder:
    """Makes the builder that a pickle holds. Pickles name this function, so it stays here."""
    return NodeBuilder(restored_node(stored))
