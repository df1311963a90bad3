"""Ops that do no arithmetic: views, concatenation and padding."""

import itertools
import math

from convolt.arrays import Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import AxisOrder, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.lowering.rules import (
    as_view,
    input_views,
    lower,
    lower_to_host_call,
    preferred_order,
)
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.ops.views import Broadcast, Reshaping, Slice, SliceGradient, Transpose


@as_view.register
def _reshaped(op: Reshaping, shape: Shape, x: BufferView) -> BufferView | None:
    return x.reshaped(shape)


@as_view.register
def _transposed(op: Transpose, shape: Shape, x: BufferView) -> BufferView:
    return x.transpose(op.axes)


@as_view.register
def _sliced(op: Slice, shape: Shape, x: BufferView) -> BufferView | None:
    return x.sliced(op.axis, op.part) if op.step > 0 else None  # kernels read only forwards


@as_view.register
def _broadcast(op: Broadcast, shape: Shape, x: BufferView) -> BufferView:
    return x.broadcast(shape)


@input_views.register
def _before_reshaping(op: Reshaping, out: BufferView, shape: Shape) -> list[BufferView]:
    view = out.reshaped(shape)
    return [] if view is None else [view]


@input_views.register
def _before_transposing(op: Transpose, out: BufferView, shape: Shape) -> list[BufferView]:
    return [out.transpose(op.inverse.axes)]


@input_views.register
def _concatenated_parts(op: Concat, out: BufferView, *shapes: Shape) -> list[BufferView]:
    ends = itertools.accumulate((shape[op.axis] for shape in shapes), initial=0)
    return [out.sliced(op.axis, slice(start, stop)) for start, stop in itertools.pairwise(ends)]


@input_views.register
def _inside_padding(op: Pad, out: BufferView, shape: Shape, _fill: Shape) -> list[BufferView]:
    return [_without_padding(op, out, shape, first_axis=0)]


@input_views.register
def _sliced_part(op: SliceGradient, out: BufferView, shape: Shape) -> list[BufferView]:
    return [out.sliced(op.slice.axis, op.slice.part)] if op.slice.step == 1 else []


@preferred_order.register
def _order_of_largest_part(
    op: Concat | Pad | SliceGradient, shape: Shape, *inputs: BufferView
) -> AxisOrder:
    """A layout that some kernel chose goes before that of a fed array."""
    parts = (view for view in inputs if len(view.shape) == len(shape))
    return max(parts, key=lambda view: (view.buffer.in_arena, view.stored_size)).order


@preferred_order.register
def _order_that_keeps_neighbours(op: Reshaping, shape: Shape, x: BufferView) -> AxisOrder | None:
    """If an axis of the result ends with the input's adjacent one, the copy need not transpose."""
    if x.adjacent_axis is None:
        return None
    elements_after = math.prod(x.shape[x.adjacent_axis + 1 :])
    for axis, size in enumerate(shape):
        if size > 1 and math.prod(shape[axis + 1 :]) == elements_after:
            return *(other for other in range(len(shape)) if other != axis), axis
    return None


@lower.register
def _reshaping_copy(op: Reshaping, emitter: Emitter, out: BufferView, x: BufferView) -> None:
    if target := out.reshaped(x.shape):
        maps.copy(emitter, target, x)
    else:
        maps.copy(emitter, out, maps.reshaped(emitter, x, out.shape))


@lower.register
def _concat(op: Concat, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    parts = input_views(op, out, *(x.shape for x in inputs))
    for part, x in zip(parts, inputs, strict=True):
        maps.copy(emitter, part, x)


@lower.register
def _slice_gradient(op: SliceGradient, emitter: Emitter, out: BufferView, x: BufferView) -> None:
    axis, positions = op.slice.axis, range(op.size)[op.slice.part]
    if positions.step < 0:
        lower_to_host_call(op, emitter, out, x)
        return
    if positions.step == 1 and positions:  # `x` may lie in its place already
        maps.fill(emitter, out.sliced(axis, slice(positions.start)), 0)
        maps.fill(emitter, out.sliced(axis, slice(positions.stop, None)), 0)
    else:
        maps.fill(emitter, out, 0)
    maps.copy(emitter, out.sliced(axis, op.slice.part), x)


@lower.register
def _pad(op: Pad, emitter: Emitter, out: BufferView, x: BufferView, fill: BufferView) -> None:
    filled = _without_padding(op, out, x.shape, first_axis=0)
    maps.copy(emitter, filled, x)
    # Each axis in turn grows to its full size, from what is already there.
    for axis, (size, (before, after)) in enumerate(zip(x.shape, op.widths, strict=True)):
        grown = _without_padding(op, out, x.shape, first_axis=axis + 1)
        for start, count in ((0, before), (before + size, after)):
            border = grown.sliced(axis, slice(start, start + count))
            if op.mode == "constant":
                maps.copy(emitter, border, fill)
            elif count:
                indices = BufferView.of(op.source_indices(axis, size)[start : start + count])
                lower(Gather(axis), emitter, border, filled, indices)
        filled = grown


def _without_padding(op: Pad, out: BufferView, shape: Shape, first_axis: int) -> BufferView:
    """A padded array without the padding of the axes from `first_axis` on."""
    for axis in range(first_axis, len(shape)):
        before, _ = op.widths[axis]
        out = out.sliced(axis, slice(before, before + shape[axis]))
    return out
