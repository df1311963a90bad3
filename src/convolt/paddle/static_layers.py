"""`paddle.static.nn`: layers that make their own parameters as they are added to a program."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from convolt.arguments import one_of
from convolt.arrays import accumulator_dtype
from convolt.compat.data_format import Layout
from convolt.errors import ShapeError
from convolt.ir.shapes import of_rank
from convolt.ir.windows import Window
from convolt.paddle import functions
from convolt.paddle.building import Name, apply
from convolt.paddle.initializers import Constant
from convolt.paddle.modes import process_state
from convolt.paddle.nn import functional
from convolt.paddle.operations.elementwise import activated
from convolt.paddle.parameters import filter_initializer, filter_shape, parameter, statistics
from convolt.paddle.primitives.windows import pair, parse_window
from convolt.paddle.tensors import Tensor
from convolt.paddle.unique_names import generate

__all__ = ["batch_norm", "conv2d", "conv2d_transpose", "fc", "prelu"]


def _check_input(x: object) -> None:
    if not isinstance(x, Tensor) or x.program is None or not process_state.is_static:
        raise TypeError(f"the input is {x!r:.60}, expected a program's variable, in static mode")
    if x.dtype.kind != "f":
        raise TypeError(f"{x.name} is {x.dtype}, expected float16, float32 or float64")


def _channels(x: Tensor, axis: int) -> int:
    if (size := x.sizes[axis]) is None:
        raise ValueError(f"{x.name} has shape {x.shape}, expected a defined number of channels")
    return size


def check_use_cudnn(use_cudnn: object) -> None:
    if not isinstance(use_cudnn, bool):
        raise ValueError(f"use_cudnn is {use_cudnn!r}, expected True or False")


def _image_channels(x: Tensor, layout: Layout, use_cudnn: object) -> int:
    _check_input(x)
    of_rank(x.name, x.sizes, 4)
    check_use_cudnn(use_cudnn)
    return _channels(x, layout.channel_axis)


def _bias_and_activation(
    y: Tensor, prefix: str, bias_attr: Any, axis: int, act: str | None
) -> Tensor:
    if bias_attr is not False:
        bias = parameter(prefix, bias_attr, [y.shape[axis]], y.dtype, is_bias=True)
        y = apply("binary", y, bias, name=prefix, function="add", axis=axis)
    return activated(y, act, prefix)


def conv2d(
    input: Tensor,
    num_filters: int,
    filter_size: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: Name = None,
    data_format: str = "NCHW",
) -> Tensor:
    layout, groups = Layout(data_format), 1 if groups is None else groups
    channels = _image_channels(input, layout, use_cudnn)
    parse_window(layout, stride, padding, dilation)  # checked before a parameter is made
    shape = filter_shape(num_filters, channels, groups, filter_size)
    prefix = name or generate(
        "depthwise_conv2d" if 1 < groups == channels and not use_cudnn else "conv2d"
    )
    weight = parameter(prefix, param_attr, shape, input.dtype, filter_initializer(shape, channels))
    y = functional.conv2d(
        input, weight, None, stride, padding, dilation, groups, data_format, prefix
    )
    return _bias_and_activation(y, prefix, bias_attr, layout.channel_axis, act)


def conv2d_transpose(
    input: Tensor,
    num_filters: int,
    output_size: Any = None,
    filter_size: Any = None,
    padding: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    groups: int | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: Name = None,
    data_format: str = "NCHW",
) -> Tensor:
    """Without a `filter_size`, it takes the largest that gives `output_size`."""
    layout, groups = Layout(data_format), 1 if groups is None else groups
    channels = _image_channels(input, layout, use_cudnn)
    window = parse_window(layout, stride, padding, dilation)
    if filter_size is None:
        filter_size = _largest_filter(window, layout.inward(input.sizes)[2:], output_size)
    prefix = name or generate("conv2d_transpose")
    shape = filter_shape(channels, num_filters, groups, filter_size)
    weight = parameter(prefix, param_attr, shape, input.dtype)
    y = functional.conv2d_transpose(
        input, weight, None, stride, padding, 0, dilation, groups, output_size, data_format, prefix
    )
    return _bias_and_activation(y, prefix, bias_attr, layout.channel_axis, act)


def _largest_filter(window: Window, sizes: Sequence[Any], output_size: Any) -> list[int]:
    """Returns the largest filter whose transposed convolution can give this output size."""
    if output_size is None or None in sizes:
        raise ValueError("without filter_size, output_size and the input's size must be known")
    taps = []
    for axis, wanted in enumerate(pair("output_size", output_size)):
        cropped = 0 if isinstance(window.padding, str) else sum(window.padding[axis])
        reach = wanted + cropped - (sizes[axis] - 1) * window.stride[axis]
        taps.append((reach - 1) // window.dilation[axis] + 1)
    return taps


def fc(
    x: Any,
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: Name = None,
) -> Tensor:
    """Several inputs each get a weight, and their products are summed."""
    inputs, prefix = x if isinstance(x, list | tuple) else [x], name or generate("fc")
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    products = []
    for one, attr in zip(inputs, attrs, strict=True):
        _check_input(one)
        axis = one.ndim - 1 if num_flatten_dims == -1 else num_flatten_dims
        if not 0 < axis < one.ndim:
            raise ShapeError(f"num_flatten_dims is {axis}, but {one.name} has shape {one.shape}")
        depth = math.prod(_channels(one, at) for at in range(axis, one.ndim))
        weight = parameter(prefix, attr, [depth, size], one.dtype)
        products.append(functions.matmul(functions.flatten(one, axis), weight, name=prefix))
    return _bias_and_activation(
        functools.reduce(operator.add, products), prefix, bias_attr, -1, activation
    )


def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: Name = None,
    moving_mean_name: Name = None,
    moving_variance_name: Name = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    """`in_place` is a hint: a compiled graph reuses memory wherever it can."""
    _check_input(input)
    size = _channels(
        input, 1 if one_of("data_layout", data_layout, ("NCHW", "NHWC")) == "NCHW" else -1
    )
    prefix, dtype = name or generate("batch_norm"), accumulator_dtype(input.dtype)
    scale = parameter(prefix, param_attr, [size], dtype, Constant(1))
    shift = parameter(prefix, bias_attr, [size], dtype, is_bias=True)
    mean, variance = statistics(prefix, size, dtype, moving_mean_name, moving_variance_name)
    learns = not (is_test or use_global_stats)
    y = functional.batch_norm(
        input, mean, variance, scale, shift, learns, momentum, epsilon, data_layout, name=prefix
    )
    return activated(y, act, prefix)


def prelu(
    x: Tensor, mode: str, param_attr: Any = None, data_format: str = "NCHW", name: Name = None
) -> Tensor:
    """It learns one slope for "all", or one for each "channel" or "element"."""
    _check_input(x)
    axis, shape = 1 if data_format[1] == "C" else -1, [1]
    if one_of("mode", mode, ("all", "channel", "element")) == "element":
        shape += [_channels(x, at) for at in range(1, x.ndim)]
    elif mode == "channel":
        shape = [1, 1, 1, 1]
        shape[axis] = _channels(x, axis)
    prefix = name or generate("prelu")
    slopes = parameter(prefix, param_attr, shape, x.dtype, Constant(0.25))
    return apply("prelu", x, slopes, name=prefix, axis=None if mode == "element" else axis)
