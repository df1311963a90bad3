"""Ops that pass a value on, and change only how its gradient flows. A pass drops them."""

from collections.abc import Callable
from typing import ClassVar

from convolt.ir.node import Node, Op, TensorType

GradientRule = Callable[..., Node]
"""Takes what `Op.gradient` takes, and may give a gradient of a broadcast shape."""


class Identity(Op):
    """Has the value of its first input. A run that needs it also makes the others' assignments."""

    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        return inputs[0].dtype, inputs[0].shape

    def differentiable(self, index: int) -> bool:
        return index == 0

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return grad


class StopGradient(Identity):
    """Has the value of its input, and passes no gradient on to it."""

    def differentiable(self, index: int) -> bool:
        return False


class CustomGradient(Identity):
    """Gives a result that is made of many ops a shorter gradient than the sum of theirs.

    The result is followed by the `count` nodes that it depends on, and then by others that the
    rule wants.
    """

    rule: GradientRule
    count: int = 1
    broadcasts: ClassVar[bool] = True

    def differentiable(self, index: int) -> bool:
        return 1 <= index <= self.count

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        return self.rule(index - 1, grad, y, *inputs[1:])
