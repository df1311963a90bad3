"""Graphs. Here they only hold names, collections and scopes: the engine's tensors do the rest."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from convolt.compat.contexts import temporarily_set
from convolt.ir.node import Node
from convolt.ir.ops.sources import variable

if TYPE_CHECKING:
    from convolt.tf1.tensors import Operation, Tensor

__all__ = [
    "Graph", "GraphKeys", "add_to_collection", "add_to_collections", "control_dependencies",
    "device", "get_collection", "get_collection_ref", "get_default_graph", "get_default_session",
    "name_scope", "reset_default_graph",
]  # fmt: skip

_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")


class GraphKeys:
    GLOBAL_VARIABLES = VARIABLES = "variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    GLOBAL_STEP = "global_step"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    SUMMARIES = "summaries"
    UPDATE_OPS = "update_ops"
    TRAIN_OP = "train_op"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[Any] = []


class _Context(threading.local):
    """What the enclosing `with` blocks add to a new op."""

    prefix = ""
    controls: tuple["Operation", ...] = ()


defaults = _Defaults()


@contextmanager
def pushed(stack: list[Any], item: Any) -> Iterator[Any]:
    stack.append(item)
    try:
        yield item
    finally:  # interactive sessions may close in any order
        del stack[-1 - stack[::-1].index(item)]


class Graph:
    def __init__(self) -> None:
        self.seed: int | None = None
        self.finalized = False
        self.context = _Context()
        self.operations: dict[str, Operation] = {}
        self.unfeedable: set[Node] = set()
        """Constants that were read as an op was built."""
        self.entropy = variable(np.int64, (1,), "entropy")
        """Each session has its own, for random ops without a seed."""
        self.guards: dict[Node, Node] = {}
        """What stands for a variable in another's initial value."""
        self.variable_store: Any = None
        self._names: Counter[str] = Counter()
        self._collections: dict[object, list[Any]] = {}

    def as_default(self) -> AbstractContextManager["Graph"]:
        return pushed(defaults.graphs, self)

    def finalize(self) -> None:
        self.finalized = True

    def check_open(self) -> None:
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

    def unique_name(self, name: str) -> str:
        """In the current name scope. One that ends in a slash is a scope's own, and is kept."""
        if not isinstance(name, str):
            raise TypeError(f"name is {name!r}, expected a string")
        if name.endswith("/"):
            return name[:-1]
        base = unique = self.context.prefix + name
        if not _NAME.fullmatch(base):
            raise ValueError(f"{name!r} is not a valid name: use letters, digits and _ . - /")
        number = self._names[base.lower()]
        self._names[base.lower()] += 1
        if number:
            while (unique := f"{base}_{number}").lower() in self._names:
                number += 1
            self._names[unique.lower()] = 1
        return unique

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        prefix = f"{self.unique_name(name)}/" if name else ""
        with temporarily_set(self.context, "prefix", prefix):
            yield prefix

    def get_name_scope(self) -> str:
        return self.context.prefix[:-1]

    def control_dependencies(self, control_inputs: Any) -> AbstractContextManager[None]:
        """None lifts those of the enclosing blocks."""
        added = tuple(map(self.as_operation, control_inputs or ()))
        kept = () if control_inputs is None else self.context.controls
        return temporarily_set(self.context, "controls", kept + added)

    @contextmanager
    def device(self, device_name_or_function: object) -> Iterator[None]:
        """A placement hint. Everything runs on the CPU."""
        yield

    def as_graph_element(self, obj: Any) -> "Tensor | Operation":
        """A tensor or an op of this graph, from itself or from its name."""
        from convolt.tf1.tensors import Operand, Operation  # which is built on this module

        if isinstance(obj, str):
            name, colon, index = obj.partition(":")
            if name not in self.operations:
                raise KeyError(f"the graph has nothing named {obj!r}")
            if not colon:
                return self.operations[name]
            if not (index.isdigit() and int(index) < len(self.operations[name].outputs)):
                raise KeyError(f"the op {name!r} has no output {index}")
            return self.operations[name].outputs[int(index)]
        if not isinstance(obj, Operand | Operation):
            raise TypeError(f"{obj!r} is a {type(obj).__name__}, expected a tensor or an op")
        if obj.graph is not self:
            raise ValueError(f"{obj!r} is not an element of this graph")
        return obj if isinstance(obj, Operation) else obj.op.outputs[obj.value_index]

    def as_operation(self, obj: object) -> "Operation":
        element: Any = self.as_graph_element(obj)
        return getattr(element, "op", element)  # type: ignore[no-any-return]

    def get_operations(self) -> list["Operation"]:
        return list(self.operations.values())

    def get_operation_by_name(self, name: str) -> Any:
        if ":" in name:
            raise ValueError(f"{name!r} names a tensor, expected an op")
        return self.as_graph_element(name)

    def get_tensor_by_name(self, name: str) -> Any:
        if ":" not in name:
            raise ValueError(f"{name!r} names an op, expected a tensor such as '{name}:0'")
        return self.as_graph_element(name)

    def as_graph_def(self) -> Any:
        """Names, types and edges, which is enough for TensorBoard to draw."""
        from convolt.tf1.summary import graph_definition  # which needs an extra

        return graph_definition(self)

    def add_to_collection(self, name: object, value: object) -> None:
        self.check_open()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: object) -> None:
        for name in [names] if isinstance(names, str) else set(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: object) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: object, scope: str | None = None) -> list[Any]:
        """`scope` is a pattern for the start of an item's name."""
        items = self._collections.get(name, [])
        if scope is None:
            return list(items)
        return [item for item in items if hasattr(item, "name") and re.match(scope, item.name)]

    def clear_collection(self, name: object) -> None:
        self._collections.pop(name, None)


_global_graph = Graph()


def get_default_graph() -> Graph:
    return defaults.graphs[-1] if defaults.graphs else _global_graph


def reset_default_graph() -> None:
    global _global_graph
    if defaults.graphs:
        raise AssertionError("reset_default_graph cannot be used inside another graph's block")
    _global_graph = Graph()


def get_default_session() -> Any:
    return defaults.sessions[-1] if defaults.sessions else None


def graph_of(values: Iterable[Any]) -> Graph:
    """That of the tensors among the values, or else the default one."""
    members = [value for value in values if isinstance(getattr(value, "graph", None), Graph)]
    for stranger in (x for x in members if x.graph is not members[0].graph):
        raise ValueError(f"{stranger!r} must be from the same graph as {members[0]!r}")
    return members[0].graph if members else get_default_graph()


@contextmanager
def name_scope(
    name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None
) -> Iterator[str]:
    graph = graph_of(values or ())
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as prefix:
        yield prefix


def control_dependencies(control_inputs: Any) -> AbstractContextManager[None]:
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: object) -> AbstractContextManager[None]:
    return get_default_graph().device(device_name_or_function)


def add_to_collection(name: object, value: object) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: object) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: object, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: object) -> list[Any]:
    return get_default_graph().get_collection_ref(key)
