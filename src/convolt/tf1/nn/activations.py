"""Biases, activations, dropout, and picking classes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convolt.arguments import one_of
from convolt.compat.refusals import refuse_arguments
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.branches import cond
from convolt.ir.deferred import deferred
from convolt.ir.node import Node, common_dtype, constant
from convolt.ir.ops import activations, normalization, views
from convolt.ir.ops.distributions import uniform
from convolt.ir.ops.dropout import dropped
from convolt.ir.ops.elementwise import apply, cast, clip
from convolt.ir.ops.host_functions import HostFunction
from convolt.ir.ops.identity import StopGradient
from convolt.ir.ops.indexing import ArgSort, Index
from convolt.ir.shape_values import known_shape
from convolt.tf1 import arithmetic, reductions, reshaping
from convolt.tf1.arguments import aliased
from convolt.tf1.building import known_integers
from convolt.tf1.graphs import name_scope
from convolt.tf1.sampling import draws, random_key
from convolt.tf1.slicing import gather
from convolt.tf1.tensors import (
    Tensor,
    add_multi_output_op,
    add_op,
    convert,
    convert_alike,
    convert_integers,
)

__all__ = [
    "bias_add", "dropout", "elu", "embedding_lookup", "in_top_k", "leaky_relu", "log_softmax",
    "relu", "relu6", "relu_layer", "selu", "sigmoid", "softmax", "softplus", "softsign", "swish",
    "tanh", "top_k", "xw_plus_b", "zero_fraction",
]  # fmt: skip

_FLOAT32, _INT32, _BOOL = map(np.dtype, ("float32", "int32", "bool"))


def _activation(kind: str, build: Callable[[Node], Node]) -> Callable[..., Tensor]:
    def function(features: Any, name: str | None = None) -> Tensor:
        return add_op(kind, name, build, [convert(features)])

    return function


relu = _activation("Relu", lambda x: apply("relu", x) if x.dtype.kind == "f" else clip(x, 0, None))
relu6 = _activation("Relu6", lambda x: apply("relu6", x) if x.dtype.kind == "f" else clip(x, 0, 6))
elu = _activation("Elu", lambda x: apply("elu", x, 1))
selu = _activation("Selu", activations.selu)
softplus = _activation("Softplus", lambda x: apply("softplus", x))
softsign = _activation("Softsign", activations.softsign)
swish = _activation("Swish", lambda x: apply("swish", x))
sigmoid, tanh = arithmetic.sigmoid, arithmetic.tanh


def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    x = convert(features)
    inputs = convert_alike(reshaping.to_float(x) if x.dtype.is_integer else x, alpha)
    return add_op("LeakyRelu", name, lambda x, slope: apply("leaky_relu", x, slope), inputs)


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    formats = "NHWC", "NCHW", "NWC", "NCW"
    axis = 1 if one_of("data_format", data_format or "NHWC", formats).startswith("NC") else -1

    def build(x: Node, shifts: Node) -> Node:
        if x.rank < 2:
            raise ShapeError(f"value has shape {shapes.describe(x.shape)}, expected 2 axes or more")
        return x + views.along_axis(views.ensure_shape(shifts, (x.size(axis),)), axis, x.rank)

    inputs = convert_alike(value, bias)
    return add_op("BiasAdd", name, build, inputs, inputs[0].node.shape)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(arithmetic.matmul(x, weights), biases, name=scope)


def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "relu_layer", [x, weights, biases]) as scope:
        return relu(bias_add(arithmetic.matmul(x, weights), biases), scope)


def _over_classes(kind: str, build: Callable[[Node, list[int]], Node]) -> Callable[..., Tensor]:
    def function(
        logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
    ) -> Tensor:
        axis = aliased("axis", axis, "dim", dim)
        axes = [-1 if axis is None else axis]
        return add_op(kind, name, lambda x: build(x, axes), [convert(logits)])

    return function


softmax = _over_classes("Softmax", normalization.softmax)
log_softmax = _over_classes("LogSoftmax", normalization.log_softmax)


def _check_rate(rate: Any) -> Any:
    if not 0 <= rate < 1:
        raise ValueError(f"the rate is {rate}, expected at least 0 and below 1")
    return rate == 0


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """A run with a rate of zero draws nothing."""
    given = aliased("rate", rate, "keep_prob", keep_prob)
    if given is None:
        raise ValueError("dropout needs a rate or a keep_prob")
    x, given = convert_alike(convert(x), given)
    common_dtype("dropout", "f", x.node)
    extra = (
        [] if noise_shape is None else [convert_integers("noise_shape", _without_none(noise_shape))]
    )

    def noise(like: Node, key: Node, *sizes: Node) -> list[Node]:
        shape = known_integers(sizes[0]) if sizes else like.sizes
        own = like.sizes[like.rank - len(shape) :]
        shape = tuple(old if new < 0 else new for new, old in zip(shape, own, strict=True))
        numbers = draws(uniform, _FLOAT32, shape, key)
        return [views.ensure_shape(views.Broadcast(like.sizes)(numbers), like.sizes)]

    def build(x: Node, given: Node, *others: Node) -> Node:
        share = views.ensure_shape(given if keep_prob is None else 1 - given, ())
        keeps_all = HostFunction(_check_rate, (_BOOL, ()))(share)
        (numbers,) = deferred(noise, [StopGradient()(x), *others], [(_FLOAT32, x.shape)])
        if keeps_all.value is not None:
            return x if keeps_all.value else dropped(x, share, numbers)
        return cond(keeps_all, x, dropped(x, share, numbers), [x])

    inputs = [x, given, random_key(seed, x), *extra]
    with name_scope(name, "dropout", inputs):
        return add_op("Mul", "mul_1", build, inputs)


def _without_none(sizes: Any) -> Any:
    is_list = isinstance(sizes, list | tuple)
    return [-1 if size is None else size for size in sizes] if is_list else sizes


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "zero_fraction", [x := convert(value)]):
        return reductions.reduce_mean(reshaping.to_float(arithmetic.equal(x, 0)), name="fraction")


def embedding_lookup(
    params: Any, ids: Any, partition_strategy: str = "mod", name: str | None = None
) -> Tensor:
    tables = params if isinstance(params, list) else [params]
    refuse_arguments("embedding_lookup", params=len(tables) > 1)
    return gather(tables[0], ids, name=name or "embedding_lookup")


def _in_top(scores: Any, targets: Any, k: Any) -> Any:
    """Ties all count, and a row that is not finite never does."""
    own = np.take_along_axis(scores, targets.clip(0, scores.shape[1] - 1)[:, None], 1)
    valid = (targets >= 0) & (targets < scores.shape[1]) & np.isfinite(scores).all(1)
    return valid & ((scores > own).sum(1) < k)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    def build(scores: Node, labels: Node, count: Node) -> Node:
        rows = views.ensure_shape(scores, (None, None)).sizes[:1]
        return HostFunction(_in_top, (_BOOL, rows))(scores, views.ensure_shape(labels, rows), count)

    inputs = [
        convert(predictions, _FLOAT32),
        convert_integers("targets", targets),
        convert_integers("k", k),
    ]
    shape = inputs[0].shape[:1].merge_with(inputs[1].shape).sizes
    return add_op("InTopKV2", name or "in_top_k", build, inputs, shape, _BOOL)


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


def top_k(input: Any, k: Any = 1, sorted: bool = True, name: str | None = None) -> TopKV2:
    def build(x: Node, count: Node) -> list[Node]:
        (kept,) = known_integers(count)
        if not 0 <= kept <= x.size(-1):
            raise ShapeError(f"k is {kept}, but the last axis has {x.size(-1)} elements")
        order = views.Slice(-1, 0, kept)(ArgSort(-1, True)(x))
        rows = [constant(indices) for indices in np.indices((*x.sizes[:-1], 1), sparse=True)[:-1]]
        return [Index()(x, *rows, order), cast(order, _INT32)]

    x, count = convert(input), convert_integers("k", k)
    shape = x.shape[:-1].concatenate(known_shape(count.node)).sizes
    return TopKV2(
        *add_multi_output_op(
            "TopKV2", name, build, [x, count], [(x.node.dtype, shape), (_INT32, shape)]
        )
    )
