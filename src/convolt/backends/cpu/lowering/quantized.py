"""Layers of integers, and tables."""

import math

import numpy as np

from convolt.arrays import Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import CHANNELS_LAST, AxisOrder, BufferView
from convolt.backends.cpu.convolution import convolve
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.lowering.rules import lower, preferred_order
from convolt.ir.geometry import Dimension, Geometry, WeightView
from convolt.ir.ops.convolution import Conv, ConvTranspose
from convolt.ir.ops.quantization import IntegerLayer, Lookup, Requantization
from convolt.ir.phases import phases


@preferred_order.register
def _order_of_input(op: Lookup, shape: Shape, x: BufferView) -> AxisOrder:
    return x.order


@lower.register
def _lookup(op: Lookup, emitter: Emitter, out: BufferView, x: BufferView) -> None:
    maps.look_up(emitter, out, x, op.table)


@preferred_order.register
def _channels_last(op: IntegerLayer, shape: Shape, *inputs: BufferView) -> AxisOrder | None:
    return CHANNELS_LAST if op.layer.channel_axis == 1 else None


@lower.register
def _integer_layer(
    op: IntegerLayer, emitter: Emitter, out: BufferView, *inputs: BufferView
) -> None:
    if not out.size:
        return
    x, weight, bias, *others = inputs
    residual = others[0] if others else None
    layer, how = op.layer, op.requantization
    if isinstance(layer, Conv):
        geometry = layer.window.geometry(x.shape, weight.shape, layer.groups)
        _convolve(emitter, how, geometry, out, _interleaved(emitter, x), weight, bias, residual)
    elif isinstance(layer, ConvTranspose):
        _convolve_transposed(emitter, layer, how, out, _interleaved(emitter, x), weight, bias)
    else:
        (filters, channels), pixels = weight.shape, math.prod(x.shape[:-1])

        def as_image(view: BufferView) -> BufferView:
            return maps.reshaped(emitter, view, (1, 1, pixels, view.shape[-1])).transpose(
                (0, 3, 1, 2)
            )

        target = out if out.reshaped((pixels, filters)) else emitter.scratch(out.shape, out.dtype)
        rows, columns = (Dimension.of(size, 1, 1, 1, (0, 0)) for size in (1, pixels))
        _convolve(
            emitter,
            how,
            Geometry(1, channels, filters, 1, rows, columns, channels_last=True),
            as_image(target),
            _interleaved(emitter, as_image(x)),
            maps.reshaped(emitter, weight, (filters, channels, 1, 1)),
            bias,
            residual and as_image(residual),
        )
        maps.copy(emitter, out, target)


def _is_interleaved(view: BufferView) -> bool:
    return (view.shape[1] == 1 or view.adjacent_axis == 1) and view.stored_size == view.size


def _interleaved(emitter: Emitter, x: BufferView) -> BufferView:
    return x if _is_interleaved(x) else maps.copied(emitter, x, CHANNELS_LAST)


def _convolve(
    emitter: Emitter,
    how: Requantization,
    geometry: Geometry,
    out: BufferView,
    x: BufferView,
    weight: BufferView,
    bias: BufferView,
    residual: BufferView | None = None,
    view: WeightView | None = None,
) -> None:
    """The kernels write channels last, and read a residual with the same strides."""
    target = out
    if not _is_interleaved(out) or (residual and residual.strides != out.strides):
        target = emitter.scratch(out.shape, out.dtype, CHANNELS_LAST)
    if residual and residual.strides != target.strides:
        residual = maps.copied(emitter, residual, CHANNELS_LAST)
    convolve(
        emitter, geometry, target, x, weight, bias, residual, weight_view=view, requantization=how
    )
    maps.copy(emitter, out, target)


def _convolve_transposed(
    emitter: Emitter,
    layer: ConvTranspose,
    how: Requantization,
    out: BufferView,
    x: BufferView,
    weight: BufferView,
    bias: BufferView,
) -> None:
    found, reaches_all = phases(layer.window.geometry(out.shape, weight.shape, layer.groups))
    if not reaches_all:  # an output that no tap reaches is that of a pixel of zeros
        filters, one = out.shape[1], Dimension.of(1, 1, 1, 1, (0, 0))
        pixel = emitter.scratch((1, filters, 1, 1), out.dtype)
        zeros = BufferView.of(np.zeros((filters, 1, 1, 1), np.int8))
        anything = BufferView.of(np.zeros((1, 1, 1, 1), x.dtype))
        _convolve(
            emitter, how, Geometry(1, 1, filters, 1, one, one, True), pixel, anything, zeros, bias
        )
        maps.copy(emitter, out, pixel)
    for phase in found:
        part = out.sliced(2, phase.rows.outputs).sliced(3, phase.columns.outputs)
        _convolve(
            emitter,
            how,
            phase.geometry,
            part,
            x,
            weight,
            bias,
            None,
            phase.weight_view(weight.strides),
        )
