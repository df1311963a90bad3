"""Losses and accuracy. Class numbers may come with or without the axis of the classes."""

import functools

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import Array
from convolt.ops import calls, losses, views
from convolt.ops.derivatives import StopGradient
from convolt.ops.elementwise import apply, cast, where
from convolt.ops.reduction import reduce
from convolt.ops.shapes import replaced
from convolt.ops.tensor import Tensor as Node
from convolt.ops.tensor import common_dtype
from convolt.paddle.primitives.registry import primitive


def _numbers(labels: Node, x: Node, axis: int) -> Node:
    common_dtype("a label", "iu", labels)
    flat = views.Squeeze((axis,))(labels) if labels.rank == x.rank else labels
    return views.expect(flat, replaced(x.shape or (), axis))


@primitive
def targets(x: Node, labels: Node, *, axis: int, ignored: int) -> Node:
    """The probabilities that class numbers stand for. An ignored one gives only zeros."""
    numbers = cast(_numbers(labels, x, axis), np.int64)
    skips = apply("equal", numbers, ignored)
    checked = calls.within("a label", where(skips, 0, numbers), x.size(axis))
    return StopGradient()(losses.one_hot(where(skips, -1, checked), x.size(axis), axis, x.dtype))


@primitive
def one_hot(labels: Node, *, classes: int) -> Node:
    checked = calls.within("a label", labels, whole_number("the depth", classes, least=1))
    return losses.one_hot(checked, classes, -1, np.dtype(np.float32))


@primitive
def entropy(x: Node, wanted: Node, *, axis: int, of_logarithms: bool) -> Node:
    """It keeps the axis. A probability of zero counts only where it is wanted."""
    wanted = views.expect(cast(wanted, x.dtype), x.shape)
    used = apply("absolute", wanted)
    logarithms = x if of_logarithms else apply("log", x + (1 - apply("sign", used)))
    return -reduce("add", apply("gate", logarithms, used) * wanted, [axis])


@primitive
def sigmoid_entropy(x: Node, wanted: Node, *, ignored: float) -> Node:
    each = losses.sigmoid_cross_entropy(x, views.expect(wanted, x.shape))
    return apply("gate", each, apply("absolute", wanted - ignored))


def _share_in_top(k: int, scores: Array, labels: Array) -> float:
    best = np.argsort(-scores, 1, kind="stable")[:, :k]
    return int((best == labels[:, None]).sum()) / max(len(labels), 1)


@primitive
def accuracy(scores: Node, labels: Node, *, k: int) -> Node:
    scores = views.expect(scores, (None, None))
    share = functools.partial(_share_in_top, whole_number("k", k, least=1, most=scores.size(1)))
    return calls.Call(share, (np.dtype(np.float32), ()))(scores, _numbers(labels, scores, 1))
