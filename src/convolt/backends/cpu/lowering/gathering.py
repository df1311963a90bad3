"""Picking positions along an axis, where those are constants."""

import numpy as np

from convolt.arrays import Array, Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import AxisOrder, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.lowering.rules import as_view, lower, lower_to_host_call, preferred_order
from convolt.backends.cpu.resampling import resample
from convolt.ir.ops.indexing import Gather
from convolt.ir.taps import Taps

# The tables of the resampling instruction are built as lists.
_MAX_TABLE = 1 << 16
# Enough for reflected padding, and for reordering colours or the corners of boxes.
_MAX_COPIES = 8


def _positions(op: Gather, x: BufferView, indices: BufferView) -> Array | None:
    """The indices as a vector from 0, if they are a constant scalar or vector within the axis."""
    memory, size = indices.buffer.constant, x.shape[op.axis]
    if memory is None or len(indices.shape) > 1 or not 0 < indices.size <= _MAX_TABLE:
        return None
    values = indices.array(memory).ravel()
    if values.min() < -size or values.max() >= size:
        return None  # the host call names the fault
    return values.astype(np.int64) % size


@as_view.register
def _evenly_spaced(
    op: Gather, shape: Shape, x: BufferView, indices: BufferView
) -> BufferView | None:
    positions = _positions(op, x, indices)
    if positions is None:
        return None
    steps = set(np.diff(positions).tolist()) or {1}
    if len(steps) > 1 or min(steps) < 1:
        return None
    part = slice(int(positions[0]), int(positions[-1]) + 1, steps.pop())
    return x.sliced(op.axis, part).reshaped(shape)


@preferred_order.register
def _order_of_input(
    op: Gather, shape: Shape, x: BufferView, indices: BufferView
) -> AxisOrder | None:
    return x.order if len(indices.shape) == 1 else None


@lower.register
def _gather(
    op: Gather, emitter: Emitter, out: BufferView, x: BufferView, indices: BufferView
) -> None:
    rank, positions = len(x.shape), _positions(op, x, indices)
    axis, channel_axis = op.axis % rank, x.adjacent_axis
    moves_runs = channel_axis not in (None, axis) and out.adjacent_axis == channel_axis
    suits_kernel = x.dtype.char in "fd" and len(out.shape) == rank <= 4 and x.size
    if positions is not None and moves_runs and suits_kernel and max(x.shape) <= _MAX_TABLE:
        _resample(emitter, out, x, axis, positions)
    elif positions is not None and suits_kernel and len(positions) <= _MAX_COPIES:
        for place, position in enumerate(positions.tolist()):
            source = x.sliced(axis, slice(position, position + 1))
            maps.copy(emitter, out.sliced(axis, slice(place, place + 1)), source)
    else:
        lower_to_host_call(op, emitter, out, x, indices)


def _resample(
    emitter: Emitter, out: BufferView, x: BufferView, axis: int, positions: Array
) -> None:
    rank, channel_axis = len(x.shape), x.adjacent_axis

    def as_images(view: BufferView) -> BufferView:
        padded = view._replace(
            shape=view.shape + (1,) * (4 - rank), strides=view.strides + (0,) * (4 - rank)
        )
        images, columns = (one for one in range(4) if one not in (axis, channel_axis))
        return padded.transpose((images, channel_axis or 0, axis, columns))

    source = as_images(x)
    rows = Taps(positions[:, None], np.ones((len(positions), 1)))
    # The maximum of one tap is that element, with the sign of its zero.
    columns = Taps.identity(source.shape[3])
    resample(emitter, "gather", as_images(out), source, rows, columns, takes_max=True)
