"""Ops that decide what a run computes, and in what order. They are gone before compiling."""

from typing import ClassVar

from convolt.ir import shapes
from convolt.ir.node import Node, Op, TensorType, common_dtype
from convolt.ir.ops.identity import Identity


class Cond(Op):
    """The first input if the condition holds, or else the second. The other is not computed."""

    condition: Node
    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        common_dtype("the condition", "b", self.condition)
        shapes.of_rank("the condition", self.condition.shape, 0)
        return common_dtype("a choice", "", *inputs), shapes.common(*(x.shape for x in inputs))

    def differentiable(self, index: int) -> bool:
        """`choose` adds a gradient that leaves the other branch out too."""
        return False


class ReadVariable(Identity):
    """A variable as the run has left it so far, after the assignments of the other inputs."""
