"""Element-wise functions, copies and reductions, which are all one native instruction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convolt import _core
from convolt._core import Function
from convolt.arrays import DType, Shape, accumulator_dtype
from convolt.backends.cpu.buffers import AxisOrder, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.expressions import Expression, compiled, functions
from convolt.backends.cpu.instructions import Locate, NativeInstruction, Summary

# Beyond this many terms, a sum over several axes goes axis by axis, so that threads have tasks.
_LONGEST_SUM = 1024
# A loop this short costs more to start than to run.
_FEW = 4


# The dtypes that a map converts to and from float32 as it goes: float16, bool and short integers.
_SINGLE_PRECISION = frozenset("fe?bBhH")


def can_mix(*dtypes: DType) -> bool:
    """Whether one map can have operands of all these dtypes."""
    codes = {dtype.char for dtype in dtypes}
    return codes <= _SINGLE_PRECISION or codes == {"d"}


class Loop(NamedTuple):
    """One loop of a map, which may stand for several axes."""

    size: int
    strides: Shape
    """The output's stride, and then each input's."""

    @property
    def is_reduced(self) -> bool:
        return self.strides[0] == 0


def _merge_axes(shape: Shape, views: Sequence[BufferView], order: AxisOrder) -> list[Loop]:
    """The fewest loops that visit all views with their axes in this order."""
    loops: list[Loop] = []
    for axis in order:
        size, strides = shape[axis], tuple(view.strides[axis] for view in views)
        continues_last = loops and loops[-1].strides == tuple(size * one for one in strides)
        if continues_last:
            loops[-1] = Loop(loops[-1].size * size, strides)
        elif size > 1:
            loops.append(Loop(size, strides))
    return loops


@dataclass(eq=False, kw_only=True)
class MapInstruction(NativeInstruction):
    """Computes an expression for each element of `shape`, and perhaps reduces the results."""

    shape: Shape
    expression: Expression
    reduction: Function = Function.none
    row_axis: int | None = None
    """The axis of the expression's row totals, which must be the last loop."""
    table: bytes = b""
    """In which the bytes of its one input are looked up."""

    def loops(self) -> list[Loop]:
        """The loops, outermost first. The kernels work on the last two, as rows and columns."""
        out, *inputs = (view.broadcast(self.shape) for view in (self.out, *self.reads))
        is_reduction = self.reduction is not Function.none
        leader = max(inputs, key=lambda view: view.stored_size) if is_reduction else out
        order = tuple(axis for axis in leader.order if axis != self.row_axis)
        loops = _merge_axes(self.shape, [out, *inputs], order)
        if self.row_axis is not None:
            loops += _merge_axes(self.shape, [out, *inputs], (self.row_axis,))
        while len(loops) < 2:
            loops.insert(0, Loop(1, (1,) * (1 + len(inputs))))

        *outer, columns = loops
        if is_reduction:
            rows = [index for index, loop in enumerate(outer) if loop.is_reduced]
        else:
            rows = _transposing_loops(outer, columns)
            if not rows and outer[-1].size < _FEW:
                rows = [max(range(len(outer)), key=lambda index: outer[index].size)]
        if rows:
            outer.append(outer.pop(rows[0]))
        return [*outer, columns]

    def to_native(self, locate: Locate) -> _core.MapInstruction:
        loops = self.loops()
        out, *inputs = (
            (*locate(view)[:3], tuple(loop.strides[index] for loop in loops))
            for index, view in enumerate((self.out, *self.reads))
        )
        code = compiled(self.expression, len(inputs))
        repeats_input = loops[-1].strides[1] == 0
        if not code and repeats_input:  # a plain copy would do that element by element
            code = ((Function.none, 0, 0, len(inputs)),)
        shape = [loop.size for loop in loops]
        return _core.MapInstruction(
            shape=shape,
            inputs=inputs,
            out=out,
            code=code,
            reduction=self.reduction,
            table=list(self.table),
        )

    def summary(self) -> Summary:
        names = [function.name for function in functions(self.expression)]
        if self.reduction is not Function.none:
            names.append("sum" if self.reduction is Function.add else "largest")
        operation = ", ".join(names) or ("table" if self.table else "copy")
        return Summary(self.name, operation, "map", self._input_shapes(), self.out.shape)


