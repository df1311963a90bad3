"""Branches and loops whose course depends on values. The runtime builds and runs their bodies."""

from collections.abc import Sequence
from typing import NamedTuple

from convolt.arrays import Array
from convolt.errors import ShapeError
from convolt.ir.deferred import Builder
from convolt.ir.node import Node, NotKnownError, TensorType, common_dtype, constant
from convolt.ir.ops.dynamic import SEVERAL, Dynamic, items
from convolt.ir.ops.indexing import INDEX
from convolt.ir.ops.sequences import SequenceConcat, SequenceOf
from convolt.ir.ops.sources import placeholder


class Choice(Dynamic):
    """Takes a condition, and then the inputs of both branches. Only one branch is run."""

    if_false: Builder
    if_true: Builder

    def infer(self, *inputs: Node) -> TensorType:
        common_dtype("the condition", "b", inputs[0])
        return SEVERAL

    def of(self, condition: Node, *captured: Node) -> list[Node]:
        """The results of the branch that a run takes."""
        # Either branch may be wrong for these shapes, so dtypes are found from inputs without any.
        shapeless = [placeholder(x.dtype) for x in captured]
        first, second = (
            [y.dtype for y in build(*shapeless)] for build in (self.if_false, self.if_true)
        )
        if first != second:
            raise ValueError("its branches differ in the number or the dtypes of their outputs")
        return items(self(condition, *captured), [(dtype, None) for dtype in first])


class Repeat(Dynamic):
    """Runs a body while a condition holds, and at most some number of times.

    It takes that number, the condition, the values that are carried from turn to turn, and then
    others that the body reads. The body takes the same, with the number of the turn first. It gives
    the next condition and carried values, and then values that are stacked over all turns.
    """

    body: Builder
    carried: int
    stack_axes: tuple[int, ...]

    def infer(self, *inputs: Node) -> TensorType:
        common_dtype("the number of turns", "iu", inputs[0])
        common_dtype("the condition", "b", inputs[1])
        return SEVERAL

    def of(self, *inputs: Node) -> list[Node]:
        """The last carried values and the stacks, from a loop that runs eagerly."""
        shapeless = [placeholder(x.dtype) for x in inputs[1:]]
        turn = self._turn(placeholder(INDEX, ()), *shapeless)
        return items(self(*inputs), [(y.dtype, None) for y in (*turn.carried, *turn.stacked)])

    def unrolled(self, most_turns: int, *inputs: Node) -> list[Node]:
        """The same results, with the body written out for each turn.

        Raises:
            NotKnownError: The number of turns is not known, or above `most_turns`.
        """
        self.infer(*inputs)
        count, condition, *others = inputs
        carried, captured = others[: self.carried], others[self.carried :]
        turns: list[Sequence[Node]] = []
        while len(turns) < only_value(count.known()) and only_value(condition.known()):
            if len(turns) == most_turns:
                raise NotKnownError(count)
            number = constant(len(turns), INDEX)
            condition, carried, stacked = self._turn(number, condition, *carried, *captured)
            turns.append(stacked)
        if self.stack_axes and not turns:  # a run gives the empty stacks their shapes
            raise NotKnownError(count)
        columns = zip(self.stack_axes, zip(*turns, strict=True), strict=False)
        stacks = (
            SequenceConcat(axis, True)(SequenceOf(parts[0].dtype)(*parts))
            for axis, parts in columns
        )
        return [*carried, *stacks]

    def _turn(self, *inputs: Node) -> "_Turn":
        results, end = list(self.body(*inputs)), 1 + self.carried
        if len(results) != end + len(self.stack_axes):
            raise ValueError(
                f"its body has {len(results)} outputs, expected {end + len(self.stack_axes)}"
            )
        for before, after in zip(inputs[1:], results[:end], strict=False):
            if (before.dtype, before.dtype.metadata) != (after.dtype, after.dtype.metadata):
                raise TypeError(f"its body turns a carried {before.dtype} into {after.dtype}")
        return _Turn(results[0], results[1:end], results[end:])


class _Turn(NamedTuple):
    condition: Node
    carried: list[Node]
    stacked: list[Node]


def only_value(array: Array) -> int:
    """The one element of a condition or of a count."""
    if array.size != 1:
        raise ShapeError(f"a condition or a count has shape {array.shape}, expected one value")
    return int(array.item())
