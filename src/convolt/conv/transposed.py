"""The transposed convolution and the gradient of a convolution's input, which are one sum."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convolt import _core
from convolt.arguments import whole_numbers
from convolt.arrays import Array, DType, allocator, dense, float_dtype, real_array
from convolt.conv.geometry import Geometry, check_parameters, resolve_geometry, transposed_geometry
from convolt.conv.options import PaddingLike, PairLike, parse_options, parse_pair
from convolt.conv.phases import phases
from convolt.conv.plan import MOST_PLANS, native_plan
from convolt.errors import ShapeError

_MOST_CELLS = 1 << 55  # the core addresses 2**58 bytes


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
    grad, weight = np.asarray(grad), real_array("weight", weight)
    dtype = float_dtype("grad", grad.dtype)
    check_parameters(weight.shape, None, options.groups)
    shape = whole_numbers("input_shape", input_shape)
    forward = resolve_geometry(shape, weight.shape, options)
    if grad.shape != forward.output_shape:
        raise ShapeError(
            f"grad has shape {grad.shape}, expected {forward.output_shape}, the shape of the "
            f"result for input_shape {shape}"
        )
    return _shared_plan(forward, dtype, options.algorithm).run(grad, weight, None)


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
    extra = parse_pair("output_padding", output_padding, least=0)
    limits = tuple(map(max, options.stride, options.dilation)) if options.padding else (1, 1)
    if extra[0] >= limits[0] or extra[1] >= limits[1]:
        raise ValueError(
            f"output_padding is {output_padding!r}, expected less than the stride or the dilation, "
            "and 0 with padding 'same'"
        )
    x, weight = np.asarray(x), real_array("weight", weight)
    bias = None if bias is None else real_array("bias", bias)
    dtype = float_dtype("x", x.dtype)
    bias_shape = None if bias is None else bias.shape
    check_parameters(weight.shape, bias_shape, options.groups, transposed=True)
    forward = transposed_geometry(x.shape, weight.shape, options, extra)
    return _shared_plan(forward, dtype, options.algorithm).run(x, weight, bias)


class _TransposedPlan:
    def __init__(self, forward: Geometry, dtype: DType, algorithm: str) -> None:
        if math.prod(size or 1 for size in forward.input_shape) > _MOST_CELLS:
            raise ShapeError(f"a result of shape {forward.input_shape} is too large to address")
        self._dtype = dtype
        self._channels_last = forward.channels_last
        self._allocate = allocator(forward.input_shape, dtype)
        self._phases, self._reaches_all = phases(forward)
        self._program = _core.Program()
        source, (image, channel, row, column) = forward.output_strides, forward.input_strides
        refusals = []
        for index, (geometry, down, across) in enumerate(self._phases):
            target = image, channel, row * down.stride, column * across.stride
            plan_for = functools.partial(
                native_plan, geometry, dtype, packs_each_call=True, strides=source + target
            )
            try:
                plan = plan_for(algorithm=algorithm)
            except ValueError as error:  # Winograd serves no phase of a single tap
                refusals.append(error)
                plan = plan_for(algorithm="direct")
            x, bias, weight = ((slot, 0, dtype.itemsize, ()) for slot in (0, 1, 3 + index))
            out = 2, down.first * row + across.first * column, dtype.itemsize, ()
            self._program.add_convolution(plan, None, x, weight, bias, None, out)
        if refusals and len(refusals) == len(self._phases):
            raise refusals[0]

    def run(self, x: Array, weight: Array, bias: Array | None) -> Array:
        dtype, result = self._dtype, self._allocate()
        channels = result.shape[3 if self._channels_last else 1]
        bias = np.zeros(channels, dtype) if bias is None else dense(bias, dtype)
        if not self._reaches_all:
            result[...] = bias.reshape(-1 if self._channels_last else (-1, 1, 1))
        if result.size:
            weights = [dense(phase.reversal.of(weight), dtype) for phase in self._phases]
            self._program.run([dense(x, dtype), bias, result, *weights])
        return result


_shared_plan = functools.lru_cache(MOST_PLANS)(_TransposedPlan)
