"""Tensors and ops. Each tensor is a name for one of the engine's, which is called its node here."""

import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.tf1.dtypes import DType, as_dtype
from convolt.tf1.graphs import Graph, get_default_session
from convolt.tf1.tensor_shapes import TensorShape

__all__ = ["Operation", "Tensor"]

_numbers = itertools.count()


def session_or_default(session: Any) -> Any:
    if (session := session or get_default_session()) is None:
        raise ValueError("there is no default session: use `with sess.as_default()`, or pass one")
    return session


class Operation:
    """One without a graph stands for a Python value, and takes no name away from the others."""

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
        self.name, self.type, self.inputs, self.nodes = name, kind, tuple(inputs), tuple(nodes)
        self.outputs = [Tensor(self, index) for index in range(len(nodes) * has_outputs)]
        self.control_inputs: list[Operation] = []
        self.number = next(_numbers)
        if graph is not None:
            graph.check_open()
            graph.operations[name] = self

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        session_or_default(session).run(self, feed_dict)

    def values(self) -> tuple["Tensor", ...]:
        return tuple(self.outputs)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


def _operator(function: str, name: str, *, reflected: bool = False) -> Any:
    def method(*operands: object) -> Any:
        from convolt import tf1  # which is built on this module

        return getattr(tf1, function)(*operands[:: -1 if reflected else 1], name=name)

    return method


def _both_sides(function: str, name: str) -> tuple[Any, Any]:
    return _operator(function, name), _operator(function, name, reflected=True)


class Operand:
    """What tensors and variables share. `==` compares identity, so that both can be keys."""

    __array_ufunc__ = None  # so that `array * tensor` comes here
    op: Operation
    value_index = 0
    device = ""

    @property
    def node(self) -> Node:
        return self.op.nodes[self.value_index]

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def dtype(self) -> DType:
        is_reference = self.op.type.startswith(("Variable", "Assign"))
        return as_dtype(as_dtype(self.node.dtype).name + "_ref" * is_reference)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.node.shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: object) -> None:
        self.node.shape = self.shape.merge_with(shape).sizes

    def read(self) -> "Tensor":
        raise NotImplementedError

    def __getitem__(self, key: object) -> "Tensor":
        from convolt.tf1.slicing import index  # which is built on this module

        return index(self, key)

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self.name} has no values until it is run, so use tf.unstack to iterate")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"{self.name} has no values until it is run, so it is no array")

    __add__, __radd__ = _both_sides("add", "add")
    __sub__, __rsub__ = _both_sides("subtract", "sub")
    __mul__, __rmul__ = _both_sides("multiply", "mul")
    __truediv__, __rtruediv__ = _both_sides("truediv", "truediv")
    __floordiv__, __rfloordiv__ = _both_sides("floordiv", "floordiv")
    __mod__, __rmod__ = _both_sides("mod", "mod")
    __pow__, __rpow__ = _both_sides("pow", "pow")
    __matmul__, __rmatmul__ = _both_sides("matmul", "matmul")
    __and__, __rand__ = _both_sides("logical_and", "and")
    __or__, __ror__ = _both_sides("logical_or", "or")
    __xor__, __rxor__ = _both_sides("logical_xor", "xor")
    __lt__, __le__ = _operator("less", "Less"), _operator("less_equal", "LessEqual")
    __gt__, __ge__ = _operator("greater", "Greater"), _operator("greater_equal", "GreaterEqual")
    __neg__, __abs__ = _operator("negative", "Neg"), _operator("abs", "Abs")
    __invert__ = _operator("logical_not", "LogicalNot")


class Tensor(Operand):
    def __init__(self, op: Operation, value_index: int) -> None:
        self.op, self.value_index = op, value_index
        self.partial: Array | None = None
        """Of a shape or a part of one: objects, which are None where a size is not known yet."""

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
