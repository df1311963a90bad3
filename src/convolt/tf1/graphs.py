"""Graphs. One holds names, collections and scopes; the engine's nodes hold the computation."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np

from convolt.arrays import Array
from convolt.compat.contexts import temporarily_set
from convolt.ir.node import Node
from convolt.ir.ops.sources import variable
from convolt.tf1.graph_def import to_graph_def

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


class GraphElement:
    """The base of ops, tensors and variables: all that a session can run, and a graph can name."""

    def as_element(self) -> Any:
        """Returns the op or the tensor that stands for this in its graph."""
        raise NotImplementedError


class Prologue(NamedTuple):
    """An op that Python computes before each run that needs it. Its nodes are then fed."""

    op: Any
    compute: Callable[[Any, Mapping[Any, Any]], Sequence[Array]]
    """Takes the session and the run's `feed_dict`, and gives a value for each node."""


class _Defaults(threading.local):
    """Each thread's stacks of default graphs and default sessions."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[Any] = []


class _Context(threading.local):
    """What the enclosing `with` blocks add to a new op."""

    prefix = ""
    control_inputs: tuple[Any, ...] = ()


defaults = _Defaults()


@contextmanager
def pushed(stack: list[Any], item: Any) -> Iterator[Any]:
    """A context in which the item is on the stack."""
    stack.append(item)
    try:
        yield item
    finally:  # interactive sessions may close in any order
        distance_from_top = stack[::-1].index(item)
        del stack[-1 - distance_from_top]


class Graph:
    def __init__(self) -> None:
        self.seed: int | None = None
        self.finalized = False
        self.context = _Context()
        self.operations: dict[str, Any] = {}
        self.unfeedable: set[Node] = set()
        """Constants whose values were built into an op, such as the shape of a reshape."""
        self.entropy = variable(np.int64, (1,), "entropy")
        """Seeds the random ops that have no seed. Each session draws its own value."""
        self.initialized_values: dict[Node, Node] = {}
        """For each variable, a node that has its value if it is set, or else its initial value."""
        self.prologues: dict[Node, Prologue] = {}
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

    def add_prologue(self, prologue: Prologue) -> None:
        self.prologues |= dict.fromkeys(prologue.op.nodes, prologue)

    def unique_name(self, name: str) -> str:
        """Reserves a name in the current scope. One that ends in a slash is used as it is."""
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
            while f"{base}_{number}".lower() in self._names:
                number += 1
            unique = f"{base}_{number}"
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
        """None clears the dependencies of the enclosing blocks."""
        added = tuple(map(self.as_operation, control_inputs or ()))
        kept = () if control_inputs is None else self.context.control_inputs
        return temporarily_set(self.context, "control_inputs", kept + added)

    def control_nodes(self) -> list[Node]:
        """Returns the nodes of the current control dependencies."""
        return [node for op in self.context.control_inputs for node in op.nodes]

    @contextmanager
    def device(self, device_name_or_function: object) -> Iterator[None]:
        """A placement hint. Everything runs on the CPU."""
        yield

    def as_graph_element(self, obj: Any) -> Any:
        """Returns a tensor or an op of this graph, given either it, its name or a variable."""
        if isinstance(obj, str):
            return self._element_named(obj)
        if not isinstance(obj, GraphElement):
            raise TypeError(f"{obj!r} is a {type(obj).__name__}, expected a tensor or an op")
        element = obj.as_element()
        if element.graph is not self:
            raise ValueError(f"{obj!r} is not an element of this graph")
        return element

    def _element_named(self, name: str) -> Any:
        op_name, colon, index = name.partition(":")
        if op_name not in self.operations:
            raise KeyError(f"the graph has nothing named {name!r}")
        op = self.operations[op_name]
        if not colon:
            return op
        if not (index.isdigit() and int(index) < len(op.outputs)):
            raise KeyError(f"the op {op_name!r} has no output {index}")
        return op.outputs[int(index)]

    def as_operation(self, obj: object) -> Any:
        """Returns an op, or the op that makes a tensor, given what `as_graph_element` takes."""
        element = self.as_graph_element(obj)
        return getattr(element, "op", element)

    def get_operations(self) -> list[Any]:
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
        """It has names, types and edges, but no attributes. It needs the `tf1` extra."""
        return to_graph_def(self.get_operations())

    def add_to_collection(self, name: object, value: object) -> None:
        self.check_open()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: object) -> None:
        for name in {names} if isinstance(names, str) else set(names):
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


def session_or_default(session: Any) -> Any:
    """Returns the given session, or the default one for None."""
    session = session or get_default_session()
    if session is None:
        raise ValueError("there is no default session: use `with sess.as_default()`, or pass one")
    return session


def graph_of(values: Iterable[Any]) -> Graph:
    """Returns the graph that the tensors among the values share, or else the default graph."""
    members = [value for value in values if isinstance(getattr(value, "graph", None), Graph)]
    for member in members[1:]:
        if member.graph is not members[0].graph:
            raise ValueError(f"{member!r} must be from the same graph as {members[0]!r}")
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
