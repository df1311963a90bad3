"""Tensors and ops, and how to add them to a graph. A tensor names one of the engine's nodes.

A tensor's operators add ops, and adding an op makes tensors, so the two share this module. What
each operator computes is defined on nodes, in elementwise.py, matrices.py and subscripts.py.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from convolt import arrays
from convolt.ir import shapes
from convolt.ir.deferred import Builder
from convolt.ir.node import Node, TensorType, constant
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.views import Unsqueeze
from convolt.tf1 import elementwise
from convolt.tf1.building import build_outputs
from convolt.tf1.dtypes import DType, as_dtype
from convolt.tf1.graphs import Graph, GraphElement, graph_of, session_or_default
from convolt.tf1.matrices import MatrixProduct
from convolt.tf1.subscripts import Subscript
from convolt.tf1.tensor_shapes import TensorShape
from convolt.tf1.values import as_array

__all__ = ["Operation", "Tensor"]

serial_numbers = itertools.count()
"""Orders all ops by the time at which they were made."""


class Operation(GraphElement):
    """A named op. One without a graph holds a converted Python value, and uses up no name."""

    device = ""

    def __init__(
        self,
        graph: Any,
        name: str,
        kind: str,
        inputs: Sequence["Tensor"],
        nodes: Sequence[Node],
        *,
        has_outputs: bool = True,
    ) -> None:
        self.graph: Graph = graph
        self.name, self.type = name, kind
        self.inputs, self.nodes = tuple(inputs), tuple(nodes)
        self.outputs = [Tensor(self, index) for index in range(len(nodes))] if has_outputs else []
        self.control_inputs: list[Operation] = []
        self.serial_number = next(serial_numbers)
        if graph is not None:
            graph.check_open()
            graph.operations[name] = self

    def as_element(self) -> "Operation":
        return self

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        session_or_default(session).run(self, feed_dict)

    def values(self) -> tuple["Tensor", ...]:
        return tuple(self.outputs)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


def _operators(
    op_type: str, name: str, build: Callable[..., Node] | None = None
) -> tuple[Any, Any]:
    """The method for a binary operator, and the one for its reflected form."""

    def method(self: "Operand", other: object) -> "Tensor":
        return add_binary_op(op_type, name, self, other, build)

    def reflected(self: "Operand", other: object) -> "Tensor":
        return add_binary_op(op_type, name, other, self, build)

    return method, reflected


class Operand(GraphElement):
    """What tensors and variables share. `==` compares identity, so that both can be keys."""

    __array_ufunc__ = None  # so that `array * tensor` calls __rmul__
    op: Operation
    value_index = 0
    device = ""
    _refined_node: Node | None = None

    @property
    def output_node(self) -> Node:
        """The node that the op made. Feeds and gradients refer to it, since all readers do."""
        return self.op.nodes[self.value_index]

    @property
    def node(self) -> Node:
        """The node that a new op reads: `output_node`, with the sizes that `set_shape` added."""
        return self._refined_node or self.op.nodes[self.value_index]

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def dtype(self) -> DType:
        dtype = as_dtype(self.node.dtype)
        is_reference = self.op.type.startswith(("Variable", "Assign"))
        return as_dtype(f"{dtype.name}_ref") if is_reference else dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.node.shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: object) -> None:
        """As in TensorFlow, it informs later ops and checks feeds, but no computed value."""
        sizes, node = self.shape.merge_with(shape).sizes, self.output_node
        if sizes != self.node.shape:
            self._refined_node = Node(Identity(), (node,), node.dtype, sizes, label=node.label)

    def as_element(self) -> "Tensor":
        return self.op.outputs[self.value_index]

    def read(self) -> "Tensor":
        """Returns the tensor that an op gets when this is its argument."""
        raise NotImplementedError

    def __getitem__(self, key: object) -> "Tensor":
        x, subscript = self.read(), Subscript(key)
        inputs = [x, *(convert_integers("an index", bound) for bound in subscript.tensors)]
        shape = subscript.shape(x.node)
        return add_op("StridedSlice", "strided_slice", subscript.build, inputs, shape)

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self.name} has no values until it is run, so use tf.unstack to iterate")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"{self.name} has no values until it is run, so it is no array")

    __add__, __radd__ = _operators("Add", "add")
    __sub__, __rsub__ = _operators("Sub", "sub")
    __mul__, __rmul__ = _operators("Mul", "mul")
    __truediv__, __rtruediv__ = _operators("RealDiv", "truediv", elementwise.true_divide)
    __floordiv__, __rfloordiv__ = _operators("FloorDiv", "floordiv")
    __mod__, __rmod__ = _operators("FloorMod", "mod")
    __pow__, __rpow__ = _operators("Pow", "pow")
    __and__, __rand__ = _operators("LogicalAnd", "and")
    __or__, __ror__ = _operators("LogicalOr", "or")
    __xor__, __rxor__ = _operators("LogicalXor", "xor")

    def __lt__(self, other: object) -> "Tensor":
        return add_binary_op("Less", None, self, other)

    def __le__(self, other: object) -> "Tensor":
        return add_binary_op("LessEqual", None, self, other)

    def __gt__(self, other: object) -> "Tensor":
        return add_binary_op("Greater", None, self, other)

    def __ge__(self, other: object) -> "Tensor":
        return add_binary_op("GreaterEqual", None, self, other)

    def __matmul__(self, other: object) -> "Tensor":
        return add_matmul_op(MatrixProduct(), "matmul", self, other)

    def __rmatmul__(self, other: object) -> "Tensor":
        return add_matmul_op(MatrixProduct(), "matmul", other, self)

    def __neg__(self) -> "Tensor":
        return add_unary_op("Neg", None, self)

    def __abs__(self) -> "Tensor":
        return add_unary_op("Abs", None, self)

    def __invert__(self) -> "Tensor":
        return add_unary_op("LogicalNot", None, self)


class Tensor(Operand):
    """One output of an op."""

    def __init__(self, op: Operation, value_index: int) -> None:
        self.op, self.value_index = op, value_index

    def read(self) -> "Tensor":
        return self

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return session_or_default(session).run(self, feed_dict)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self.name} has no value until it is run, so it cannot be a Python bool: use "
            "`is not None` or tf.cond"
        )

    def __str__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name})'

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


def add_op(
    op_type: str,
    name: str | None,
    build: Callable[..., Node],
    inputs: Sequence[Tensor],
    shape: shapes.PartialShape = None,
    dtype: arrays.DType | None = None,
) -> Tensor:
    """Adds an op with one output to the graph of its inputs, or else to the default graph.

    Args:
        op_type: TensorFlow's name for this kind of op.
        name: The op's name within the current name scope. The default is its type.
        build: Makes the result's node from the inputs' nodes. It may be deferred: see building.py.
        inputs: The op's inputs.
        shape: What is known of the result's shape even if `build` is deferred.
        dtype: The result's dtype if `build` is deferred. The default is the first input's.

    Returns:
        The op's output.

    Raises:
        ValueError: If the name is invalid, or the inputs are from different graphs.
    """
    expected = (inputs[0].node.dtype if dtype is None else dtype), shape
    return add_multi_output_op(op_type, name, lambda *nodes: [build(*nodes)], inputs, [expected])[0]


def add_multi_output_op(
    op_type: str,
    name: str | None,
    build: Builder,
    inputs: Sequence[Tensor],
    types: Sequence[TensorType],
) -> list[Tensor]:
    """Adds an op whose builder returns a list of nodes. `types` has a dtype and shape for each."""
    graph = graph_of(inputs)
    name = graph.unique_name(name or op_type)
    nodes = build_outputs(graph, name, build, [x.node for x in inputs], types)
    op = Operation(graph, name, op_type, inputs, nodes)
    op.control_inputs += graph.context.control_inputs
    return list(op.outputs)


def add_op_for_node(op_type: str, name: str | None, node: Node, inputs: Sequence[Tensor]) -> Tensor:
    """Adds an op whose output is a node that is built already."""
    return add_op(op_type, name, lambda *_: node, inputs, dtype=node.dtype)


def add_no_op(
    name: str | None, after: Sequence[Operation], assignments: Sequence[Node] = ()
) -> Operation:
    """Adds an op without outputs. Running it runs the ops in `after`, and makes the assignments."""
    graph = graph_of(after)
    earlier = [node for op in after for node in op.nodes]
    node = Identity()(constant(False), *graph.control_nodes(), *earlier, *assignments)
    op = Operation(graph, graph.unique_name(name or "NoOp"), "NoOp", (), [node], has_outputs=False)
    op.control_inputs += *graph.context.control_inputs, *after
    return op


def add_unary_op(op_type: str, name: str | None, x: Any) -> Tensor:
    """Adds one of the element-wise ops that take one input."""
    return add_op(op_type, name, elementwise.BUILDERS[op_type], [convert(x)])


def add_binary_op(
    op_type: str, name: str | None, x: Any, y: Any, build: Callable[..., Node] | None = None
) -> Tensor:
    """Adds one of the element-wise ops that broadcast two inputs. `build` replaces its builder."""
    first, second = convert_alike(x, y)
    shape = shapes.broadcast(first.node.shape, second.node.shape)
    return add_op(op_type, name, build or elementwise.BUILDERS[op_type], [first, second], shape)


def add_matmul_op(product: MatrixProduct, name: str | None, a: Any, b: Any) -> Tensor:
    """Adds a matrix product."""
    first, second = convert_alike(a, b)
    shape = product.shape(first.shape, second.shape)
    return add_op("MatMul", name, product.build, [first, second], shape)


def add_pack_op(name: str, values: Sequence[Any], axis: int = 0) -> Tensor:
    """Adds an op that stacks the values along a new axis."""

    def build(*nodes: Node) -> Node:
        return Concat(axis)(*map(Unsqueeze((axis,)), nodes))

    return add_op("Pack", name, build, convert_alike(*values))


def unnamed_tensor(node: Node) -> Tensor:
    """Wraps a node so that it can be an op's input, without adding anything to a graph."""
    return Operation(None, "Const", "Const", (), [node]).outputs[0]


