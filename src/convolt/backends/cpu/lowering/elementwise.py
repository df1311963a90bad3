"""Element-wise functions, casts and reductions."""

from convolt._core import Function
from convolt.arrays import Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import AxisOrder, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.formulas import Formula, native_expression
from convolt.backends.cpu.lowering.rules import lower, lower_to_host_call, preferred_order
from convolt.ir.node import Cast, Elementwise
from convolt.ir.ops.elementwise import Where
from convolt.ir.ops.reduction import Reduce


@preferred_order.register
def _order_of_largest_input(
    op: Elementwise | Formula | Cast | Where | Reduce, shape: Shape, *inputs: BufferView
) -> AxisOrder:
    """On a tie, a layout that some kernel chose goes before that of a fed array."""
    views = [view.broadcast(shape) for view in inputs]
    return max(views, key=lambda view: (view.stored_size, view.buffer.in_arena)).order


@lower.register
def _elementwise(op: Elementwise, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    expression = native_expression(op, out.dtype, [view.dtype for view in inputs])
    if expression is not None and out.size:
        maps.apply(emitter, out, expression, *inputs)
    else:
        lower_to_host_call(op, emitter, out, *inputs)


@lower.register
def _formula(op: Formula, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    if op.reduction:
        maps.reduce(emitter, out, Function[op.reduction.function], op.expression, *inputs)
    else:
        maps.apply(emitter, out, op.expression, *inputs, row_axis=op.row_axis)


@lower.register
def _cast(op: Cast, emitter: Emitter, out: BufferView, x: BufferView) -> None:
    maps.copy(emitter, out, x)
