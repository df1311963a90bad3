"""Element-wise maps, copies and reductions, which are all one native step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convolt import _core
from convolt._core import Function
from convolt.arrays import DType, Shape, accumulator_dtype
from convolt.backends.cpu.buffers import BufferView, Order
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.instructions import Locate, NativeInstruction, Summary

Expression = int | tuple[Function, "Expression", "Expression"]
"""An input's number, or a function of two expressions. A function of one has that twice."""

# Beyond this many terms, a sum over several axes goes axis by axis, so that threads have tasks.
_LONGEST_SUM = 1024


def is_native(*places: BufferView) -> bool:
    return all(place.dtype.char in "efd" and place.size for place in places)


def functions(expression: Expression) -> list[Function]:
    """In the order in which they are applied."""
    return [function for function, *_ in _compile(expression, 0)]


def _compile(expression: Expression, target: int) -> list[tuple[Function, int, int, int]]:
    """Instructions that leave the result in value `target`, and use only later ones besides."""
    if isinstance(expression, int):
        return []
    function, first, second = expression
    code = _compile(first, target)
    left = first if isinstance(first, int) else target
    if second == first:
        return [*code, (function, left, left, target)]
    free = target + bool(code)
    right = second if isinstance(second, int) else free
    return [*code, *_compile(second, free), (function, left, right, target)]


def _merge_axes(shape: Shape, places: Sequence[BufferView], order: Order) -> list[list[int]]:
    """The fewest loops that visit all places in that order: a size, and then a step for each."""
    loops: list[list[int]] = []
    for axis in order:
        size, steps = shape[axis], [place.strides[axis] for place in places]
        if loops and loops[-1][1:] == [size * step for step in steps]:
            loops[-1] = [loops[-1][0] * size, *steps]
        elif size > 1:
            loops.append([size, *steps])
    return loops


@dataclass(eq=False, kw_only=True)
class MapInstruction(NativeInstruction):
    shape: Shape
    expression: Expression
    reduction: Function = Function.none

    def loops(self) -> list[list[int]]:
        """The kernels work on the last two."""
        places = [place.broadcast(self.shape) for place in (self.out, *self.reads)]
        reduces = self.reduction is not Function.none
        leader = max(places[1:], key=lambda place: place.stored) if reduces else places[0]
        loops = _merge_axes(self.shape, places, leader.order)
        while len(loops) < 2:
            loops.insert(0, [1] * (1 + len(places)))
        # The rows are the axis that is summed, or else the one that an input is transposed from.
        crossing = [index for index, step in enumerate(loops[-1]) if index > 1 and step > 1]
        for index, loop in enumerate(loops[:-1]):
            if not loop[1] if reduces else crossing and loop[crossing[0]] == 1:
                loops.insert(-1, loops.pop(index))
                break
        return loops

    def add_to(self, program: _core.Program, locate: Locate) -> None:
        shape, *strides = zip(*self.loops(), strict=True)
        out, *inputs = (
            (*locate(place)[:3], steps)
            for place, steps in zip((self.out, *self.reads), strides, strict=True)
        )
        code = _compile(self.expression, len(inputs))
        if not code and not strides[1][-1]:  # the copy would repeat a value cell by cell
            code = [(Function.none, 0, 0, len(inputs))]
        program.add_map(shape, inputs, out, code, self.reduction)

    def summary(self) -> Summary:
        names = [function.name for function in functions(self.expression)]
        if self.reduction is not Function.none:
            names.append("sum" if self.reduction is Function.add else "largest")
        operation = ", ".join(names) or "copy"
        return Summary(self.name, operation, "map", self._input_shapes(), self.out.shape)


def apply(emitter: Emitter, out: BufferView, expression: Expression, *inputs: BufferView) -> None:
    """The inputs are broadcast. Only float16 and float32 may be mixed."""
    emitter.add(
        MapInstruction(
            out=out, reads=inputs, overwrites=inputs, shape=out.shape, expression=expression
        )
    )


def reduce(
    emitter: Emitter,
    out: BufferView,
    reduction: Function,
    expression: Expression,
    *inputs: BufferView,
) -> None:
    """Folds the expression with `add` or `maximum` along the axes where `out` has one cell."""
    shape = np.broadcast_shapes(*(place.shape for place in inputs))
    axes = [axis for axis, size in enumerate(shape) if size > out.shape[axis]]
    if not axes:
        return apply(emitter, out, expression, *inputs)
    step = MapInstruction(
        out=out, reads=inputs, shape=shape, expression=expression, reduction=reduction
    )
    long = len(axes) > 1 and math.prod(shape[axis] for axis in axes) > _LONGEST_SUM
    if not long and sum(not loop[1] for loop in step.loops()) == 1:
        return emitter.add(step)
    longest = max(reversed(axes), key=shape.__getitem__)
    partial = emitter.scratch(
        (*shape[:longest], 1, *shape[longest + 1 :]),
        accumulator_dtype(out.dtype),
        max(inputs, key=lambda place: place.stored).broadcast(shape).order,
    )
    reduce(emitter, partial, reduction, expression, *inputs)
    return reduce(emitter, out, reduction, 0, partial)


def copy(emitter: Emitter, out: BufferView, source: BufferView) -> None:
    """Broadcasts and converts as needed."""
    if source == out:
        return
    if is_native(out, source) and accumulator_dtype(out.dtype) == accumulator_dtype(source.dtype):
        apply(emitter, out, 0, source)
    else:
        emitter.call("copy", lambda to, values: np.copyto(to, values, "unsafe"), out, source)


def copied(
    emitter: Emitter, source: BufferView, order: Order | None = None, dtype: DType | None = None
) -> BufferView:
    out = emitter.scratch(source.shape, dtype or source.dtype, order)
    copy(emitter, out, source)
    return out


def reshaped(emitter: Emitter, source: BufferView, shape: Shape) -> BufferView:
    """A view if the strides allow it, or else a copy."""
    result = source.reshaped(shape) or copied(emitter, source).reshaped(shape)
    assert result is not None
    return result
