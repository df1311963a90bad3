"""`tf.layers`: functions that make their own variables, in a scope that is named after them."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from convolt.arguments import one_of, parse_pair, whole_number
from convolt.arrays import accumulator_dtype
from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.ir.shapes import positive_axis
from convolt.tf1 import arithmetic, initializers, joining, nn, reshaping
from convolt.tf1.control_flow import cond
from convolt.tf1.creation import ones, zeros
from convolt.tf1.graphs import GraphKeys, add_to_collection, name_scope
from convolt.tf1.nn.normalization import LEAST_FUSED_EPSILON, by_batch, by_statistics
from convolt.tf1.nn.windows import DataFormat
from convolt.tf1.scopes import VariableScope, get_variable, variable_scope
from convolt.tf1.tensors import Operand, Tensor, convert
from convolt.tf1.variables import Variable, move_towards

__all__ = [
    "average_pooling2d", "batch_normalization", "conv2d", "conv2d_transpose", "dense", "dropout",
    "flatten", "max_pooling2d",
]  # fmt: skip

_FORMATS = {"channels_last": "NHWC", "channels_first": "NCHW"}


def _scope(
    name: Any, kind: str, x: Tensor, reuse: Any = None
) -> AbstractContextManager[VariableScope]:
    return variable_scope(kind if name is None and reuse else name, kind, [x], reuse=reuse)


def _format(data_format: str) -> str:
    return _FORMATS[one_of("data_format", data_format.lower(), _FORMATS)]


def _padding(padding: str) -> str:
    return one_of("padding", padding.lower(), ("same", "valid")).upper()


def known_size(x: Tensor, axis: int) -> int:
    """The size of an axis for which a layer makes variables."""
    if (size := x.shape[axis].value if x.shape else None) is None:
        raise ValueError(f"the input has shape {x.shape}, expected a known number of channels")
    return int(size)


def _weighted(
    x: Tensor,
    shape: list[int],
    multiply: Callable[[Variable], Tensor],
    outputs: int,
    layout: str,
    settings: dict[str, Any],
) -> Tensor:
    """The rest of a layer with a kernel. `settings` are the layer's own arguments."""
    refuse_arguments("layers", activity_regularizer=settings["activity_regularizer"])

    def parameter(name: str, sizes: list[int]) -> Variable:
        own = {
            key: settings[f"{name}_{key}"] for key in ("initializer", "regularizer", "constraint")
        }
        return get_variable(name, sizes, x.dtype, trainable=settings["trainable"], **own)

    y = multiply(parameter("kernel", shape))
    if settings["use_bias"]:
        y = nn.bias_add(y, parameter("bias", [outputs]), layout)
    activation = settings["activation"] or convert
    return convert((getattr(nn, activation) if isinstance(activation, str) else activation)(y))


def dense(
    inputs: Any,
    units: int,
    activation: Any = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = initializers.zeros,
    kernel_regularizer: Any = None,
    bias_regularizer: Any = None,
    activity_regularizer: Any = None,
    kernel_constraint: Any = None,
    bias_constraint: Any = None,
    trainable: bool = True,
    name: Any = None,
    reuse: Any = None,
) -> Tensor:
    """Over the last axis."""
    settings, x, units = locals(), convert(inputs), whole_number("units", int(units), minimum=1)
    with _scope(name, "dense", x, reuse):
        shape = [known_size(x, -1), units]
        return _weighted(
            x, shape, lambda kernel: arithmetic.matmul(x, kernel), units, "NHWC", settings
        )


def conv2d(
    inputs: Any,
    filters: int,
    kernel_size: Any,
    strides: Any = (1, 1),
    padding: str = "valid",
    data_format: str = "channels_last",
    dilation_rate: Any = (1, 1),
    activation: Any = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = initializers.zeros,
    kernel_regularizer: Any = None,
    bias_regularizer: Any = None,
    activity_regularizer: Any = None,
    kernel_constraint: Any = None,
    bias_constraint: Any = None,
    trainable: bool = True,
    name: Any = None,
    reuse: Any = None,
) -> Tensor:
    settings, x, layout = locals(), convert(inputs), _format(data_format)
    filters = whole_number("filters", int(filters), minimum=1)

    def multiply(kernel: Variable) -> Tensor:
        return nn.conv2d(x, kernel, strides, _padding(padding), True, layout, dilation_rate)

    with _scope(name, "conv2d", x, reuse):
        taps = parse_pair("kernel_size", kernel_size, minimum=1)
        shape = [*taps, known_size(x, layout.index("C") - 4), filters]
        return _weighted(x, shape, multiply, filters, layout, settings)


def conv2d_transpose(
    inputs: Any,
    filters: int,
    kernel_size: Any,
    strides: Any = (1, 1),
    padding: str = "valid",
    data_format: str = "channels_last",
    activation: Any = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = initializers.zeros,
    kernel_regularizer: Any = None,
    bias_regularizer: Any = None,
    activity_regularizer: Any = None,
    kernel_constraint: Any = None,
    bias_constraint: Any = None,
    trainable: bool = True,
    name: Any = None,
    reuse: Any = None,
) -> Tensor:
    settings, x, layout = locals(), convert(inputs), _format(data_format)
    filters, mode = whole_number("filters", int(filters), minimum=1), _padding(padding)
    taps = parse_pair("kernel_size", kernel_size, minimum=1)
    with _scope(name, "conv2d_transpose", x, reuse):
        shape = [*taps, filters, known_size(x, layout.index("C") - 4)]
        multiply = functools.partial(upsampled, x, strides=strides, padding=mode, layout=layout)
        return _weighted(x, shape, multiply, filters, layout, settings)


