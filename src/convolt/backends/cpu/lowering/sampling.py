"""Sampling at computed places, which is left to routines."""

from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.instructions import HostCall
from convolt.backends.cpu.lowering.rules import lower
from convolt.backends.cpu.routines import routine
from convolt.ir.ops.sampling import RoiAlign, Sample


@lower.register
def _routine(op: Sample | RoiAlign, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    def is_dense(view: BufferView) -> bool:
        return view.strides == BufferView.dense(view.shape, view.dtype).strides

    reads = tuple(view if is_dense(view) else maps.copied(emitter, view) for view in inputs)
    target = out if is_dense(out) else emitter.scratch(out.shape, out.dtype)
    function = routine(op, emitter.instruction_set)
    assert function is not None
    emitter.add(
        HostCall(
            out=target, reads=reads, operation=op.name, function=function, algorithm="resample"
        )
    )
    maps.copy(emitter, out, target)
