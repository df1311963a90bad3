"""Variable scopes, which share variables by name."""

import bisect
import copy
import enum
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from convolt.compat.contexts import temporarily_set
from convolt.compat.refusals import refuse_arguments
from convolt.tf1 import initializers
from convolt.tf1.creation import convert_to_tensor
from convolt.tf1.dtypes import as_dtype, float32
from convolt.tf1.graphs import (
    Graph,
    GraphKeys,
    get_collection,
    get_default_graph,
    graph_of,
)
from convolt.tf1.tensor_shapes import TensorShape
from convolt.tf1.variables import Variable

__all__ = ["AUTO_REUSE", "VariableScope", "get_variable", "get_variable_scope", "variable_scope"]


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


@dataclass(eq=False)
class VariableScope:
    name: str = ""
    reuse: Any = False
    initializer: Any = None
    regularizer: Any = None
    dtype: Any = float32
    original_name_scope: str = ""

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def global_variables(self) -> list[Variable]:
        return get_collection(GraphKeys.GLOBAL_VARIABLES, f"{self.name}/")

    def trainable_variables(self) -> list[Variable]:
        return get_collection(GraphKeys.TRAINABLE_VARIABLES, f"{self.name}/")

    def inside(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


@dataclass
class _Opened:
    """The scopes whose names a default name has to avoid."""

    names: list[str] = field(default_factory=list)
    """Sorted, so that those inside one scope lie together."""
    numbers: dict[str, int] = field(default_factory=dict)
    """For a default name, a number below which all are in use."""

    def __contains__(self, name: str) -> bool:
        at = bisect.bisect_left(self.names, name)
        return self.names[at : at + 1] == [name]

    def add(self, name: str) -> None:
        if name not in self:
            bisect.insort(self.names, name)

    def copy(self) -> "_Opened":
        return _Opened(self.names.copy(), self.numbers.copy())

    def forget_inside(self, scope: str) -> None:
        prefix = f"{scope}/"
        at = bisect.bisect_left(self.names, prefix)
        while at < len(self.names) and self.names[at].startswith(prefix):
            self.numbers.pop(self.names.pop(at), None)

    def unused_suffix(self, name: str) -> str:
        if name not in self:
            return ""
        number = self.numbers.get(name, 1)
        while f"{name}_{number}" in self:
            number += 1
        self.numbers[name] = number
        return f"_{number}"


@dataclass
class _Store:
    scope: VariableScope = field(default_factory=VariableScope)
    variables: dict[str, Variable] = field(default_factory=dict)
    opened: _Opened = field(default_factory=_Opened)


def _store(graph: Graph) -> _Store:
    store: _Store = graph.variable_store or _Store()
    graph.variable_store = store
    return store


def get_variable_scope() -> VariableScope:
    return _store(get_default_graph()).scope


@contextmanager
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: Iterable[Any] | None = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: object = None,
    partitioner: object = None,
    custom_getter: object = None,
    reuse: Any = None,
    dtype: object = None,
    use_resource: bool | None = None,
    constraint: object = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """A name opens a scope inside the current one. A scope is entered again as it was."""
    refuse_arguments(
        "variable_scope",
        partitioner=partitioner,
        custom_getter=custom_getter,
        constraint=constraint,
    )
    graph = graph_of(values or ())
    store = _store(graph)
    if isinstance(name_or_scope, VariableScope):
        scope, last = copy.copy(name_or_scope), name_or_scope.name.rpartition("/")[2]
    else:
        last, name = _names(store, name_or_scope, default_name, reuse)
        scope = copy.copy(store.scope)
        scope.name = store.scope.inside(name)
    settings = {
        "reuse": reuse or None,
        "initializer": initializer,
        "regularizer": regularizer,
        "dtype": dtype,
    }
    vars(scope).update((key, value) for key, value in settings.items() if value is not None)
    store.opened.add(scope.name)
    before = store.opened.copy() if isinstance(name_or_scope, VariableScope) else None
    prefix = (
        graph.name_scope(last)
        if last and auxiliary_name_scope
        else nullcontext(graph.context.prefix)
    )
    with graph.as_default(), prefix as opened, temporarily_set(store, "scope", scope):
        if not isinstance(name_or_scope, VariableScope):
            scope.original_name_scope = opened
        try:
            yield scope
        finally:
            # Default names start again, so that a second visit finds the layers of the first.
            if before is None:
                store.opened.forget_inside(scope.name)
            else:
                store.opened = before


def _names(store: _Store, name: object, default_name: str | None, reuse: object) -> tuple[str, str]:
    """For the name scope, which numbers its own, and for the variable scope."""
    if isinstance(name, str):
        return name, name
    if name is not None or default_name is None:
        raise TypeError(f"name_or_scope is {name!r}, expected a name, a scope or a default_name")
    if reuse:
        raise ValueError("reuse needs a name_or_scope")
    return default_name, default_name + store.opened.unused_suffix(store.scope.inside(default_name))


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Callable[[Variable], Any] | None = None,
    trainable: bool | None = None,
    collections: Iterable[str] | None = None,
    caching_device: object = None,
    partitioner: object = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: object = None,
    constraint: Any = None,
) -> Variable:
    refuse_arguments("get_variable", partitioner=partitioner, custom_getter=custom_getter)
    graph = get_default_graph()
    store, sizes = _store(graph), TensorShape(shape)
    scope, name = store.scope, store.scope.inside(name)
    initializer = scope.initializer if initializer is None else initializer
    is_value = initializer is not None and not callable(initializer)
    if is_value:
        if shape is not None:
            raise ValueError(f"{name} has a value as its initializer, so it takes no shape")
        initializer = convert_to_tensor(initializer, dtype)
        dtype = initializer.dtype
    dtype = as_dtype(scope.dtype if dtype is None else dtype).base_dtype
    if found := store.variables.get(name):
        if not scope.reuse:
            raise ValueError(f"Variable {name} already exists. Did you mean to set reuse=True?")
        if not (sizes.is_compatible_with(found.shape) and dtype == found.dtype.base_dtype):
            raise ValueError(f"{found!r} cannot be shared with shape {sizes} and {dtype.name}")
        return found
    if scope.reuse and scope.reuse is not AUTO_REUSE:
        raise ValueError(f"Variable {name} does not exist. Did you mean to set reuse=AUTO_REUSE?")
    value = initializer if is_value else _first_value(name, initializer, sizes, dtype)
    with graph.name_scope(None):
        made = store.variables[name] = Variable(
            value,
            trainable,
            collections,
            validate_shape,
            name=name,
            dtype=dtype,
            constraint=constraint,
        )
        if regularizer := regularizer or scope.regularizer:
            with graph.name_scope(f"{name}/Regularizer/"), graph.control_dependencies(None):
                if (loss := regularizer(made)) is not None:
                    graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return made


def _first_value(name: str, initializer: Any, shape: TensorShape, dtype: Any) -> Any:
    if initializer is None:
        initializer = initializers.glorot_uniform if dtype.is_floating else initializers.zeros
    if isinstance(initializer, type):
        initializer = initializer()
    if not shape.is_fully_defined():
        raise ValueError(f"the new variable {name} has shape {shape}, expected known sizes")
    return lambda: initializers.call(initializer, shape.as_list(), dtype)
