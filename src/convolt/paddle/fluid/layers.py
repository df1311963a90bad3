"""`fluid.layers`, with Paddle 1.8's arguments. There a sum of everything has shape [1]."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.compat.data_format import Layout
from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.paddle import building, functions, parameters, static_layers
from convolt.paddle.building import Name, apply
from convolt.paddle.fluid import rates
from convolt.paddle.modes import in_static_mode
from convolt.paddle.nn import functional
from convolt.paddle.operations import reductions
from convolt.paddle.operations.elementwise import activated
from convolt.paddle.primitives.activations import FUNCTIONS, setting_names
from convolt.paddle.tensors import Tensor

__all__: list[str] = []


def _offer(function: Callable[..., Any], name: str | None = None) -> Any:
    __all__.append(name or function.__name__)
    globals()[__all__[-1]] = wrapped = in_static_mode(function)
    return wrapped


@_offer
def data(
    name: str,
    shape: Sequence[int | None],
    append_batch_size: bool = True,
    dtype: Any = "float32",
    lod_level: int = 0,
    *,
    stop_gradient: bool = True,
) -> Tensor:
    """It gets a batch axis unless a size is free already. What is fed may have any shape."""
    has_unknown_size = bool({None, -1}.intersection(shape))
    if append_batch_size and not has_unknown_size:
        shape = [None, *shape]
    variable = functions.data(name, list(shape), dtype, lod_level)
    variable.checks_feed, variable.stop_gradient = False, stop_gradient
    return variable


@_offer
def fc(
    input: Any,
    size: int,
    num_flatten_dims: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: Name = None,
) -> Tensor:
    return static_layers.fc(input, size, num_flatten_dims, param_attr, bias_attr, act, name)


@_offer
def pool2d(
    input: Tensor,
    pool_size: Any = -1,
    pool_type: str = "max",
    pool_stride: Any = 1,
    pool_padding: Any = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: Name = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Tensor:
    static_layers.check_use_cudnn(use_cudnn)
    largest = one_of("pool_type", pool_type, ("max", "avg")) == "max"
    if global_pooling:
        pool = functional.adaptive_max_pool2d if largest else functional.adaptive_avg_pool2d
        return pool(input, 1, data_format=data_format, name=name)
    kind = "max" if largest else "average" if exclusive else "fixed_average"
    ceil = ceil_mode and not isinstance(pool_padding, str)
    return functional.pooled(
        kind, input, pool_size, pool_stride, pool_padding, ceil, data_format, name
    )


@_offer
def adaptive_pool2d(
    input: Tensor, pool_size: Any, pool_type: str = "max", *, name: Name = None
) -> Tensor:
    largest = one_of("pool_type", pool_type, ("max", "avg")) == "max"
    pool = functional.adaptive_max_pool2d if largest else functional.adaptive_avg_pool2d
    return pool(input, pool_size, name=name)


def _resizer(mode: str) -> Callable[..., Tensor]:
    def function(
        input: Tensor,
        out_shape: Any = None,
        scale: float | None = None,
        name: Name = None,
        *,
        align_corners: bool = True,
        align_mode: int = 1,
        data_format: str = "NCHW",
    ) -> Tensor:
        factor = scale if out_shape is None else None
        return functional.interpolate(
            input, out_shape, factor, mode, align_corners, align_mode, data_format, True, name=name
        )

    return function


@_offer
def pad2d(
    input: Tensor,
    paddings: Sequence[int] = (0, 0, 0, 0),
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: Name = None,
) -> Tensor:
    widths = Layout(data_format).outward([(0, 0), (0, 0), paddings[:2], paddings[2:]])
    return apply("pad", input, name=name, widths=widths, mode=mode, value=pad_value)


@_offer
def lrn(
    input: Tensor,
    n: int = 5,
    k: float = 1.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    name: Name = None,
    data_format: str = "NCHW",
) -> Tensor:
    return apply("lrn", input, name=name, n=n, k=k, alpha=alpha, beta=beta, data_format=data_format)


@_offer
def dropout(
    x: Tensor,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    name: Name = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Tensor:
    """With a seed, every run drops the same elements, as in Paddle."""
    key, stream = (Tensor.holding(np.array([seed, 0])), 0) if seed else building.random_key(x)
    settings = {"rate": dropout_prob, "mode": dropout_implementation, "stream": stream}
    return apply("dropout", x, key, name=name, is_test=bool(is_test), **settings)


def _elementwise(function: str) -> Callable[..., Tensor]:
    return lambda x, y, axis=-1, act=None, name=None: activated(
        apply("binary", x, y, name=name, function=function, axis=axis), act, name
    )


def _activation(function: str) -> Callable[..., Tensor]:
    """It takes its settings by position or by name."""

    def call(x: Tensor, *given: Any, name: Name = None, **named: Any) -> Tensor:
        keys = [*setting_names(function), "name"][: len(given)]
        settings = {"name": name} | dict(zip(keys, given, strict=True))
        return apply("unary", x, function=function, **settings, **named)

    return call


@_offer
def softmax(input: Tensor, use_cudnn: bool = False, name: Name = None, axis: int = -1) -> Tensor:
    return functional.softmax(input, axis, name=name)


def _as_vector(x: Tensor) -> Tensor:
    return x if x.ndim else functions.reshape(x, [1])


def _reduction(function: str) -> Callable[..., Tensor]:
    return lambda input, dim=None, keep_dim=False, name=None: _as_vector(
        reductions.reduce(function, input, dim, keep_dim, name)
    )


@_offer
def mean(x: Tensor, name: Name = None) -> Tensor:
    return _as_vector(functions.mean(x, name=name))


@_offer
def sums(input: Sequence[Tensor]) -> Tensor:
    return functools.reduce(operator.add, input)


@_offer
def argmax(x: Tensor, axis: int = 0) -> Tensor:
    return _as_vector(functions.argmax(x, axis))


@_offer
def matmul(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: Name = None,
) -> Tensor:
    product = _as_vector(functions.matmul(x, y, transpose_x, transpose_y, name))
    return product if alpha == 1 else functions.multiply(product, alpha)


@_offer
def reshape(
    x: Tensor,
    shape: Sequence[int],
    actual_shape: None = None,
    act: str | None = None,
    inplace: bool = False,
    name: Name = None,
) -> Tensor:
    refuse_arguments("reshape", actual_shape=actual_shape)
    return activated(functions.reshape(x, shape, name), act, name)


@_offer
def flatten(x: Tensor, axis: int = 1, name: Name = None) -> Tensor:
    """Flattens to a matrix, whose columns begin with this axis."""
    padded = functions.unsqueeze(x, [0, -1])
    return functions.flatten(functions.flatten(padded, axis + 1), 0, axis, name)


@_offer
def concat(input: Sequence[Tensor], axis: int = 0, name: Name = None) -> Tensor:
    return functions.concat(input, axis, name)


@_offer
def split(input: Tensor, num_or_sections: Any, dim: int = -1, name: Name = None) -> list[Tensor]:
    return functions.split(input, num_or_sections, dim, name)


@_offer
def squeeze(input: Tensor, axes: Any, name: Name = None) -> Tensor:
    return functions.squeeze(input, axes, name)


@_offer
def unsqueeze(input: Tensor, axes: Any, name: Name = None) -> Tensor:
    return functions.unsqueeze(input, axes, name)


@_offer
def fill_constant(
    shape: Sequence[int], dtype: Any, value: float, force_cpu: bool = False
) -> Tensor:
    return functions.full(shape, value, dtype)


@_offer
def fill_constant_batch_size_like(
    input: Tensor,
    shape: Sequence[int],
    dtype: Any,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Tensor:
    settings = {"value": value, "shape": shape, "dtype": np.dtype(dtype).name}
    return apply(
        "full_like_batch", input, source=input_dim_idx, target=output_dim_idx, **settings
    ).detach()


@_offer
def gather(input: Tensor, index: Tensor, overwrite: bool = True) -> Tensor:
    """The gradients of a row that is taken twice are summed, whatever `overwrite` says."""
    return functions.gather(input, index)


@_offer
def topk(input: Tensor, k: int, name: Name = None) -> tuple[Tensor, Tensor]:
    return functions.topk(input, k, name=name)


@_offer
def prelu(x: Tensor, mode: str, param_attr: Any = None, name: Name = None) -> Tensor:
    return static_layers.prelu(x, mode, param_attr, name=name)


@_offer
def one_hot(input: Tensor, depth: int) -> Tensor:
    """The classes replace the last axis, which has size 1."""
    return functional.one_hot(functions.squeeze(input, -1), depth)


@_offer
def cross_entropy(
    input: Tensor, label: Tensor, soft_label: bool = False, ignore_index: int = -100
) -> Tensor:
    """Takes probabilities, not logits."""
    wanted = functional.targets(input, label, soft_label, -1, ignore_index)
    each = apply("entropy", input, wanted, axis=-1, of_logarithms=False)
    return each if label.ndim == input.ndim else functions.squeeze(each, -1)


@_offer
def sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Tensor, ignore_index: int = -100, name: Name = None
) -> Tensor:
    return apply("sigmoid_entropy", x, label, name=name, ignored=ignore_index)


@_offer
def accuracy(
    input: Tensor, label: Tensor, k: int = 1, correct: None = None, total: None = None
) -> Tensor:
    return _as_vector(functional.accuracy(input, label, k, correct, total))


for _function in (
    *(getattr(static_layers, name) for name in ("batch_norm", "conv2d", "conv2d_transpose")),
    *(getattr(functions, name) for name in ("cast", "clip", "scale", "stack", "transpose")),
    *(getattr(rates, name) for name in rates.__all__),
    functional.softmax_with_cross_entropy,
    functional.square_error_cost,
    parameters.create_parameter,
):
    _offer(_function)
for _name in FUNCTIONS.keys() - __all__:
    _offer(_activation(_name), _name)
for _name in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "power"):
    _offer(_elementwise(_name), f"elementwise_{_name[:3]}")
for _name, _fold in {"sum": "add", "mean": "mean", "max": "maximum", "min": "minimum"}.items():
    _offer(_reduction(_fold), f"reduce_{_name}")
for _name in ("nearest", "bilinear"):
    _offer(_resizer(_name), f"resize_{_name}")

__getattr__ = refuse_other_names(__name__)
