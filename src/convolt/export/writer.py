"""The messages of an ONNX file that is being written."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from convolt.arrays import Array, DType
from convolt.io import onnx_schema as schema
from convolt.io.protobuf import encoded
from convolt.ir.node import Node

# Old enough for most runtimes and converters.
_OPSET, _IR_VERSION = 17, 8
_MAX_BYTES = (1 << 31) - 1  # protobuf's own
_DTYPE_CODES = {name: code for code, name in schema.DATA_TYPES.items()}
_ATTRIBUTE_CODES = {name: code for code, name in schema.ATTRIBUTE_TYPES.items()}

Operand = Node | Array | str
"""A node, a constant, or the name of a result. An empty name leaves an input out."""
Attribute = int | float | str | Sequence[int]


def dtype_code(dtype: DType) -> int:
    return _DTYPE_CODES[{"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)]


class Writer:
    def __init__(self, inputs: Mapping[str, Node], outputs: Mapping[str, Node]) -> None:
        self._inputs, self._outputs = inputs, outputs
        self.names = {node: name for name, node in inputs.items()}
        self.label = ""
        """After which new results are named."""
        self._counts: Counter[str] = Counter()
        self._nodes: list[bytes] = []
        self._initializers: list[bytes] = []

    def add(self, operator: str, *inputs: Operand, **attributes: Attribute) -> str:
        """Returns the name of the result."""
        name = self._new_name(operator)
        self._add_node(operator, inputs, name, attributes)
        return name

    def name_of(self, operand: Operand) -> str:
        """A constant is stored on first use."""
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Node):
            if operand not in self.names:
                self.names[operand] = self.name_of(operand.known())
            return self.names[operand]
        name, array = self._new_name("constant"), np.asarray(operand)
        data = array.astype(array.dtype.newbyteorder("<")).tobytes()
        fields: dict[str, Any] = {"dims": list(array.shape), "data_type": dtype_code(array.dtype)}
        self._initializers.append(encoded(schema.TENSOR, **fields, name=name, raw_data=data))
        return name

    def model(self, metadata: Mapping[str, str]) -> bytes:
        for name, node in self._outputs.items():
            if self.name_of(node) != name:
                self._add_node("Identity", [node], name, {})
        if sum(map(len, self._initializers + self._nodes)) > _MAX_BYTES:
            raise ValueError("its weights are larger than the 2 GiB that an ONNX file can hold")
        graph = encoded(
            schema.GRAPH,
            node=self._nodes,
            name="network",
            initializer=self._initializers,
            input=[_port(*one) for one in self._inputs.items()],
            output=[_port(*one) for one in self._outputs.items()],
        )
        return encoded(
            schema.MODEL,
            ir_version=_IR_VERSION,
            producer_name="convolt",
            graph=graph,
            opset_import=encoded(schema.OPSET, domain="", version=_OPSET),
            metadata_props=[
                encoded(schema.ENTRY, key=key, value=value) for key, value in metadata.items()
            ],
        )

    def _new_name(self, kind: str) -> str:
        stem = f"{self.label}/{kind}"
        self._counts[stem] += 1
        name = f"{stem}_{self._counts[stem]}"
        return self._new_name(kind) if name in self._inputs or name in self._outputs else name

    def _add_node(
        self,
        operator: str,
        inputs: Sequence[Operand],
        name: str,
        attributes: Mapping[str, Attribute],
    ) -> None:
        self._nodes.append(
            encoded(
                schema.NODE,
                input=list(map(self.name_of, inputs)),
                output=name,
                name=name,
                op_type=operator,
                attribute=[_attribute(*one) for one in attributes.items()],
            )
        )


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, int | float | str):
        kind = (
            "float" if isinstance(value, float) else "int" if isinstance(value, int) else "string"
        )
        return encoded(schema.ATTRIBUTE, name=name, type=_ATTRIBUTE_CODES[kind], **{kind[0]: value})
    return encoded(
        schema.ATTRIBUTE, name=name, type=_ATTRIBUTE_CODES["ints"], ints=list(map(int, value))
    )


def _port(name: str, node: Node) -> bytes:
    def dimension(axis: int, size: int | None) -> bytes:
        if size is not None:
            return encoded(schema.DIMENSION, dim_value=size)
        return encoded(schema.DIMENSION, dim_param=[] if axis else "batch")

    sizes = [dimension(*one) for one in enumerate(node.shape or ())]
    shape = [] if node.shape is None else encoded(schema.SHAPE, dim=sizes)
    tensor = encoded(schema.TENSOR_TYPE, elem_type=dtype_code(node.dtype), shape=shape)
    return encoded(schema.VALUE, name=name, type=encoded(schema.TYPE, tensor_type=tensor))
