"""Variables, and assigning to them. Their values belong to a session."""

from collections.abc import Callable, Iterable
from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.ir.node import Node
from convolt.ir.ops import sources
from convolt.ir.ops.control import Cond, ReadVariable
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.views import ensure_shape
from convolt.ir.walk import rewrite, walk
from convolt.tf1.control_flow import group, no_op
from convolt.tf1.creation import convert_to_tensor
from convolt.tf1.graphs import Graph, GraphKeys, get_collection, graph_of, session_or_default
from convolt.tf1.reshaping import identity
from convolt.tf1.tensors import (
    Operand,
    Operation,
    Tensor,
    add_op,
    add_op_for_node,
    convert,
    convert_alike,
)
from convolt.train import running_statistics

__all__ = [
    "Variable", "all_variables", "assign", "assign_add", "assign_sub", "global_variables",
    "global_variables_initializer", "initialize_all_variables", "initialize_local_variables",
    "initialize_variables", "is_variable_initialized", "local_variables",
    "local_variables_initializer", "model_variables", "moving_average_variables",
    "trainable_variables", "variables_initializer",
]  # fmt: skip


class Variable(Operand):
    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Iterable[str] | None = None,
        validate_shape: bool = True,
        caching_device: object = None,
        name: str | None = None,
        variable_def: object = None,
        dtype: object = None,
        *,
        constraint: Callable[[Tensor], Tensor] | None = None,
        use_resource: bool | None = None,
    ) -> None:
        refuse_arguments("Variable", variable_def=variable_def, validate_shape=not validate_shape)
        if initial_value is None:
            raise ValueError("initial_value must be given")
        self.trainable, self.constraint = trainable is None or bool(trainable), constraint
        graph = graph_of([initial_value])
        with (
            graph.as_default(),
            graph.control_dependencies(None),
            graph.name_scope(name or "Variable") as scope,
        ):
            value = initial_value() if callable(initial_value) else initial_value
            self.initial_value = value = convert_to_tensor(value, dtype, "initial_value")
            if not value.shape.is_fully_defined():
                raise ValueError(f"initial_value has shape {value.shape}, expected known sizes")
            node = sources.variable(value.node.dtype, value.node.sizes, scope[:-1])
            self.op = Operation(graph, node.label, "VariableV2", (), [node])
            first = _guarded(graph, value.node)
            start = add_op_for_node("Assign", None, sources.Assign(node)(first), self.op.outputs)
            self.initializer, self._snapshot = start.op, identity(self.op.outputs[0], "read")
        graph.initialized_values[node] = Cond(sources.is_set(node))(ReadVariable()(node), first)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        graph.add_to_collections(keys + [GraphKeys.TRAINABLE_VARIABLES] * self.trainable, self)

    @classmethod
    def of_op(cls, op: Operation) -> "Variable":
        """The variable of an imported op. A meta graph's collections tell the rest about it."""
        variable = cls.__new__(cls)
        variable.op, variable.trainable, variable.constraint = op, False, None
        variable._snapshot = op.outputs[0]
        op.graph.initialized_values[variable.node] = variable.node
        return variable

    def read(self) -> Tensor:
        """Under control dependencies, it has the value that they leave."""
        if not self.graph.context.control_inputs:
            return self._snapshot
        node = ReadVariable()(self.node, *self.graph.control_nodes())
        return add_op_for_node("Identity", "read", node, self.op.outputs)

    value = read_value = read

    def initialized_value(self) -> Tensor:
        node = self.graph.initialized_values[self.node]
        return add_op_for_node("Merge", "cond", node, self.op.outputs)

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return assign(self, value, name=name)

    def assign_add(self, delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return assign_add(self, delta, name=name)

    def assign_sub(self, delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return assign_sub(self, delta, name=name)

    def eval(self, session: Any = None) -> Any:
        return session_or_default(session).run(self)

    def load(self, value: Any, session: Any = None) -> None:
        """Sets it without adding an op."""
        session_or_default(session).set_variables({self: value})

    def __repr__(self) -> str:
        return f"<tf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


def _guarded(graph: Graph, value: Node) -> Node:
    """It reads another variable's initial value for as long as that variable is not set."""
    given = {
        node: graph.initialized_values[node]
        for node in walk([value])
        if node in graph.initialized_values
    }
    return rewrite([value], lambda *_: None, given=given)[0] if given else value


def _target(ref: Any) -> Tensor:
    if not (isinstance(ref, Operand) and ref.op.type == "VariableV2"):
        raise TypeError(f"{ref!r} is not a variable, so nothing can be assigned to it")
    return ref.op.outputs[0]


def assign(
    ref: Any,
    value: Any,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """A variable keeps its shape, even without `validate_shape`."""
    target = _target(ref)

    def build(node: Node, new: Node) -> Node:
        return sources.Assign(node)(Identity()(new, *target.graph.control_nodes()))

    return add_op("Assign", name, build, [target, convert(value, target.node.dtype)])


def _change(
    kind: str, name: str | None, rule: Callable[..., Node], ref: Any, value: Any, *others: Any
) -> Tensor:
    """Starts from what the run has left so far, so that several changes in one run all count."""
    target = _target(ref)

    def build(node: Node, given: Node, *rest: Node) -> Node:
        old = ReadVariable()(node, given, *rest, *target.graph.control_nodes())
        return sources.Assign(node)(rule(old, ensure_shape(given, node.shape), *rest))

    return add_op(kind, name, build, convert_alike(target, value, *others))


def assign_add(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    return _change("AssignAdd", name, Node.__add__, ref, value)


def assign_sub(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    return _change("AssignSub", name, Node.__sub__, ref, value)


def move_towards(average: Variable, value: Any, decay: Any) -> Tensor:
    def rule(old: Node, new: Node, kept: Node) -> Node:
        return running_statistics.move_towards(old, new, 1 - kept)

    return _change("AssignSub", "AssignMovingAvg", rule, average, value, decay)


def is_variable_initialized(variable: Any) -> Tensor:
    return add_op("IsVariableInitialized", None, sources.is_set, [_target(variable)])


def _collected(key: str) -> Callable[..., list[Variable]]:
    return lambda scope=None: get_collection(key, scope)


global_variables = all_variables = _collected(GraphKeys.GLOBAL_VARIABLES)
trainable_variables = _collected(GraphKeys.TRAINABLE_VARIABLES)
local_variables = _collected(GraphKeys.LOCAL_VARIABLES)
model_variables = _collected(GraphKeys.MODEL_VARIABLES)
moving_average_variables = _collected(GraphKeys.MOVING_AVERAGE_VARIABLES)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    initializers = sorted((x.initializer for x in var_list), key=lambda op: op.serial_number)
    return group(initializers, name=name) if initializers else no_op(name)


def global_variables_initializer() -> Operation:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())


initialize_variables = variables_initializer
initialize_all_variables = global_variables_initializer
initialize_local_variables = local_variables_initializer
