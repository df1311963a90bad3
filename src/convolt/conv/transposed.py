"""The transposed convolution and the gradient of a convolution's input, which are one sum."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convolt import _core
from convolt.arguments import whole_numbers
from convolt.arrays import Array, DType, float_dtype, real_array
from convolt.backends.cpu.memory import allocator, contiguous
from convolt.conv.devices import gpu_call
from convolt.conv.options import PaddingLike, PairLike, parse_options, parse_pair
from convolt.conv.plan import MAX_PLANS, has_channels_last, native_problem, stored
from convolt.errors import ShapeError
from convolt.ir.geometry import (
    Geometry,
    check_gradient,
    check_parameters,
    resolve_geometry,
    transposed_geometry,
)
from convolt.ir.phases import phases

_MAX_CELLS = 1 << 55  # the core addresses 2**58 bytes


def conv2d_grad_input(
    grad: ArrayLike,
    weight: ArrayLike,
    input_shape: Sequence[int],
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    algorithm: str = "auto",
) -> Array:
    """The gradient of `conv2d`'s input, given that of its result.

    `input_shape` is the shape of that input, in `layout`. The other arguments are `conv2d`'s.
    """
    options = parse_options(stride, padding, dilation, groups, layout, None, algorithm)
    if gpu := gpu_call(algorithm, grad=grad, weight=weight):
        grad, weight = gpu.stand_ins
    grad, weight = np.asarray(grad), real_array("weight", weight)
    dtype = float_dtype("grad", grad.dtype)
    check_parameters(weight.shape, None, options.groups)
    shape = whole_numbers("input_shape", input_shape)
    forward = resolve_geometry(shape, weight.shape, options)
    check_gradient(grad.shape, forward)
    return gpu.transpose(forward) if gpu else transpose(forward, dtype, algorithm, grad, weight)


def conv2d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    output_padding: PairLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    algorithm: str = "auto",
) -> Array:
    """The transposed convolution, as PyTorch's `conv_transpose2d` defines it.

    Args:
        weight: (channels, filters / groups, height, width) in both layouts.
        padding: Cropped from the result. With "same", the result is `stride` times the input.
        output_padding: Added below and to the right. Less than the stride or the dilation.

    The other arguments are `conv2d`'s.
    """
    options = parse_options(stride, padding, dilation, groups, layout, None, algorithm)
    extra = parse_pair("output_padding", output_padding, minimum=0)
    limits = tuple(map(max, options.stride, options.dilation)) if options.padding else (1, 1)
    if extra[0] >= limits[0] or extra[1] >= limits[1]:
        raise ValueError(
            f"output_padding is {output_padding!r}, expected less than the stride or the dilation, "
            "and 0 with padding 'same'"
        )
    if gpu := gpu_call(algorithm, x=x, weight=weight, bias=bias):
        x, weight, bias = gpu.stand_ins
    x, weight = np.asarray(x), real_array("weight", weight)
    bias = None if bias is None else real_array("bias", bias)
    dtype = float_dtype("x", x.dtype)
    bias_shape = None if bias is None else bias.shape
    check_parameters(weight.shape, bias_shape, options.groups, transposed=True)
    forward = transposed_geometry(x.shape, weight.shape, options, extra)
    return gpu.transpose(forward) if gpu else transpose(forward, dtype, algorithm, x, weight, bias)


def transpose(
    forward: Geometry,
    dtype: DType,
    algorithm: str,
    x: Array,
    weight: Array,
    bias: Array | None = None,
) -> Array:
    """Of arguments that were checked against the forward convolution."""
    last = has_channels_last(weight)
    plan = _shared_plan(forward, dtype, algorithm, last)
    return plan.run(contiguous(x, dtype), stored(weight, dtype, last), bias)


class _TransposedPlan:
    def __init__(self, forward: Geometry, dtype: DType, algorithm: str, weights_last: bool) -> None:
        if math.prod(size or 1 for size in forward.input_shape) > _MAX_CELLS:
            raise ShapeError(f"a result of shape {forward.input_shape} is too large to address")
        self._allocate = allocator(forward.input_shape, dtype)
        self._zeros = np.zeros(forward.channels, dtype)
        self._program = _core.Program()
        x, weight, bias, out = ((slot, 0, dtype.itemsize, ()) for slot in range(4))
        found, reaches_all = phases(forward)
        if not reaches_all and forward.images:
            self._add_fill(forward, dtype.itemsize)
        source, (image, channel, row, column) = forward.output_strides, forward.input_strides
        refusals = []
        for phase in found:
            geometry, down, across = phase
            strides = *source, image, channel, row * down.stride, column * across.stride
            view = phase.weight_view(forward.weight_strides(weights_last))
            problem = native_problem(geometry, dtype, strides=strides, weights=view)
            try:
                plan = _core.Plan(problem, algorithm, True, "")
            except ValueError as error:  # Winograd serves no phase of a single tap
                refusals.append(error)
                plan = _core.Plan(problem, "direct", True, "")
            taps = weight[0], view.offset, *weight[2:]
            part = out[0], down.first * row + across.first * column, *out[2:]
            self._program.add_convolution(plan, None, x, taps, bias, None, part)
        if refusals and len(refusals) == len(found):
            raise refusals[0]

    def _add_fill(self, forward: Geometry, itemsize: int) -> None:
        """Cells that no tap reaches hold the bias alone."""
        images, channels, *_ = forward
        pixels = forward.rows.size * forward.columns.size
        shape, steps = (images, channels, pixels), (0, 1, 0)
        if forward.channels_last:
            shape, steps = (images, pixels, channels), (0, 0, 1)
        bias, out = (2, 0, itemsize, steps), (3, 0, itemsize, (channels * pixels, shape[2], 1))
        none = _core.Function.none
        self._program.add_map(shape, [bias], out, [(none, 0, 0, 1)], none)

    def run(self, x: Array, weight: Array, bias: Array | None) -> Array:
        result = self._allocate()
        if result.size:
            shifts = self._zeros if bias is None else contiguous(bias, result.dtype)
            self._program.run([x, weight, shifts, result])
        return result


_shared_plan = functools.lru_cache(MAX_PLANS)(_TransposedPlan)