def _transposing_loops(outer: Sequence[Loop], columns: Loop) -> list[int]:
    """The loops along which the first input that has scattered columns has adjacent elements.

    With one of them as the rows, the kernel reads that input in transposed tiles.
    """
    for operand, stride in enumerate(columns.strides[1:], 1):
        if stride > 1:
            return [index for index, loop in enumerate(outer) if loop.strides[operand] == 1]
    return []


def apply(
    emitter: Emitter,
    out: BufferView,
    expression: Expression,
    *inputs: BufferView,
    row_axis: int | None = None,
) -> None:
    """Emits an expression of broadcast inputs, whose dtypes must pass `can_mix`."""
    emitter.add(
        MapInstruction(
            out=out,
            reads=inputs,
            overwrites=inputs,
            shape=out.shape,
            expression=expression,
            row_axis=row_axis,
        )
    )


def reduce(
    emitter: Emitter,
    out: BufferView,
    reduction: Function,
    expression: Expression,
    *inputs: BufferView,
) -> None:
    """Emits the sum or the maximum of an expression, along the axes where `out` has one element."""
    shape = np.broadcast_shapes(*(view.shape for view in inputs))
    axes = [axis for axis, size in enumerate(shape) if size > out.shape[axis]]
    if not axes:
        apply(emitter, out, expression, *inputs)
        return
    instruction = MapInstruction(
        out=out, reads=inputs, shape=shape, expression=expression, reduction=reduction
    )
    is_long = len(axes) > 1 and math.prod(shape[axis] for axis in axes) > _LONGEST_SUM
    reduces_one_loop = sum(loop.is_reduced for loop in instruction.loops()) == 1
    if reduces_one_loop and not is_long:
        emitter.add(instruction)
        return
    longest = max(reversed(axes), key=shape.__getitem__)
    partial = emitter.scratch(
        (*shape[:longest], 1, *shape[longest + 1 :]),
        accumulator_dtype(out.dtype),
        max(inputs, key=lambda view: view.stored_size).broadcast(shape).order,
    )
    reduce(emitter, partial, reduction, expression, *inputs)
    reduce(emitter, out, reduction, 0, partial)


def copy(emitter: Emitter, out: BufferView, source: BufferView) -> None:
    """Emits a copy, which broadcasts and converts as needed."""
    if source == out:
        return
    keeps_values = out.dtype.kind == "f" or out.dtype == source.dtype
    if keeps_values and source.size and can_mix(out.dtype, source.dtype):
        apply(emitter, out, 0, source)
    else:
        emitter.add_host_call("copy", lambda to, x: np.copyto(to, x, "unsafe"), out, source)


def look_up(emitter: Emitter, out: BufferView, source: BufferView, table: bytes) -> None:
    """Emits a function of each byte. The kernel needs both to be adjacent along one axis."""
    if source.size != source.stored_size or (source.size > 1 and source.adjacent_axis is None):
        source = copied(emitter, source)
    target = out
    if out.adjacent_axis != source.adjacent_axis:
        target = emitter.scratch(out.shape, out.dtype, source.order)
    reads = (source,)
    emitter.add(
        MapInstruction(
            out=target, reads=reads, overwrites=reads, shape=out.shape, expression=0, table=table
        )
    )
    copy(emitter, out, target)


def fill(emitter: Emitter, out: BufferView, value: float) -> None:
    """Emits an instruction that sets every element to one value."""
    copy(emitter, out, BufferView.of(np.full((), value, out.dtype)))


def copied(
    emitter: Emitter, source: BufferView, order: AxisOrder | None = None, dtype: DType | None = None
) -> BufferView:
    """Returns a dense copy, with its axes in this order in memory."""
    out = emitter.scratch(source.shape, dtype or source.dtype, order)
    copy(emitter, out, source)
    return out


def reshaped(emitter: Emitter, source: BufferView, shape: Shape) -> BufferView:
    """Returns a view in the new shape if the strides allow it, or else a copy."""
    result = source.reshaped(shape) or copied(emitter, source).reshaped(shape)
    assert result is not None
    return result
