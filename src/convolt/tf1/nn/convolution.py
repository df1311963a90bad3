"""Convolution and pooling. A filter is (height, width, channels, filters)."""

from typing import Any

from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.node import Node, common_dtype
from convolt.ir.ops.convolution import Conv
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.sources import placeholder
from convolt.ir.ops.views import ensure_shape, reshape, transpose
from convolt.ir.shape_values import known_shape
from convolt.ir.windows import Window
from convolt.tf1.arguments import aliased
from convolt.tf1.building import known_integers
from convolt.tf1.graphs import name_scope
from convolt.tf1.nn.windows import DataFormat
from convolt.tf1.reshaping import expand_dims, squeeze
from convolt.tf1.tensors import Tensor, convert, convert_alike, convert_integers

__all__ = [
    "atrous_conv2d", "avg_pool", "avg_pool2d", "conv1d", "conv2d", "conv2d_transpose",
    "depthwise_conv2d", "depthwise_conv2d_native", "max_pool", "max_pool2d", "separable_conv2d",
]  # fmt: skip

_FILTERS_FIRST = 3, 2, 0, 1


def _output_sizes(
    window: Window, layout: DataFormat, x: Tensor, weight: Tensor, filters: shapes.Size
) -> shapes.Sizes:
    common_dtype("a convolution", "f", x.node)
    images, _, *sizes = layout.sizes(x)
    return images, filters, *map(window.outputs, (0, 1), sizes, weight.shape.with_rank(4).as_list())


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """An input with a multiple of the filter's channels makes it a grouped convolution."""
    x, weight = convert_alike(input, aliased("filters", filters, "filter", filter))
    layout = DataFormat(data_format)
    window = layout.window(strides, padding, dilations)

    def build(x: Node, weight: Node) -> Node:
        weight = transpose(weight, _FILTERS_FIRST)
        channels, depth = x.size(1), weight.size(1)
        if not depth or channels % depth:
            raise ShapeError(f"the input has {channels} channels, but the filter is for {depth}")
        return Conv(window, channels // depth).of(x, weight)

    sizes = _output_sizes(window, layout, x, weight, weight.shape.with_rank(4)[3].value)
    return layout.add_op("Conv2D", name, build, [x, weight], sizes)


def atrous_conv2d(
    value: Any, filters: Any, rate: int, padding: str, name: str | None = None
) -> Tensor:
    return conv2d(value, filters, 1, padding, dilations=rate, name=name or "convolution")


def conv1d(
    value: Any,
    filters: Any,
    stride: int,
    padding: str,
    use_cudnn_on_gpu: bool | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "conv1d", [value, filters]) as scope:
        x, weight = convert_alike(value, filters)
        rows = conv2d(expand_dims(x, 1), expand_dims(weight, 0), [1, stride], padding, name=scope)
        return squeeze(rows, [1])


def depthwise_conv2d_native(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The filter's last axis is the number of results for each channel."""
    layout, (x, weight) = DataFormat(data_format), convert_alike(input, filter)
    window = layout.window(strides, padding, dilations)

    def build(x: Node, weight: Node) -> Node:
        height, width, channels, _ = weight.sizes
        filters = transpose(reshape(weight, (height, width, 1, -1)), _FILTERS_FIRST)
        return Conv(window, channels).of(x, filters)

    sizes = _output_sizes(window, layout, x, weight, weight.shape.with_rank(4)[2:].num_elements())
    return layout.add_op("DepthwiseConv2dNative", name, build, [x, weight], sizes)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    gaps = aliased("dilations", dilations, "rate", rate)
    return depthwise_conv2d_native(
        input, filter, strides, padding, data_format, gaps, name or "depthwise"
    )


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    with name_scope(name, "separable_conv2d", [input, depthwise_filter]) as scope:
        each = depthwise_conv2d(
            input, depthwise_filter, strides, padding, rate, None, data_format, dilations
        )
        mixing = convert(pointwise_filter, each.node.dtype)
        mixing.shape.assert_is_compatible_with([1, 1, None, None])
        return conv2d(each, mixing, 1, "VALID", data_format=data_format or "NHWC", name=scope)


def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The gradient of `conv2d` with the same filter, for an input of `output_shape`."""
    inputs = convert_alike(
        aliased("input", input, "value", value), aliased("filters", filters, "filter", filter)
    )
    layout, target = DataFormat(data_format), convert_integers("output_shape", output_shape)
    forward = Conv(layout.window(strides, padding, dilations))

    def build(x: Node, weight: Node, sizes: Node) -> Node:
        weight = transpose(weight, _FILTERS_FIRST)
        source = placeholder(x.dtype, layout.inward(known_integers(sizes)))
        return forward.input_gradient(
            ensure_shape(x, forward.of(source, weight).shape), source, weight
        )

    sizes = layout.inward(shapes.of_rank("the output", known_shape(target.node), 4))
    name = name or "conv2d_transpose"
    return layout.add_op("Conv2DBackpropInput", name, build, [*inputs, target], sizes)


def _pooling(kind: str, engine_kind: str) -> Any:
    def function(
        value: Any = None,
        ksize: Any = None,
        strides: Any = None,
        padding: Any = None,
        data_format: str = "NHWC",
        name: str | None = None,
        input: Any = None,
    ) -> Tensor:
        layout, x = DataFormat(data_format), convert(aliased("input", input, "value", value))
        pool = Pool(engine_kind, layout.pair("ksize", ksize), layout.window(strides, padding))
        return layout.add_op(kind, name, pool, [x])

    return function


max_pool = max_pool2d = _pooling("MaxPool", "max")
avg_pool = avg_pool2d = _pooling("AvgPool", "average")