def upsampled(x: Tensor, kernel: Variable, strides: Any, padding: str, layout: str) -> Tensor:
    """A transposed convolution, to the size that a layer gives it."""
    *taps, filters, _ = kernel.node.sizes
    steps = DataFormat(layout).pair("strides", strides)
    sizes: dict[str, Any] = {axis: reshaping.shape(x)[at] for at, axis in enumerate(layout)}
    for axis, size, step in zip("HW", taps, steps, strict=True):
        sizes[axis] = sizes[axis] * step + (max(size - step, 0) if padding == "VALID" else 0)
    target = joining.stack(list((sizes | {"C": filters}).values()))
    return nn.conv2d_transpose(x, kernel, target, steps, padding, layout)


def _pooling(kind: str, pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        inputs: Any,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: str | None = None,
    ) -> Tensor:
        with name_scope(name, kind, [inputs]):
            steps = pool_size if strides is None else strides
            return pool(inputs, pool_size, steps, _padding(padding), _format(data_format))

    return function


max_pooling2d = _pooling("max_pooling2d", nn.max_pool)
average_pooling2d = _pooling("average_pooling2d", nn.avg_pool)


def flatten(inputs: Any, name: str | None = None, data_format: str = "channels_last") -> Tensor:
    """With the channels last, in either format."""
    with name_scope(name, "flatten", [x := convert(inputs)]):
        if _format(data_format) == "NCHW" and len(x.shape) > 1:
            x = reshaping.transpose(x, [0, *range(2, len(x.shape)), 1])
        size = x.shape[1:].num_elements()
        return reshaping.reshape(x, [-1, size] if size else [reshaping.shape(x)[0], -1])


def _by_mode(training: Any, learning: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if isinstance(training, Operand):
        return cond(training, learning, otherwise)
    return learning() if training else otherwise()


def dropout(
    inputs: Any,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: Any = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "dropout", [x := convert(inputs)]):
        return _by_mode(  # type: ignore[no-any-return]
            training,
            lambda: nn.dropout(x, None, noise_shape, seed, rate=rate),
            lambda: reshaping.identity(x),
        )


def batch_normalization(
    inputs: Any,
    axis: int = -1,
    momentum: Any = 0.99,
    epsilon: float = 0.001,
    center: bool = True,
    scale: bool = True,
    beta_initializer: Any = initializers.zeros,
    gamma_initializer: Any = initializers.ones,
    moving_mean_initializer: Any = initializers.zeros,
    moving_variance_initializer: Any = initializers.ones,
    beta_regularizer: Any = None,
    gamma_regularizer: Any = None,
    beta_constraint: Any = None,
    gamma_constraint: Any = None,
    training: Any = False,
    trainable: bool = True,
    name: Any = None,
    reuse: Any = None,
    renorm: bool = False,
    *,
    fused: bool | None = None,
) -> Tensor:
    """The moving statistics change only when the ops in `GraphKeys.UPDATE_OPS` are run."""
    refuse_arguments("batch_normalization", renorm=renorm, axis=np.size(axis) > 1)
    x, axis = convert(inputs), np.ravel(axis).item()
    shape, dtype = [known_size(x, axis)], accumulator_dtype(x.node.dtype)
    fused = fused is not False and len(x.shape) == 4 and positive_axis(axis, 4) in (1, 3)

    def factor(name: str, initializer: Any, regularizer: Any, constraint: Any) -> Tensor:
        return get_variable(
            name, shape, dtype, initializer, regularizer, trainable, constraint=constraint
        ).read()

    def statistic(name: str, initializer: Any) -> Variable:
        return get_variable(name, shape, dtype, initializer, lambda _: None, trainable=False)

    with _scope(name, "batch_normalization", x, reuse):
        gamma, beta = ones(shape, dtype), zeros(shape, dtype)
        if scale:
            gamma = factor("gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        if center:
            beta = factor("beta", beta_initializer, beta_regularizer, beta_constraint)
        moving = [
            statistic("moving_mean", moving_mean_initializer),
            statistic("moving_variance", moving_variance_initializer),
        ]
        y, *updates = normalized(x, axis, [gamma, beta], moving, training, momentum, epsilon, fused)
        for update in updates:
            add_to_collection(GraphKeys.UPDATE_OPS, update)
        return y


def normalized(
    x: Tensor,
    axis: int,
    factors: list[Tensor],
    moving: list[Variable],
    training: Any,
    momentum: Any,
    epsilon: float,
    is_fused: bool,
) -> list[Tensor]:
    """Batch norm's result, and then any updates of the moving mean and variance.

    TensorFlow's fused kernel has a least epsilon, and keeps an unbiased variance.
    """
    (gamma, beta), epsilon = factors, max(epsilon, LEAST_FUSED_EPSILON) if is_fused else epsilon

    def learning() -> list[Tensor]:
        y, *found = by_batch(x, gamma, beta, axis, epsilon, unbiased=is_fused)
        return [y, *map(functools.partial(move_towards, decay=momentum), moving, found)]

    def predicting() -> list[Tensor]:
        values = [variable.read() for variable in moving]
        return [by_statistics(x, axis, epsilon, gamma, beta, *values), *values]

    results: list[Tensor] = _by_mode(training, learning, predicting)
    return results if isinstance(training, Operand) or training else results[:1]


__getattr__ = refuse_other_names(__name__)