def first_operand(value: object) -> Operand | None:
    """Returns the first tensor or variable in nested lists, if there is one."""
    return next(_operands(value), None)


def _operands(value: object) -> Iterator[Operand]:
    if isinstance(value, Operand):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):  # saves a call for each number of a long list
                yield from _operands(item)


def convert(value: Any, dtype: arrays.DType | None = None) -> Tensor:
    """Converts an op's argument to a tensor.

    Args:
        value: A tensor, a variable, a `TensorShape`, or plain values. A list that holds tensors is
            stacked.
        dtype: The dtype that a tensor must have, and that plain values are converted to.

    Returns:
        The tensor.

    Raises:
        TypeError: If a tensor has another dtype, or plain values do not convert to it.
    """
    if isinstance(value, Operand):
        if dtype is not None and value.node.dtype != dtype:
            raise TypeError(
                f"{value.name} is {as_dtype(value.node.dtype).name}, expected "
                f"{as_dtype(dtype).name}; tf.cast converts it"
            )
        return value.read()
    if first_operand(value) is not None:
        return convert(add_pack_op("packed", value), dtype)
    if isinstance(value, TensorShape):
        value = value.as_list()
        dtype = dtype or np.dtype(np.int32)
    return unnamed_tensor(constant(as_array(value, dtype)))


def convert_alike(*values: Any) -> list[Tensor]:
    """Converts all values to the dtype of the first tensor among them, or else of the first one."""
    first = first_operand(values)
    if first is None:
        first = convert(values[0])
    return [convert(value, first.node.dtype) for value in values]


def convert_integers(name: str, value: Any) -> Tensor:
    """Converts sizes, axes or indices, which may have any integer dtype. `name` is for errors."""
    tensor = convert(value)
    known = tensor.node.value
    if known is not None and known.size == 0:  # an empty list would be float32
        return convert(known.astype(np.int32))
    if not tensor.dtype.is_integer:
        raise TypeError(f"{name} is {tensor.dtype.name}, expected int32 or int64")
    return tensor
