"""Convolutions, their gradients, and matrix products, which are 1x1 convolutions."""

import math

import numpy as np

from convolt.arrays import Shape
from convolt.backends.cpu import maps, volumes
from convolt.backends.cpu.buffers import AxisOrder, BufferView, channels_last
from convolt.backends.cpu.convolution import (
    apply_epilogue,
    convolve,
    convolve_transposed,
    weight_gradient,
)
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.lowering.rules import lower, preferred_order
from convolt.backends.cpu.packing import can_stay_packed
from convolt.ir.geometry import Dimension, Geometry
from convolt.ir.ops.convolution import Conv, ConvTranspose, Linear, WeightGradient

# A float32 weight of this many elements is several times the size of an L2 cache.
_LARGE_WEIGHT = 1 << 19
# The pixels that fill the widest vector.
_MIN_EXCHANGED_PIXELS = 16


@preferred_order.register
def _channels_last(op: Conv | ConvTranspose, shape: Shape, *inputs: BufferView) -> AxisOrder:
    return channels_last(len(shape))


@preferred_order.register
def _order_of_weight(op: WeightGradient, shape: Shape, *inputs: BufferView) -> AxisOrder:
    return inputs[2].order


@lower.register
def _conv(op: Conv, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    if op.window.rank == 3:
        volumes.convolve_volumes(op, emitter, out, *inputs)
        return
    geometry = op.window.geometry(inputs[0].shape, inputs[1].shape, op.groups)
    convolve(emitter, geometry, out, *inputs, activation=op.activation)


@lower.register
def _conv_transpose(
    op: ConvTranspose, emitter: Emitter, out: BufferView, *inputs: BufferView
) -> None:
    x, weight, bias = inputs
    if op.window.rank == 3:
        volumes.convolve_volumes_transposed(op, emitter, out, x, weight, bias)
        return
    forward = op.window.geometry(out.shape, weight.shape, op.groups)
    convolve_transposed(emitter, forward, out, x, weight, bias, op.activation)


@lower.register
def _weight_gradient(
    op: WeightGradient, emitter: Emitter, out: BufferView, *inputs: BufferView
) -> None:
    x, grad, _ = inputs
    if op.window.rank == 3:
        volumes.volume_weight_gradient(op, emitter, out, x, grad)
        return
    weight_gradient(emitter, op.window.geometry(x.shape, out.shape, op.groups), out, x, grad)


@lower.register
def _linear(op: Linear, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    x, weight, bias, *residual = inputs
    filters, channels = weight.shape
    pixels = math.prod(x.shape[:-1])
    if not channels:
        apply_epilogue(emitter, out, op.activation, bias, *residual)
        return

    if _is_worth_exchanging(pixels, weight):
        rows = maps.reshaped(emitter, x, (pixels, channels))
        products = emitter.scratch((filters, pixels), out.dtype)
        lower(Linear(), emitter, products, weight, rows, BufferView.of(np.zeros((), out.dtype)))
        sums = maps.reshaped(emitter, products.transpose((1, 0)), out.shape)
        apply_epilogue(emitter, out, op.activation, sums, bias, *residual)
        return

    def as_image(view: BufferView) -> BufferView:
        row = maps.reshaped(emitter, view, (1, 1, pixels, view.shape[-1]))
        return row.transpose((0, 3, 1, 2))

    is_matrix = out.reshaped((pixels, filters)) is not None
    target = out if is_matrix else emitter.scratch(out.shape, out.dtype)
    rows_axis, columns_axis = (Dimension.of(size, 1, 1, 1, (0, 0)) for size in (1, pixels))
    convolve(
        emitter,
        Geometry(1, channels, filters, 1, rows_axis, columns_axis, channels_last=True),
        as_image(target),
        as_image(x),
        maps.reshaped(emitter, weight, (filters, channels, 1, 1)),
        bias,
        *map(as_image, residual),
        activation=op.activation,
    )
    maps.copy(emitter, out, target)


def _is_worth_exchanging(pixels: int, weight: BufferView) -> bool:
    """Whether to pack the input in place of a weight that would have to be packed on every run."""
    filters, _ = weight.shape
    dwarfs_input = weight.size >= _LARGE_WEIGHT and filters >= 4 * pixels
    is_readable_in_place = weight.adjacent_axis == 1
    rounds_twice = weight.dtype == np.float16
    return (
        dwarfs_input
        and pixels >= _MIN_EXCHANGED_PIXELS
        and is_readable_in_place
        and not rounds_twice
        and not can_stay_packed(weight)
    )
