"""An ONNX model in a file or in bytes, and the network that it or a part of it becomes."""

import contextlib
from collections.abc import Sequence

import numpy as np

from convolt.io import onnx_schema as schema
from convolt.io.protobuf import DAMAGED, Message
from convolt.ir.node import TensorType
from convolt.onnx.cutting import cut, value_names
from convolt.onnx.importer import import_model
from convolt.onnx.operators import is_supported
from convolt.onnx.ports import declaration, declared_type
from convolt.onnx.reader import Graph, open_model, read_graph
from convolt.runtime.network import Network

# Before this version of the format, every initializer had to be listed as an input.
_OPTIONAL_INPUTS_VERSION = 4
_SIZE_ADVICE = (
    "the file fixes these sizes, so export it again with them free: with dynamic_shapes or "
    "dynamic_axes in torch.onnx.export, or with dynamic=True in Ultralytics"
)


class OnnxModel:
    """It keeps its file mapped for as long as it lives."""

    def __init__(self, source: str | bytes) -> None:
        self._path = source if isinstance(source, str) else ""
        self.message = open_model(source)
        self.graph = self.message.message("graph", schema.GRAPH)
        if not self.graph.parts("output"):
            raise ValueError(f"{DAMAGED}: it has no outputs")

    def metadata(self) -> dict[str, str]:
        entries = self.message.messages("metadata_props", schema.ENTRY)
        return {entry.text("key"): entry.text("value") for entry in entries}

    def values(self, *fields: str) -> dict[str, Message]:
        """What the graph declares in these fields, by name."""
        listed = (value for field in fields for value in self.graph.messages(field, schema.VALUE))
        return {value.text("name"): value for value in listed}

    def network(
        self, name: str, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
    ) -> Network:
        """The whole model, or with names the part between those tensors."""
        part = self.graph
        if inputs or outputs:
            outputs = outputs or value_names(part, "output")
            part = cut(part, inputs, outputs)
        try:
            graph, data_files = read_graph(self.message, part, self._path, is_supported)
            if outputs:
                graph = self._with_ends(graph, inputs, outputs)
            network = Network(name, *import_model(graph))
        except (TypeError, ValueError) as error:
            from convolt.onnx.gaps import describe_gaps

            gaps = describe_gaps(self.message, part)
            if gaps or isinstance(error, TypeError):  # here a wrong dtype is the file's fault
                raise ValueError(gaps or str(error)) from error
            raise
        network.data_files, network.metadata = tuple(sorted(data_files)), self.metadata()
        network.size_advice = _SIZE_ADVICE
        if self.message.integer("ir_version") >= _OPTIONAL_INPUTS_VERSION:
            self._allow_overrides(network, graph)
        return network

    def _allow_overrides(self, network: Network, graph: Graph) -> None:
        listed = self.values("input").items()
        if types := {
            name: declared_type(value) for name, value in listed if name in graph.constants
        }:
            from convolt.onnx.overriding import Overrides

            network.overrides = Overrides(graph, types)

    def _with_ends(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> Graph:
        """The model's own inputs stay, after the new ones, as far as they are still needed."""
        types = {name: graph.inputs.get(name) or self._type_of(name) for name in inputs}
        nodes = [
            node._replace(outputs=tuple("" if name in types else name for name in node.outputs))
            for node in graph.nodes
        ]
        constants = {name: array for name, array in graph.constants.items() if name not in types}
        return Graph({**types, **graph.inputs}, list(outputs), constants, nodes)

    def _type_of(self, name: str) -> TensorType:
        """As it is declared, or else as the nodes before it give it, or else float32."""
        value = self.values("value_info", "output").get(name)
        if value and declaration(value).dtype_code:
            return declared_type(value)
        with contextlib.suppress(TypeError, ValueError):
            before, _ = read_graph(
                self.message, cut(self.graph, (), [name]), self._path, is_supported
            )
            tensor = import_model(before._replace(outputs=[name]))[1][name]
            return tensor.dtype, tensor.shape
        return np.dtype(np.float32), None
