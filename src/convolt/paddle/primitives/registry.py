"""The table of primitives, and a call of one with its settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from convolt.arguments import one_of
from convolt.errors import error_context
from convolt.ir.node import Node, NotKnownError, TensorType
from convolt.ir.ops.sources import placeholder
from convolt.ir.shapes import common

Builder = Callable[..., Node | Sequence[Node]]

_PRIMITIVES: dict[str, Builder] = {}
# Stand-ins for an unknown size. They have many divisors, and an image of them is still small.
_TRIAL_SIZES = 48, 96


def primitive(build: Builder) -> Builder:
    _PRIMITIVES[build.__name__] = build
    return build


def frozen(value: Any) -> Any:
    """With tuples and Python's own numbers, so that it can be a key and be written as JSON."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(frozen, value)) if isinstance(value, list | tuple | range) else value


class Call(NamedTuple):
    kind: str
    settings: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, kind: str, settings: Mapping[str, Any]) -> "Call":
        return cls(kind, tuple((name, frozen(value)) for name, value in settings.items()))

    def build(self, inputs: Sequence[Node]) -> list[Node]:
        builder = _PRIMITIVES[one_of("an op", self.kind, _PRIMITIVES)]
        with error_context(self.kind):
            results = builder(*inputs, **dict(self.settings))
        return [results] if isinstance(results, Node) else list(results)

    def infer(self, inputs: Sequence[TensorType]) -> list[TensorType]:
        """If it needs a size that is unknown, two are tried, and what then differs is unknown."""

        def tried(unknown: int | None) -> list[TensorType]:
            nodes = [
                placeholder(dtype, tuple(unknown if size is None else size for size in shape or ()))
                for dtype, shape in inputs
            ]
            results = self.build(nodes)
            return [(y.dtype, y.shape if y.rank else ()) for y in results]

        try:
            return tried(None)
        except NotKnownError:
            first, second = map(tried, _TRIAL_SIZES)
        return [(dtype, common(a, b)) for (dtype, a), (_, b) in zip(first, second, strict=True)]
