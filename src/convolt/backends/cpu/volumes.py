"""A 3-D convolution, its transpose and its weight gradient, as a 2-D one for each depth tap.

Volumes have the axes (N, C, D, H, W). The planes of all volumes make one batch of images.
"""

import numpy as np

from convolt._core import Function
from convolt.arrays import Shape, accumulator_dtype
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView, channels_last
from convolt.backends.cpu.convolution import (
    apply_epilogue,
    convolve,
    convolve_transposed,
    weight_gradient,
)
from convolt.backends.cpu.emitter import Emitter
from convolt.ir.geometry import Dimension, Geometry
from convolt.ir.ops.convolution import Conv, ConvTranspose, WeightGradient
from convolt.ir.windows import Window

_DEPTH = 2
_CHANNELS_LAST = channels_last(5)


def convolve_volumes(
    op: Conv,
    emitter: Emitter,
    out: BufferView,
    x: BufferView,
    weight: BufferView,
    bias: BufferView,
    *residual: BufferView,
) -> None:
    """Each tap's convolution adds the sums so far, as its residual."""
    depth = op.window.dimension(0, x.shape[_DEPTH], weight.shape[_DEPTH])
    x, weight, bias = (_widened(emitter, one) for one in (x, weight, bias))
    padded, sums = _padded(emitter, x, depth), None
    for tap in range(depth.taps):
        images, weights = _images(emitter, _under_tap(padded, depth, tap)), _plane(weight, tap)
        geometry = _planar(op.window, images.shape, weights.shape, op.groups)
        earlier, sums = sums, emitter.scratch(geometry.planar.output_shape, x.dtype, CHANNELS_LAST)
        convolve(emitter, geometry, sums, images, weights, _zero(x) if tap else bias, earlier)
    assert sums is not None
    apply_epilogue(emitter, out, op.activation, _volumes(emitter, sums, out.shape), *residual)


def convolve_volumes_transposed(
    op: ConvTranspose,
    emitter: Emitter,
    out: BufferView,
    x: BufferView,
    weight: BufferView,
    bias: BufferView,
) -> None:
    """Each tap's transpose is added to the planes that the forward convolution would read."""
    depth = op.window.dimension(0, out.shape[_DEPTH], weight.shape[_DEPTH])
    count, filters, _, *plane = out.shape
    x, weight = _widened(emitter, x), _widened(emitter, weight)
    sums = _padding_scratch(emitter, out._replace(dtype=x.dtype), depth)
    maps.fill(emitter, sums, 0)
    images = _images(emitter, x)
    for tap in range(depth.taps):
        weights = _plane(weight, tap)
        part = emitter.scratch((images.shape[0], filters, *plane), x.dtype, CHANNELS_LAST)
        forward = _planar(op.window, part.shape, weights.shape, op.groups)
        convolve_transposed(emitter, forward, part, images, weights, _zero(x))
        target = _under_tap(sums, depth, tap)
        term = _volumes(emitter, part, (count, filters, depth.outputs, *plane))
        maps.apply(emitter, target, (Function.add, 0, 1), target, term)
    biases = maps.reshaped(emitter, bias, (bias.size, 1, 1, 1))
    apply_epilogue(emitter, out, op.activation, _inside(sums, depth), biases)


def volume_weight_gradient(
    op: WeightGradient, emitter: Emitter, out: BufferView, x: BufferView, grad: BufferView
) -> None:
    depth = op.window.dimension(0, x.shape[_DEPTH], out.shape[_DEPTH])
    padded, gradients = _padded(emitter, x, depth), _images(emitter, grad)
    for tap in range(depth.taps):
        images, target = _images(emitter, _under_tap(padded, depth, tap)), _plane(out, tap)
        geometry = _planar(op.window, images.shape, target.shape, op.groups)
        weight_gradient(emitter, geometry, target, images, gradients)


def _widened(emitter: Emitter, view: BufferView) -> BufferView:
    """The sums of float16 must not be rounded, or overflow, between one tap and the next."""
    dtype = accumulator_dtype(view.dtype)
    if dtype == view.dtype:
        return view
    if view.buffer.constant is not None:  # so that it stays packed
        return BufferView.of(view.array(view.buffer.constant).astype(dtype))
    return maps.copied(emitter, view, view.order, dtype)


def _planar(window: Window, x: Shape, weight: Shape, groups: int) -> Geometry:
    stride, padding, dilation = window
    padding = padding if isinstance(padding, str) else padding[1:]
    return Window(stride[1:], padding, dilation[1:]).geometry(x, weight, groups)


def _padding_scratch(emitter: Emitter, like: BufferView, depth: Dimension) -> BufferView:
    """Room for volumes with their padding in depth. Negative padding takes none away."""
    planes = max(0, depth.before) + depth.size + max(0, depth.after)
    return emitter.scratch((*like.shape[:2], planes, *like.shape[3:]), like.dtype, _CHANNELS_LAST)


def _inside(padded: BufferView, depth: Dimension) -> BufferView:
    first = max(0, depth.before)
    return padded.sliced(_DEPTH, slice(first, first + depth.size))


def _padded(emitter: Emitter, x: BufferView, depth: Dimension) -> BufferView:
    if depth.before <= 0 and depth.after <= 0:
        return x
    padded, first = _padding_scratch(emitter, x, depth), max(0, depth.before)
    maps.copy(emitter, _inside(padded, depth), x)
    for margin in slice(first), slice(first + depth.size, None):
        maps.fill(emitter, padded.sliced(_DEPTH, margin), 0)
    return padded


def _under_tap(padded: BufferView, depth: Dimension, tap: int) -> BufferView:
    """The plane that this tap meets for each plane of the result."""
    first = max(0, -depth.before) + tap * depth.dilation
    last = first + (depth.outputs - 1) * depth.stride
    return padded.sliced(_DEPTH, slice(first, last + 1, depth.stride))


def _images(emitter: Emitter, volumes: BufferView) -> BufferView:
    count, channels, planes, *plane = volumes.shape
    shape = count * planes, channels, *plane
    in_order = volumes.transpose((0, 2, 1, 3, 4))
    dense = (
        in_order if in_order.reshaped(shape) else maps.copied(emitter, in_order, (0, 1, 3, 4, 2))
    )
    return maps.reshaped(emitter, dense, shape)


def _volumes(emitter: Emitter, images: BufferView, shape: Shape) -> BufferView:
    count, channels, planes, *plane = shape
    return maps.reshaped(emitter, images, (count, planes, channels, *plane)).transpose(
        (0, 2, 1, 3, 4)
    )


def _plane(weight: BufferView, tap: int) -> BufferView:
    shape, strides = weight.shape, weight.strides
    return weight.sliced(_DEPTH, slice(tap, tap + 1)).strided(
        shape[:2] + shape[3:], strides[:2] + strides[3:]
    )


def _zero(like: BufferView) -> BufferView:
    return BufferView.of(np.zeros((), like.dtype))
