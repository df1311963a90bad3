"""An ONNX file as plain Python values, so that the parsed message can be freed."""

import functools
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from convolt.arrays import Array, DType
from convolt.errors import blamed_on
from convolt.files import read_bytes
from convolt.ops.shapes import PartialShape
from convolt.ops.tensor import check_size

_MOST_FILE_BYTES = 2**31 - 1  # Protocol Buffers' own limit; larger weights are external
# The largest image models have about ten thousand.
MOST_NODES = 200_000

_DTYPES: dict[int, DType] = {
    helper.np_dtype_to_tensor_dtype(np.dtype(code)): np.dtype(code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}


class Node(NamedTuple):
    label: str
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    attribute_types: dict[str, int]


class Graph(NamedTuple):
    inputs: dict[str, tuple[DType, PartialShape]]
    outputs: list[str]
    constants: dict[str, Array]
    nodes: list[Node]


class Model(NamedTuple):
    opset: int
    graph: Graph


def dtype_of(code: int) -> DType:
    if code not in _DTYPES:
        known = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code).lower() if known else code
        raise ValueError(f"dtype {name} is not supported")
    return _DTYPES[code]


def read_model(path: Path, operators: Set[str]) -> Model:
    try:
        model = onnx.load_model_from_string(read_bytes(path, _MOST_FILE_BYTES))
    except DecodeError:
        raise ValueError("this is not an ONNX file, or it is damaged or cut short") from None
    opsets = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    if not model.graph.output or not model.opset_import:
        raise ValueError("this is not a whole ONNX model: it has no outputs or no opset")
    newest = onnx.defs.onnx_opset_version()
    opset = max(opsets, default=newest)
    if not 1 <= opset <= newest:
        raise ValueError(f"the opset is {opset}, but the onnx package knows none after {newest}")
    if _count_nodes(model) > MOST_NODES:
        raise ValueError(f"the model has more than {MOST_NODES:,} nodes")
    if model.functions:
        from onnx.inliner import inline_local_functions

        try:
            model = inline_local_functions(model)
        except (onnx.checker.ValidationError, RuntimeError) as error:
            raise ValueError(f"the model's functions cannot be inlined: {error}") from error
    if unknown := set(_operators(model.graph)) - operators:
        raise ValueError(f"unsupported operators: {', '.join(sorted(unknown))}")
    return Model(opset, _read_graph(model.graph, path.parent))


def _operator(node: onnx.NodeProto) -> str:
    return str(node.op_type) if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _operators(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield _operator(node)
        for attribute in node.attribute:
            yield from _operators(attribute.g)


def _count_nodes(model: onnx.ModelProto) -> int:
    """As they will be once functions are inlined."""
    bodies = {(one.domain, one.name, one.overload): one.node for one in model.functions}

    @functools.cache
    def in_function(key: tuple[str, str, str]) -> int:
        return count(bodies[key])

    def count(nodes: Any) -> int:
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            total += in_function(key) if key in bodies else 1
            total += sum(count(one.g.node) for one in node.attribute if one.HasField("g"))
        return total

    try:
        return count(model.graph.node)
    except RecursionError:
        raise ValueError("the model's functions call themselves") from None


def _read_graph(graph: onnx.GraphProto, folder: Path) -> Graph:
    if graph.sparse_initializer:
        raise ValueError("sparse initializers are not supported")
    constants, inputs = {}, {}
    for tensor in graph.initializer:
        with blamed_on(f"initializer {tensor.name!r}"):
            constants[tensor.name] = _read_tensor(tensor, folder)
    for value in graph.input:
        if value.name not in constants:  # older files list their weights as inputs too
            with blamed_on(f"input {value.name!r}"):
                inputs[value.name] = _read_type(value.type)
    outputs = [value.name for value in graph.output]
    return Graph(inputs, outputs, constants, [_read_node(node, folder) for node in graph.node])


def _read_type(declared: onnx.TypeProto) -> tuple[DType, PartialShape]:
    if not declared.HasField("tensor_type"):
        raise ValueError("only tensors are supported, and no sequences, maps or optional values")
    tensor = declared.tensor_type
    # Exporters also write a free size as 0 or -1.
    sizes = tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)
    return dtype_of(tensor.elem_type), sizes if tensor.HasField("shape") else None


def _read_tensor(tensor: TensorProto, folder: Path) -> Array:
    check_size(dtype_of(tensor.data_type), tuple(tensor.dims))
    try:
        # It refuses external data outside the folder, behind a link, or past the end of its file.
        array = numpy_helper.to_array(tensor, str(folder))
    except (onnx.checker.ValidationError, OSError, RuntimeError) as error:
        raise ValueError(f"its external data cannot be read: {error}") from error
    array.flags.writeable = False
    return array


def _read_node(node: onnx.NodeProto, folder: Path) -> Node:
    operator = _operator(node)
    label = f"{operator} node {node.name or next(iter(node.output), '')!r}"
    attributes = {}
    for attribute in node.attribute:
        with blamed_on(f"{label}: attribute {attribute.name!r}"):
            attributes[attribute.name] = _read_attribute(attribute, folder)
    types = {attribute.name: int(attribute.type) for attribute in node.attribute}
    return Node(label, operator, tuple(node.input), tuple(node.output), attributes, types)


def _read_attribute(attribute: AttributeProto, folder: Path) -> Any:
    """None for the kinds that no supported operator takes."""
    match attribute.type:
        case AttributeProto.INT | AttributeProto.FLOAT:
            return helper.get_attribute_value(attribute)
        case AttributeProto.INTS | AttributeProto.FLOATS:
            return tuple(helper.get_attribute_value(attribute))
        case AttributeProto.STRING:
            return attribute.s.decode(errors="replace")
        case AttributeProto.TENSOR:
            return _read_tensor(attribute.t, folder)
        case AttributeProto.GRAPH:
            return _read_graph(attribute.g, folder)
    return None
