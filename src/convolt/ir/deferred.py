"""Parts of a graph that cannot be built until a plan knows more shapes or values.

This keeps every other op simple: its attributes are plain numbers, never tensors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from convolt.ir.node import Node, NotKnownError, Op, TensorType

Builder = Callable[..., Sequence[Node]]


@dataclass(frozen=True)
class Deferred(Op):
    """Stands for build(*inputs)[index]."""

    build: Builder
    index: int
    expected: TensorType
    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        return self.expected


def deferred(build: Builder, inputs: Sequence[Node], types: Sequence[TensorType]) -> Sequence[Node]:
    """build(*inputs) now if it can be, and otherwise tensors of these types that stand for it."""
    try:
        return build(*inputs)
    except NotKnownError:
        return [Deferred(build, index, expected)(*inputs) for index, expected in enumerate(types)]
