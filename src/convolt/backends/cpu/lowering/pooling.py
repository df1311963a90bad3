"""Pooling, its gradient, and resizing."""

from convolt.arrays import Shape
from convolt.backends.cpu.buffers import CHANNELS_LAST, AxisOrder, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.lowering.rules import lower, preferred_order
from convolt.backends.cpu.resampling import max_pool_gradient, resample
from convolt.ir.ops.pooling import MaxPoolGradient, Pool
from convolt.ir.ops.resizing import Resize


@preferred_order.register
def _channels_last(op: Pool | MaxPoolGradient | Resize, shape: Shape, *_: BufferView) -> AxisOrder:
    return CHANNELS_LAST


@lower.register
def _pool(op: Pool, emitter: Emitter, out: BufferView, x: BufferView) -> None:
    height, width = op.size
    name = f"{op.kind.removeprefix('padded_')} pool {height}x{width}"
    resample(emitter, name, out, x, *op.all_taps(x.shape), takes_max=op.kind == "max")


@lower.register
def _max_pool_gradient(
    op: MaxPoolGradient, emitter: Emitter, out: BufferView, x: BufferView, grad: BufferView
) -> None:
    max_pool_gradient(emitter, out, x, grad, *op.pool.all_taps(x.shape))


@lower.register
def _resize(op: Resize, emitter: Emitter, out: BufferView, x: BufferView) -> None:
    resample(emitter, "resize", out, x, op.rows, op.columns, takes_max=x.dtype.kind != "f")
