"""The layers of `tf.contrib.layers`, which are slim's too."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from convolt.arguments import parse_pair, whole_number
from convolt.arrays import accumulator_dtype
from convolt.compat.refusals import refuse_arguments
from convolt.tf1 import arithmetic, creation, initializers, layers, nn, reshaping
from convolt.tf1.contrib.arg_scopes import add_arg_scope
from convolt.tf1.contrib.utils import collect_named_outputs
from convolt.tf1.contrib.variables import model_variable
from convolt.tf1.contrib.weights import xavier_initializer
from convolt.tf1.graphs import GraphKeys, add_to_collections, control_dependencies, name_scope
from convolt.tf1.nn.windows import DataFormat
from convolt.tf1.scopes import VariableScope, variable_scope
from convolt.tf1.tensors import Tensor, convert
from convolt.tf1.variables import Variable

__all__ = [
    "avg_pool2d", "batch_norm", "conv2d", "conv2d_transpose", "convolution", "convolution2d",
    "convolution2d_transpose", "dropout", "flatten", "fully_connected", "instance_norm",
    "layer_norm", "linear", "max_pool2d", "one_hot_encoding", "repeat", "separable_conv2d",
    "separable_convolution2d", "softmax", "stack",
]  # fmt: skip

_XAVIER, _ZEROS, _ONES = xavier_initializer(), initializers.zeros(), initializers.ones()
Settings = Mapping[str, Any]
"""A layer's own arguments."""


def _variable(
    settings: Settings, name: str, shape: list[int], dtype: Any, role: str = "", **own: Any
) -> Variable:
    """`role` is what the layer's arguments call this variable, if not by its name."""
    role, collections = role or name, settings["variables_collections"]
    given: dict[str, Any] = {
        key: settings.get(f"{role}_{key}") for key in ("initializer", "regularizer")
    }
    given["trainable"] = settings["trainable"]
    keys = collections.get(role) if isinstance(collections, dict) else collections
    return model_variable(name, shape, dtype, collections=keys, **given | own)


def _activated(y: Tensor, scope: VariableScope, settings: Settings) -> Tensor:
    y = settings["activation_fn"](y) if settings["activation_fn"] else y
    collect_named_outputs(settings["outputs_collections"], scope.name, y)
    return y


def _finished(y: Tensor, scope: VariableScope, settings: Settings) -> Tensor:
    """What follows a layer's weights: a normalizer or else biases, and the activation."""
    data_format = settings.get("data_format") or "NHWC"
    if settings["normalizer_fn"]:
        y = settings["normalizer_fn"](y, **settings["normalizer_params"] or {})
    elif settings["biases_initializer"] is not None:
        biases = _variable(settings, "biases", [_channels(y, data_format)], y.dtype)
        y = nn.bias_add(y, biases, data_format)
    return _activated(y, scope, settings)


def _channel_axis(data_format: str | None) -> int:
    return 1 if DataFormat(data_format).channel_axis == 1 else -1


def _channels(x: Tensor, data_format: str | None) -> int:
    return layers.known_size(x, _channel_axis(data_format))


def _taps_and_count(kernel_size: Any, num_outputs: Any) -> tuple[list[int], int]:
    taps = parse_pair("kernel_size", kernel_size, minimum=1)
    return list(taps), whole_number("num_outputs", int(num_outputs), minimum=1)


