"""An ONNX file as plain Python values, with its functions written out where they are called."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.io import onnx_schema as schema
from convolt.io.protobuf import DAMAGED, Message, check_node_count, message_bytes
from convolt.ir.node import TensorType
from convolt.onnx.ports import declared_type
from convolt.onnx.tensors import read_tensor

# Exporters nest a function for each module, which makes about ten levels.
MAX_DEPTH = 64
# The bytes of an attribute that is worth remembering.
_SHORT = 64
_STANDARD = "", "ai.onnx"
_PORTS = "input", "output"


class OnnxNode(NamedTuple):
    label: str
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    opset: int
    """The model's, or that of the function in which it stands."""
    draws: Iterator[int]
    """Counts the runs of a random operator, however often it is translated."""
    loops_before: int
    """In the whole model."""


class Graph(NamedTuple):
    inputs: dict[str, TensorType | None]
    """The body of a loop has only their names."""
    outputs: list[str]
    constants: dict[str, Array]
    nodes: list[OnnxNode]


def open_model(source: str | bytes) -> Message:
    """The model in a file, or in bytes."""
    data = message_bytes(source)
    try:
        model = Message(data, schema.MODEL)
        if not model.parts("opset_import"):
            raise ValueError(f"{DAMAGED}: it has no opset")
    except ValueError as error:
        raise ValueError(f"this is not an ONNX file, or {error}") from None
    return model


def read_graph(
    model: Message, graph: Message, path: str, is_supported: Callable[[str], bool]
) -> tuple[Graph, set[str]]:
    """The model's graph or a part of it, and the files of external data that were read for it."""
    opset = _read_opset(model, schema.NEWEST_OPSET)
    reader = _Reader(path, model.messages("functions", schema.FUNCTION))
    if unknown := [name for name in reader.survey(graph) if not is_supported(name)]:
        raise ValueError(f"unsupported operators: {', '.join(sorted(unknown))}")
    return reader.graph(graph, _Call("", {}, {}, opset)), reader.data_files


def _read_opset(owner: Message, default: int) -> int:
    """The version of the standard operators that a model or a function imports."""
    entries = owner.messages("opset_import", schema.OPSET)
    versions = [entry.integer("version") for entry in entries if entry.text("domain") in _STANDARD]
    opset = max(versions, default=default)
    if not 1 <= opset <= schema.NEWEST_OPSET:
        raise ValueError(f"the opset is {opset}, expected 1 to {schema.NEWEST_OPSET}")
    return opset


class _Call(NamedTuple):
    """What the names inside one call of a function stand for."""

    prefix: str
    names: Mapping[str, str]
    attributes: Mapping[str, Any]
    opset: int

    def rename(self, name: str) -> str:
        return name and self.names.get(name, self.prefix + name)

    def renamed(self, names: list[str]) -> tuple[str, ...]:
        return tuple(map(self.rename, names) if self.prefix else names)


def operator_key(message: Message, name: str) -> tuple[str, str]:
    """A node's operator and overload, or those that call a function."""
    domain, operator = message.text("domain"), message.text(name)
    return operator if domain in _STANDARD else f"{domain}.{operator}", message.text("overload")


