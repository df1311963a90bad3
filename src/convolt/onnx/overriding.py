"""Initializers that are also inputs. They are constants until a call feeds them."""

from collections.abc import Collection
from typing import Any, Self

from convolt.ir.node import Node, TensorType
from convolt.onnx.importer import import_model
from convolt.onnx.reader import Graph
from convolt.onnx.stored import restored_graph, stored_graph


class Overrides:
    """Keeps a model as its file has it, since a network's own weights are folded together."""

    def __init__(self, graph: Graph, types: dict[str, TensorType]) -> None:
        self._graph, self.types = graph, types

    def build(self, names: Collection[str]) -> tuple[dict[str, Node], dict[str, Node]]:
        """The model's inputs and outputs, with these initializers as further inputs."""
        graph = self._graph
        inputs = graph.inputs | {name: self.types[name] for name in names}
        constants = {name: array for name, array in graph.constants.items() if name not in names}
        return import_model(graph._replace(inputs=inputs, constants=constants))

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_overrides, (stored_graph(self._graph), self.types)


def restore_overrides(graph: dict[str, Any], types: dict[str, TensorType]) -> Overrides:
    """Makes what a pickle holds. Pickles name this function, so it stays here."""
    return Overrides(restored_graph(graph), types)
