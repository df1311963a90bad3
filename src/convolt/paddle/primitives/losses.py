"""Losses and accuracy. Class numbers may come with or without the axis of the classes."""

import functools

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import Array
from convolt.ir.node import Node, common_dtype
from convolt.ir.ops import host_functions, losses, views
from convolt.ir.ops.elementwise import apply, cast, where
from convolt.ir.ops.identity import StopGradient
from convolt.ir.ops.reduction import reduce
from convolt.ir.shapes import replaced
from convolt.paddle.primitives.registry import primitive


def _numbers(labels: Node, x: Node, axis: int) -> Node:
    common_dtype("a label", "iu", labels)
    flat = views.Squeeze((axis,))(labels) if labels.rank == x.rank else labels
    return views.ensure_shape(flat, replaced(x.shape or (), axis))


@primitive
def targets(x: Node, labels: Node, *, axis: int, ignored: int) -> Node:
    """The probabilities that class numbers stand for. An ignored one gives only zeros."""
    numbers = cast(_numbers(labels, x, axis), np.int64)
    skips = apply("equal", numbers, ignored)
    checked = host_functions.checked_indices("a label", where(skips, 0, numbers), x.size(axis))
    return StopGradient()(losses.one_hot(where(skips, -1, checked), x.size(axis), axis, x.dtype))


@primitive
def one_hot(labels: Node, *, classes: int) -> Node:
    checked = host_functions.checked_indices(
        "a label", labels, whole_number("the depth", classes, minimum=1)
    )
    return losses.one_hot(checked, classes, -1, np.dtype(np.float32))


@primitive
def entropy(x: Node, wanted: Node, *, axis: int, of_logarithms: bool) -> Node:
    """It keeps the axis. A probability of zero counts only where it is wanted."""
    wanted = views.ensure_shape(cast(wanted, x.dtype), x.shape)
    used = apply("absolute", wanted)
    logarithms = x if of_logarithms else apply("log", x + (1 - apply("sign", used)))
    return -reduce("add", apply("gate", logarithms, used) * wanted, [axis])


@primitive
def sigmoid_entropy(x: Node, wanted: Node, *, ignored: float) -> Node:
    each = losses.sigmoid_cross_entropy(x, views.ensure_shape(wanted, x.shape))
    return apply("gate", each, apply("absolute", wanted - ignored))


def _share_in_top(k: int, scores: Array, labels: Array) -> float:
    best = np.argsort(-scores, 1, kind="stable")[:, :k]
    return int((best == labels[:, None]).sum()) / max(len(labels), 1)


@primitive
def accuracy(scores: Node, labels: Node, *, k: int) -> Node:
    scores = views.ensure_shape(scores, (None, None))
    share = functools.partial(
        _share_in_top, whole_number("k", k, minimum=1, maximum=scores.size(1))
    )
    return host_functions.HostFunction(share, (np.dtype(np.float32), ()))(
        scores, _numbers(labels, scores, 1)
    )
