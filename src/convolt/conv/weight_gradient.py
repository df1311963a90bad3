"""The gradient of a convolution's weights."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convolt.arguments import whole_numbers
from convolt.arrays import Array, float_dtype, real_array
from convolt.conv.devices import gpu_call
from convolt.conv.options import PaddingLike, PairLike, parse_options
from convolt.ir.geometry import check_gradient, check_parameters, resolve_geometry


def conv2d_grad_weight(
    x: ArrayLike,
    grad: ArrayLike,
    weight_shape: Sequence[int],
    *,
    stride: PairLike = 1,
    padding: PaddingLike = 0,
    dilation: PairLike = 1,
    groups: int = 1,
    layout: str = "NCHW",
    algorithm: str = "auto",
) -> Array:
    """Compute the gradient of `conv2d`'s weight from its input and the gradient of its result.

    Args:
        x: The convolution's input, in float16, float32 or float64.
        grad: The gradient of its result. Cast to `x`'s dtype.
        weight_shape: (filters, channels / groups, height, width) in both layouts.
        stride: One number, or (rows, columns).
        padding: The convolution's zeros around its input, in any form that `conv2d` takes.
        dilation: The distance between taps: one number, or (rows, columns).
        groups: The number of independent convolutions.
        layout: "NCHW" or "NHWC", for all arrays of images.
        algorithm: "auto", "direct" or "winograd". For CUDA arrays, "auto", "triton" or "cudnn".

    Returns:
        A new C-contiguous array of `weight_shape`, with the dtype of `x`.

    Raises:
        ShapeError: The shapes do not fit each other or the options.
        TypeError: An array has the wrong dtype, or an option the wrong type.
        ValueError: An option is out of range, or the algorithm cannot serve this convolution.
    """
    options = parse_options(stride, padding, dilation, groups, layout, None, algorithm)
    if gpu := gpu_call(algorithm, x=x, grad=grad):
        x, grad = gpu.stand_ins
    x, grad = np.asarray(x), real_array("grad", grad)
    dtype, shape = float_dtype("x", x.dtype), whole_numbers("weight_shape", weight_shape)
    check_parameters(shape, None, options.groups)
    geometry = resolve_geometry(x.shape, shape, options)
    check_gradient(grad.shape, geometry)
    if gpu:
        return gpu.weight_gradient(geometry)
    from convolt.conv.compiled import run_weight_gradient

    return run_weight_gradient(geometry, dtype, algorithm, x, grad)
