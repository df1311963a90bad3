"""The table of primitives, and a call of one with its settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import DType
from convolt.errors import error_context
from convolt.ir.deferred import deferred
from convolt.ir.node import Node
from convolt.ir.ops.sources import placeholder
from convolt.ir.shapes import Sizes

Builder = Callable[..., Node | Sequence[Node]]
_Builder = TypeVar("_Builder", bound=Builder)
VariableType = tuple[DType, Sizes]

_PRIMITIVES: dict[str, Builder] = {}


def primitive(build: _Builder) -> _Builder:
    """Registers a function as the primitive of the same name."""
    _PRIMITIVES[build.__name__] = build
    return build


def frozen(value: Any) -> Any:
    """Converts a setting to tuples and Python numbers, which can be hashed and written as JSON."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(map(frozen, value))
    return value


def partial_sizes(x: Node) -> Sizes:
    """Returns the shape of a node, with None for an unknown size. Its rank is always known."""
    assert x.shape is not None
    return x.shape


def build_or_defer(build: Callable[..., Node], inputs: Sequence[Node], type: VariableType) -> Node:
    """Returns `build(*inputs)`, or a deferred node of this type if that needs an unknown size."""
    return deferred(lambda *nodes: [build(*nodes)], inputs, [type])[0]


class Call(NamedTuple):
    """A primitive with its settings, but without its inputs. It can be a cache's key."""

    kind: str
    """The name of the primitive."""
    settings: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, kind: str, settings: Mapping[str, Any]) -> "Call":
        """Makes a call from settings that may hold lists and arrays."""
        return cls(kind, tuple((name, frozen(value)) for name, value in settings.items()))

    def build(self, inputs: Sequence[Node]) -> list[Node]:
        """Applies the primitive to the nodes, and returns its results."""
        builder = _PRIMITIVES[one_of("an op", self.kind, _PRIMITIVES)]
        with error_context(self.kind):
            results = builder(*inputs, **dict(self.settings))
        return [results] if isinstance(results, Node) else list(results)

    def infer(self, inputs: Sequence[VariableType]) -> list[VariableType]:
        """Returns the types of the results, and raises for whatever is known to be wrong."""
        results = self.build([placeholder(dtype, sizes) for dtype, sizes in inputs])
        return [(y.dtype, partial_sizes(y)) for y in results]
