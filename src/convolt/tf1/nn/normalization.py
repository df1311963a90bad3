"""Moments, and the normalisations."""

from typing import Any

import numpy as np

from convolt.arguments import whole_number
from convolt.ir.node import Node
from convolt.ir.ops import normalization, views
from convolt.ir.ops.elementwise import apply, cast
from convolt.tf1.arguments import aliased
from convolt.tf1.arithmetic import maximum, multiply, rsqrt, square
from convolt.tf1.graphs import name_scope
from convolt.tf1.nn.windows import DataFormat
from convolt.tf1.reductions import reduce_sum
from convolt.tf1.tensors import Tensor, add_multi_output_op, add_op, convert, convert_alike
from convolt.train.running_statistics import normalize_batch

__all__ = [
    "batch_normalization", "fused_batch_norm", "l2_normalize", "local_response_normalization",
    "lrn", "moments",
]  # fmt: skip

LEAST_FUSED_EPSILON = 1.001e-5  # TensorFlow raises a smaller one to this


def moments(
    x: Any,
    axes: Any,
    shift: object = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """TensorFlow does not use `shift` either."""
    keeps = aliased("keepdims", keepdims, "keep_dims", keep_dims)
    along = tuple(np.ravel(axes).tolist())

    def build(x: Node) -> list[Node]:
        found = normalization.moments(normalization.widened(x), along)
        return [cast(one if keeps else views.Squeeze(along)(one), x.dtype) for one in found]

    x = convert(x)
    mean, variance = add_multi_output_op(
        "Moments", name or "moments", build, [x], [(x.node.dtype, None)] * 2
    )
    return mean, variance


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any,
    scale: Any,
    variance_epsilon: Any,
    name: str | None = None,
) -> Tensor:
    def build(
        x: Node, mean: Node, variance: Node, offset: Node, scale: Node, epsilon: Node
    ) -> Node:
        factor = scale / apply("sqrt", variance + epsilon)
        return x * cast(factor, x.dtype) + cast(offset - mean * factor, x.dtype)

    offset, scale = 0 if offset is None else offset, 1 if scale is None else scale
    x = convert(x)
    given = mean, variance, offset, scale, variance_epsilon
    # The statistics of float16 may be float32.
    statistics = (
        convert_alike(*given) if x.node.dtype == np.float16 else convert_alike(x, *given)[1:]
    )
    return add_op("BatchNorm", name or "batchnorm", build, [x, *statistics])


def by_batch(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    axis: int,
    epsilon: float,
    *,
    unbiased: bool,
    name: str | None = None,
) -> list[Tensor]:
    """Batch norm by the batch's own mean and variance along one axis, followed by those two."""

    def build(x: Node, scale: Node, offset: Node) -> list[Node]:
        return [*normalize_batch(x, scale, offset, axis=axis, epsilon=epsilon, unbiased=unbiased)]

    types = [(one.node.dtype, one.node.shape) for one in (x, scale, scale)]
    return add_multi_output_op("FusedBatchNormV3", name, build, [x, scale, offset], types)


def by_statistics(
    x: Tensor, axis: int, epsilon: float, *vectors: Tensor, name: str | None = None
) -> Tensor:
    """The vectors are the scale, the offset, the mean and the variance."""

    def build(x: Node, scale: Node, offset: Node, mean: Node, variance: Node) -> Node:
        return normalization.batch_norm(x, scale, offset, mean, variance, epsilon, axis)

    return add_op("FusedBatchNormV3", name, build, [x, *vectors], x.node.shape)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    x, axis = convert(x), DataFormat(data_format).channel_axis
    epsilon = max(epsilon, LEAST_FUSED_EPSILON)
    if is_training:
        if mean is not None or variance is not None:
            raise ValueError("mean and variance must be None while training")
        return tuple(
            by_batch(x, convert(scale), convert(offset), axis, epsilon, unbiased=True, name=name)
        )
    vectors = convert_alike(scale, offset, mean, variance)
    return by_statistics(x, axis, epsilon, *vectors, name=name), *vectors[2:]


def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    radius = whole_number("depth_radius", depth_radius, minimum=0)

    def build(x: Node) -> Node:
        return normalization.local_response_norm(x, radius, radius, bias, alpha, beta)

    x, layout = convert(input), DataFormat("NHWC")
    return layout.add_op("LRN", name, build, [x], layout.sizes(x))


lrn = local_response_normalization


def l2_normalize(
    x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    with name_scope(name, "l2_normalize", [x := convert(x)]) as scope:
        squares = reduce_sum(square(x), aliased("axis", axis, "dim", dim), keepdims=True)
        return multiply(x, rsqrt(maximum(squares, epsilon)), scope)
