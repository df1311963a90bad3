"""Parts of a graph that cannot be built until a run gives more shapes or values.

This is the one way to wait for a size. It keeps every other op simple: its attributes are
plain numbers, never nodes.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar

from convolt.arrays import Array
from convolt.ir.node import Node, NotKnownError, Op, TensorType
from convolt.ir.ops.host_functions import HostFunction
from convolt.ir.walk import walk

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


def storable(build: Builder, inputs: Sequence[Node]) -> list[Node]:
    """Returns build(*inputs), in a form that a pickle can hold if it can hold `build`.

    If the results hold functions of their own, they are deferred as a whole.
    """
    results, given = list(build(*inputs)), set(inputs)
    made = (x for x in walk(results, given.__contains__) if x not in given and x.value is None)
    if not any(isinstance(x.op, Deferred | HostFunction) for x in made):
        return results
    return [Deferred(build, at, (x.dtype, x.shape))(*inputs) for at, x in enumerate(results)]
