"""The four questions that the compiler asks of an op. Each dispatches on the op's class."""

from functools import singledispatch

from convolt.arrays import Shape
from convolt.backends.cpu.buffers import AxisOrder, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.ir.node import Op


@singledispatch
def lower(op: Op, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    """Emits the instructions that compute an op's result in `out`."""
    lower_to_host_call(op, emitter, out, *inputs)


def lower_to_host_call(op: Op, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    """Emits a call of the op's NumPy reference."""
    if not out.size:
        return
    if op.reference is None:
        raise NotImplementedError(f"{op.name} has no CPU kernel for {out.dtype}")
    emitter.add_host_call(op.name, op.reference, out, *inputs)


@singledispatch
def preferred_order(op: Op, shape: Shape, *inputs: BufferView) -> AxisOrder | None:
    """The layout that suits an op's result of this shape, or None for C's."""
    return None


@singledispatch
def as_view(op: Op, shape: Shape, *inputs: BufferView) -> BufferView | None:
    """An op's result of this shape on its input's memory, or None if it needs instructions."""
    return None


@singledispatch
def input_views(op: Op, out: BufferView, *shapes: Shape) -> list[BufferView]:
    """Where an op's first inputs, of these shapes, could be written to become part of `out`."""
    return []
