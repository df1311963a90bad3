"""Parts of a graph that cannot be built until a run gives more shapes or values.

This is the one way to wait for a size. It keeps every other op simple: its attributes are
plain numbers, never nodes.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar

from convolt.arrays import Array
from convolt.ir.node import Node, NotKnownError, Op, TensorType

Builder = Callable[..., Sequence[Node]]


class RunTimeBuilder:
    """A builder that also knows what to do if a value never becomes known before the run."""

    name: str
    """What summaries call it."""
    is_layer: bool
    """Whether it may make nodes with weights, which are worth compiling."""

    def run_time_form(self, *inputs: Node) -> Sequence[Node] | None:
        """Nodes that decide as they run. With None, it is called on constants in each run."""
        return None

    def shortcut(self) -> Callable[..., Sequence[Array] | None] | None:
        """A quicker way for a run: from arrays to the results, or to None if it does not apply."""
        return None


class Deferred(Op):
    """Stands for build(*inputs)[index]."""

    build: Builder
    index: int
    expected: TensorType
    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        return self.expected


def deferred(build: Builder, inputs: Sequence[Node], types: Sequence[TensorType]) -> Sequence[Node]:
    """Returns build(*inputs), or if that asks for too much, stand-ins of these types."""
    try:
        return build(*inputs)
    except NotKnownError:
        return [Deferred(build, index, expected)(*inputs) for index, expected in enumerate(types)]
