"""The layers of `paddle.nn`."""

import inspect
from collections.abc import Callable
from typing import Any

from convolt.arguments import one_of
from convolt.compat.data_format import Layout
from convolt.paddle import functions
from convolt.paddle.building import apply
from convolt.paddle.initializers import Constant
from convolt.paddle.nn import functional
from convolt.paddle.nn.containers import Layer
from convolt.paddle.parameters import filter_initializer, filter_shape, statistics
from convolt.paddle.primitives.windows import parse_window
from convolt.paddle.tensors import Tensor

__all__ = [
    "ELU", "GELU", "AdaptiveAvgPool2D", "AdaptiveMaxPool2D", "AvgPool2D", "BCEWithLogitsLoss",
    "BatchNorm1D", "BatchNorm2D", "Conv2D", "Conv2DTranspose", "CrossEntropyLoss", "Dropout",
    "Flatten", "Hardsigmoid", "Hardswish", "Identity", "L1Loss", "LeakyReLU", "Linear",
    "LogSoftmax", "MSELoss", "MaxPool2D", "Mish", "PReLU", "ReLU", "ReLU6", "Sigmoid", "Silu",
    "Softmax", "Swish", "Tanh", "Upsample",
]  # fmt: skip


class Conv2D(Layer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__()
        layout = Layout(data_format)
        found, self._widths = parse_window(layout, stride, padding, dilation), None
        self._mode = one_of(
            "padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular")
        )
        if padding_mode != "zeros":
            if isinstance(found.padding, str):
                raise TypeError(f"padding is {padding!r}, expected numbers for {padding_mode!r}")
            self._widths, padding = layout.outward([(0, 0), (0, 0), *found.padding]), 0
        self._geometry = stride, padding, dilation, groups, data_format
        shape = filter_shape(out_channels, in_channels, groups, kernel_size)
        default = filter_initializer(shape, in_channels)
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=default)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        if self._widths:
            x = apply("pad", x, widths=self._widths, mode=self._mode, value=0)
        return functional.conv2d(x, self.weight, self.bias, *self._geometry)


class Conv2DTranspose(Layer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__()
        parse_window(Layout(data_format), stride, padding, dilation)
        self._settings = {"stride": stride, "padding": padding, "dilation": dilation}
        self._settings |= {"groups": groups, "data_format": data_format}
        self._extra = output_padding
        shape = filter_shape(in_channels, out_channels, groups, kernel_size)
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        extra = (
            {"output_padding": self._extra} if output_size is None else {"output_size": output_size}
        )
        return functional.conv2d_transpose(x, self.weight, self.bias, **self._settings, **extra)


class Linear(Layer):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)


class BatchNorm2D(Layer):
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._settings = momentum, epsilon, data_format, use_global_stats
        self.weight = self.create_parameter([num_features], weight_attr, None, False, Constant(1))
        self.bias = self.create_parameter([num_features], bias_attr, is_bias=True)
        self._mean, self._variance = statistics(self.full_name(), num_features, self._dtype)

    def forward(self, input: Tensor) -> Tensor:
        vectors = self._mean, self._variance, self.weight, self.bias
        return functional.batch_norm(input, *vectors, self.training, *self._settings)


class BatchNorm1D(BatchNorm2D):
    pass


class PReLU(Layer):
    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._data_format = data_format
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, None, False, Constant(init)
        )

    def forward(self, x: Tensor) -> Tensor:
        return functional.prelu(x, self._weight, self._data_format)


class Dropout(Layer):
    def __init__(
        self, p: float = 0.5, *, mode: str = "upscale_in_train", name: object = None
    ) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout(input, self.p, training=self.training, mode=self.mode)


def _layer_class(name: str, function: Callable[..., Tensor], tensors: int = 1) -> type[Layer]:
    """A layer without parameters. It is made with the function's arguments after the tensors."""

    class Calling(Layer):
        def __init__(self, *settings: Any, **named: Any) -> None:
            super().__init__()
            inspect.signature(function).bind(*[None] * tensors, *settings, **named)
            self._settings, self._named = settings, named

        def forward(self, *inputs: Tensor) -> Tensor:
            return function(*inputs, *self._settings, **self._named)

    return type(name, (Calling,), {})


def _flatten(x: Tensor, start_axis: int = 1, stop_axis: int = -1) -> Tensor:
    return functions.flatten(x, start_axis, stop_axis)


AdaptiveAvgPool2D = _layer_class("AdaptiveAvgPool2D", functional.adaptive_avg_pool2d)
AdaptiveMaxPool2D = _layer_class("AdaptiveMaxPool2D", functional.adaptive_max_pool2d)
AvgPool2D = _layer_class("AvgPool2D", functional.avg_pool2d)
BCEWithLogitsLoss = _layer_class(
    "BCEWithLogitsLoss", functional.binary_cross_entropy_with_logits, 2
)
CrossEntropyLoss = _layer_class("CrossEntropyLoss", functional.cross_entropy, 2)
ELU = _layer_class("ELU", functional.elu)
GELU = _layer_class("GELU", functional.gelu)
Flatten = _layer_class("Flatten", _flatten)
Identity = _layer_class("Identity", lambda x: x)
Hardsigmoid = _layer_class("Hardsigmoid", functional.hardsigmoid)
Hardswish = _layer_class("Hardswish", functional.hardswish)
L1Loss = _layer_class("L1Loss", functional.l1_loss, 2)
MSELoss = _layer_class("MSELoss", functional.mse_loss, 2)
LeakyReLU = _layer_class("LeakyReLU", functional.leaky_relu)
LogSoftmax = _layer_class("LogSoftmax", functional.log_softmax)
MaxPool2D = _layer_class("MaxPool2D", functional.max_pool2d)
Mish = _layer_class("Mish", functional.mish)
Tanh = _layer_class("Tanh", functional.tanh)
ReLU = _layer_class("ReLU", functional.relu)
ReLU6 = _layer_class("ReLU6", functional.relu6)
Sigmoid = _layer_class("Sigmoid", functional.sigmoid)
Softmax = _layer_class("Softmax", functional.softmax)
Silu = _layer_class("Silu", functional.silu)
Swish = _layer_class("Swish", functional.swish)
Upsample = _layer_class("Upsample", functional.interpolate)
