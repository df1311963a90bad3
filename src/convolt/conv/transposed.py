"""The transposed convolution and the gradient of a convolution's input, which are one sum."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convolt.arguments import parse_pair, whole_numbers
from convolt.arrays import Array, float_dtype, real_array
from convolt.conv.devices import gpu_call
from convolt.conv.options import PaddingLike, PairLike, parse_options
from convolt.ir.geometry import (
    check_gradient,
    check_parameters,
    resolve_geometry,
    transposed_geometry,
)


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
    """Compute the gradient of `conv2d`'s input from the gradient of its result.

    Args:
        grad: The gradient of the result, in float16, float32 or float64.
        weight: (filters, channels / groups, height, width) in both layouts.
        input_shape: The shape of the convolution's input, in `layout`.
        stride: One number, or (rows, columns).
        padding: The convolution's zeros around its input, in any form that `conv2d` takes.
        dilation: The distance between taps: one number, or (rows, columns).
        groups: The number of independent convolutions.
        layout: "NCHW" or "NHWC", for all arrays of images.
        algorithm: "auto", "direct", "winograd" or "fft". For CUDA arrays, "auto", "triton" or
            "cudnn".

    Returns:
        A new C-contiguous array of `input_shape`, with the dtype of `grad`.

    Raises:
        ShapeError: The shapes do not fit each other or the options.
        TypeError: An array has the wrong dtype, or an option the wrong type.
        ValueError: An option is out of range, or the algorithm cannot serve this convolution.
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
    if gpu:
        return gpu.transpose(forward)
    from convolt.conv.compiled import run_transpose

    return run_transpose(forward, dtype, algorithm, grad, weight, None)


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
    """Compute a transposed convolution, as PyTorch's `conv_transpose2d` does.

    Args:
        x: float16, float32 or float64 images, with their axes as `layout` says.
        weight: (channels, filters / groups, height, width) in both layouts.
        bias: (filters,) or (filters, 1).
        stride: One number, or (rows, columns).
        padding: Cropped from the result, in any form that `conv2d` takes. With "same", the result
            is `stride` times the size of the input.
        output_padding: Added below and to the right. Less than the stride or the dilation.
        dilation: The distance between taps: one number, or (rows, columns).
        groups: The number of independent convolutions.
        layout: "NCHW" or "NHWC", for all arrays of images.
        algorithm: "auto", "direct", "winograd" or "fft". For CUDA arrays, "auto", "triton" or
            "cudnn".

    Returns:
        A new C-contiguous array with the dtype and layout of `x`.

    Raises:
        ShapeError: The shapes do not fit each other or the options.
        TypeError: An array has the wrong dtype, or an option the wrong type.
        ValueError: An option is out of range, or the algorithm cannot serve this convolution.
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
    if gpu:
        return gpu.transpose(forward)
    from convolt.conv.compiled import run_transpose

    return run_transpose(forward, dtype, algorithm, x, weight, bias)