@add_arg_scope
def convolution2d(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    activation_fn: Any = nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    settings, x = dict(locals()), convert(inputs)
    taps, count = _taps_and_count(kernel_size, num_outputs)
    with variable_scope(scope, "Conv", [x], reuse=reuse) as opened:
        weights = _variable(settings, "weights", [*taps, _channels(x, data_format), count], x.dtype)
        y = nn.conv2d(x, weights, stride, padding.upper(), True, data_format or "NHWC", rate)
        return _finished(y, opened, settings)


@add_arg_scope
def convolution2d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    activation_fn: Any = nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    settings, x = dict(locals()), convert(inputs)
    taps, count = _taps_and_count(kernel_size, num_outputs)
    with variable_scope(scope, "Conv2d_transpose", [x], reuse=reuse) as opened:
        weights = _variable(settings, "weights", [*taps, count, _channels(x, data_format)], x.dtype)
        y = layers.upsampled(x, weights, stride, padding.upper(), data_format)
        return _finished(y, opened, settings)


@add_arg_scope
def separable_convolution2d(
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    activation_fn: Any = nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    pointwise_initializer: Any = None,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """Without `num_outputs`, it is the depthwise convolution alone."""
    settings, x = dict(locals()), convert(inputs)
    taps, each = _taps_and_count(kernel_size, depth_multiplier)
    with variable_scope(scope, "SeparableConv2d", [x], reuse=reuse) as opened:
        shape = [*taps, _channels(x, data_format), each]
        weights = _variable(settings, "depthwise_weights", shape, x.dtype, "weights")
        window = {"padding": padding.upper(), "rate": rate, "data_format": data_format}
        if num_outputs is None:
            return _finished(nn.depthwise_conv2d(x, weights, stride, **window), opened, settings)
        shape = [1, 1, shape[2] * each, int(num_outputs)]
        first = pointwise_initializer or weights_initializer
        mixing = _variable(
            settings, "pointwise_weights", shape, x.dtype, "weights", initializer=first
        )
        return _finished(
            nn.separable_conv2d(x, weights, mixing, stride, **window), opened, settings
        )


@add_arg_scope
def fully_connected(
    inputs: Any,
    num_outputs: int,
    activation_fn: Any = nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """Over the last axis."""
    settings, x = dict(locals()), convert(inputs)
    shape = [_channels(x, None), whole_number("num_outputs", int(num_outputs), minimum=1)]
    with variable_scope(scope, "fully_connected", [x], reuse=reuse) as opened:
        y = arithmetic.matmul(x, _variable(settings, "weights", shape, x.dtype))
        return _finished(y, opened, settings)


def _factors(settings: Settings, shape: list[int], dtype: Any) -> list[Tensor]:
    """A normalizer's gamma and beta."""

    def factor(name: str, is_learned: bool, first: initializers.Initializer) -> Tensor:
        if not is_learned:
            return first(shape, dtype)
        initializer = (settings.get("param_initializers") or {}).get(name, first)
        regularizer = (settings.get("param_regularizers") or {}).get(name)
        return _variable(
            settings, name, shape, dtype, initializer=initializer, regularizer=regularizer
        ).read()

    return [factor("gamma", settings["scale"], _ONES), factor("beta", settings["center"], _ZEROS)]


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: None = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
) -> Tensor:
    """Without `updates_collections`, the result itself moves the statistics."""
    settings, x = dict(locals()), convert(inputs)
    refuse_arguments(
        "batch_norm",
        batch_weights=batch_weights,
        zero_debias_moving_mean=zero_debias_moving_mean,
        renorm=renorm,
    )
    shape, dtype = [_channels(x, data_format)], accumulator_dtype(x.node.dtype)

    def statistic(name: str, first: initializers.Initializer) -> Variable:
        own = {"initializer": (param_initializers or {}).get(name, first), "trainable": False}
        return _variable(settings, name, shape, dtype, regularizer=lambda _: None, **own)

    with variable_scope(scope, "BatchNorm", [x], reuse=reuse) as opened:
        factors = _factors(settings, shape, dtype)
        moving = [statistic("moving_mean", _ZEROS), statistic("moving_variance", _ONES)]
        is_fused = fused is not False and len(x.shape) in (2, 4)
        y, *updates = layers.normalized(
            x, _channel_axis(data_format), factors, moving, is_training, decay, epsilon, is_fused
        )
        if updates_collections is not None:
            for update in updates:
                add_to_collections(updates_collections, update)
        elif updates:
            with control_dependencies(updates):
                y = reshaping.identity(y)
        return _activated(y, opened, settings)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    settings, x = dict(locals()), convert(inputs)
    channel_axis = _channel_axis(data_format) % len(x.shape)
    axes = [axis for axis in range(1, len(x.shape)) if axis != channel_axis]
    spread = [-1, *[1] * (len(x.shape) - 1 - channel_axis)]
    with variable_scope(scope, "InstanceNorm", [x], reuse=reuse) as opened:
        factors = _factors(settings, [_channels(x, data_format)], x.dtype)
        gamma, beta = (reshaping.reshape(factor, spread) for factor in factors)
        y = nn.batch_normalization(x, *nn.moments(x, axes, keepdims=True), beta, gamma, epsilon)
        return _activated(y, opened, settings)


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Tensor:
    settings, x = dict(locals()), convert(inputs)
    axes = range(len(x.shape))
    shape = [layers.known_size(x, axis) for axis in axes[begin_params_axis:]]
    with variable_scope(scope, "LayerNorm", [x], reuse=reuse) as opened:
        gamma, beta = _factors(settings, shape, x.dtype)
        mean, variance = nn.moments(x, axes[begin_norm_axis:], keepdims=True)
        y = nn.batch_normalization(x, mean, variance, beta, gamma, 1e-12)
        return _activated(y, opened, settings)


def _pooling(name: str, default_scope: str, pool: Callable[..., Tensor]) -> Any:
    def function(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str = "NHWC",
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Any:
        taps = parse_pair("kernel_size", kernel_size, minimum=1)
        with name_scope(scope, default_scope, [inputs]) as opened:
            y = pool(inputs, taps, stride, padding.upper(), data_format)
            return collect_named_outputs(outputs_collections, opened, y)

    function.__name__ = name  # after which `repeat` names its scopes
    return add_arg_scope(function)


avg_pool2d = _pooling("avg_pool2d", "AvgPool2D", nn.avg_pool)
max_pool2d = _pooling("max_pool2d", "MaxPool2D", nn.max_pool)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Any:
    with variable_scope(scope, "Dropout", [inputs]) as opened:
        y = layers.dropout(inputs, 1 - keep_prob, noise_shape, seed, is_training)
        return collect_named_outputs(outputs_collections, opened.name, y)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> Any:
    with name_scope(scope, "Flatten", [inputs]) as opened:
        return collect_named_outputs(outputs_collections, opened, layers.flatten(inputs))


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Tensor:
    with variable_scope(scope, "softmax", [logits]):
        # Programs fetch the result by the name that it has in TensorFlow, which reshapes twice.
        return reshaping.identity(nn.softmax(logits), "Reshape_1")


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: int,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Any:
    with name_scope(scope, "OneHotEncoding", [labels]) as opened:
        y = creation.one_hot(labels, num_classes, on_value, off_value)
        return collect_named_outputs(outputs_collections, opened, y)


def _chained(kind: str, x: Any, layer: Any, each: Iterable[Any], named: dict[str, Any]) -> Any:
    scope = named.pop("scope", None)
    with variable_scope(scope, kind, [x := convert(x)]):
        stem = scope or getattr(getattr(layer, "func", layer), "__name__", kind.lower())
        for number, arguments in enumerate(each, 1):
            x = layer(x, *arguments, scope=f"{stem}_{number}", **named)
        return x


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, **kwargs: Any) -> Any:
    return _chained("Repeat", inputs, layer, [args] * repetitions, kwargs)


def stack(inputs: Any, layer: Any, stack_args: Iterable[Any], **kwargs: Any) -> Any:
    each = [one if isinstance(one, list | tuple) else [one] for one in stack_args]
    return _chained("Stack", inputs, layer, each, kwargs)


conv2d = convolution = convolution2d
conv2d_transpose, separable_conv2d = convolution2d_transpose, separable_convolution2d
linear = functools.partial(fully_connected, activation_fn=None)