class _Reader:
    def __init__(self, path: str, functions: Iterable[Message]) -> None:
        self._path = path
        self.data_files: set[str] = set()
        self._functions = {operator_key(function, "name"): function for function in functions}
        self._loops = 0
        self._calls = itertools.count(1)
        self._known_attributes: dict[bytes, tuple[str, Any]] = {}
        """Most attributes stand again and again, byte for byte."""
        self._plain_attributes: set[bytes] = set()
        """Those that the survey has found to hold no graph."""

    def survey(self, graph: Message) -> set[str]:
        """The operators, if the model is within the limits. A function is read once per depth."""

        @functools.cache
        def visit(body: Message, depth: int) -> tuple[set[str], int]:
            if depth > MAX_DEPTH:
                raise ValueError(f"its functions or branches nest more than {MAX_DEPTH} deep")
            used, count = set[str](), 0
            for node in body.messages("node", schema.NODE):
                key, count = operator_key(node, "op_type"), count + 1
                inner = list(self._subgraphs(node))
                if key in self._functions:
                    inner.append(self._functions[key])
                else:
                    used.add(key[0])
                for one in inner:
                    more, nodes = visit(one, depth + 1)
                    used, count = used | more, count + nodes
                check_node_count(max(count, len(body.parts("node"))))
            return used, count

        try:
            return visit(graph, 0)[0]
        finally:
            visit.cache_clear()  # it refers to itself, and would keep the file mapped

    def _subgraphs(self, node: Message) -> Iterator[Message]:
        for part in node.parts("attribute"):
            if len(part) <= _SHORT and bytes(part) in self._plain_attributes:
                continue
            attribute = Message(part, schema.ATTRIBUTE)
            if attribute.parts("g"):
                yield attribute.message("g", schema.GRAPH)
            elif len(part) <= _SHORT:
                self._plain_attributes.add(bytes(part))

    def graph(self, graph: Message, call: _Call, *, is_body: bool = False) -> Graph:
        if graph.parts("sparse_initializer"):
            raise ValueError("sparse initializers are not supported")
        constants, inputs = {}, {}
        for tensor in graph.messages("initializer", schema.TENSOR):
            name = call.rename(tensor.text("name"))
            with error_context(f"initializer {name!r}"):
                constants[name] = read_tensor(tensor, self._path, self.data_files)
        for value in graph.messages("input", schema.VALUE):
            name = call.rename(value.text("name"))
            if name not in constants:  # older files list their weights as inputs too
                with error_context(f"input {name!r}"):
                    inputs[name] = None if is_body else declared_type(value)
        outputs = [call.rename(one.text("name")) for one in graph.messages("output", schema.VALUE)]
        return Graph(inputs, outputs, constants, list(self._nodes(graph, call)))

    def _nodes(self, body: Message, call: _Call) -> Iterator[OnnxNode]:
        for message in body.messages("node", schema.NODE):
            key = operator_key(message, "op_type")
            inputs, outputs = (
                call.renamed(message.texts("input")),
                call.renamed(message.texts("output")),
            )
            label = f"{key[0]} node {message.text('name') or ''.join(outputs[:1])!r}"
            with error_context(label):
                attributes = self._attributes(message, "attribute", call)
            node = OnnxNode(
                label,
                key[0],
                inputs,
                outputs,
                attributes,
                call.opset,
                itertools.count(),
                self._loops,
            )
            self._loops += "body" in attributes
            yield from (
                self._inline(self._functions[key], node) if key in self._functions else [node]
            )

    def _inline(self, function: Message, node: OnnxNode) -> Iterator[OnnxNode]:
        inputs, outputs = map(function.texts, _PORTS)
        if len(node.inputs) > len(inputs) or len(node.outputs) > len(outputs):
            raise ValueError(f"{node.label}: it has more inputs or outputs than its function")
        names = dict(itertools.zip_longest(inputs, node.inputs, fillvalue=""))
        names |= {
            inner: outer for inner, outer in zip(outputs, node.outputs, strict=False) if outer
        }
        with error_context(node.label):
            opset = _read_opset(function, node.opset)
        call = _Call(f"{node.operator}#{next(self._calls)}/", names, {}, opset)
        attributes = self._attributes(function, "attribute_proto", call) | node.attributes
        return self._nodes(function, call._replace(attributes=attributes))

    def _attributes(self, owner: Message, field: str, call: _Call) -> dict[str, Any]:
        found = {}
        for part in owner.parts(field):
            key = bytes(part) if len(part) <= _SHORT else b""
            if key in self._known_attributes:
                name, found[name] = self._known_attributes[key]
                continue
            attribute = Message(part, schema.ATTRIBUTE)
            name, reference = attribute.text("name"), attribute.text("ref_attr_name")
            if not reference:
                with error_context(f"attribute {name!r}"):
                    found[name] = self._attribute(attribute, call)
                if key and not isinstance(found[name], Graph):
                    self._known_attributes[key] = name, found[name]
            elif isinstance(call.attributes.get(reference), Graph):  # the survey did not count it
                raise ValueError(f"attribute {name!r} is a graph that is passed to a function")
            elif reference in call.attributes:
                found[name] = call.attributes[reference]
        return found

    def _attribute(self, attribute: Message, call: _Call) -> Any:
        match schema.ATTRIBUTE_TYPES.get(attribute.integer("type")):
            case "int":
                return attribute.integer("i")
            case "ints":
                return attribute.few_integers("ints")
            case "float":
                return [0.0, *attribute.fixed("f", "<f4").tolist()][-1]
            case "floats":
                return tuple(attribute.fixed("floats", "<f4").tolist())
            case "string":
                return attribute.text("s")
            case "strings":
                return tuple(attribute.texts("strings"))
            case "tensor":
                return read_tensor(
                    attribute.message("t", schema.TENSOR), self._path, self.data_files
                )
            case "graph":
                return self.graph(attribute.message("g", schema.GRAPH), call, is_body=True)
        raise ValueError("its type is not supported")
