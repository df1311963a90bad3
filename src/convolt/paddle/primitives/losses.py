"""Losses and accuracy. Class numbers may come with or without an axis for the classes."""

import functools

import numpy as np

from convolt.arguments import MAX_INTEGER, whole_number
from convolt.arrays import Array
from convolt.ir.node import Node, common_dtype
from convolt.ir.ops import host_functions, losses, views
from convolt.ir.ops.elementwise import apply, cast, where
from convolt.ir.ops.identity import StopGradient
from convolt.ir.ops.reduction import reduce
from convolt.ir.shapes import positive_axis, replaced
from convolt.paddle.primitives.registry import build_or_defer, partial_sizes, primitive

_FLOAT32 = np.dtype(np.float32)


def _class_numbers(labels: Node, scores: Node, axis: int) -> Node:
    """Checks the labels against the scores, and returns them without the axis of the classes."""
    common_dtype("a label", "iu", labels)
    if labels.rank == scores.rank:
        labels = views.Squeeze((axis,))(labels)
    return views.ensure_shape(labels, replaced(partial_sizes(scores), axis))


@primitive
def targets(x: Node, labels: Node, *, axis: int, ignored: int) -> Node:
    """Turns class numbers into probabilities like `x`. The `ignored` class gives only zeros."""

    def build(x: Node, numbers: Node) -> Node:
        classes = x.size(axis)
        is_ignored = apply("equal", numbers, ignored)
        checked = host_functions.checked_indices("a label", where(is_ignored, 0, numbers), classes)
        return StopGradient()(
            losses.one_hot(where(is_ignored, -1, checked), classes, axis, x.dtype)
        )

    numbers = cast(_class_numbers(labels, x, axis), np.int64)
    class_axis = positive_axis(axis, x.rank)
    sizes = list(partial_sizes(numbers))
    sizes.insert(class_axis, partial_sizes(x)[class_axis])
    return build_or_defer(build, [x, numbers], (x.dtype, tuple(sizes)))


@primitive
def one_hot(labels: Node, *, classes: int) -> Node:
    classes = whole_number("the depth", classes, minimum=1)

    def build(labels: Node) -> Node:
        checked = host_functions.checked_indices("a label", labels, classes)
        return losses.one_hot(checked, classes, -1, _FLOAT32)

    return build_or_defer(build, [labels], (_FLOAT32, (*partial_sizes(labels), classes)))


@primitive
def entropy(x: Node, wanted: Node, *, axis: int, of_logarithms: bool) -> Node:
    """Computes the cross entropy of probabilities, or of their logarithms. The axis is kept.

    A class whose wanted probability is zero adds nothing, even if its logarithm is infinite.
    """
    wanted = views.ensure_shape(cast(wanted, x.dtype), x.shape)
    magnitudes = apply("absolute", wanted)
    if of_logarithms:
        logarithms = x
    else:
        is_unwanted = 1 - apply("sign", magnitudes)
        logarithms = apply("log", x + is_unwanted)  # keeps the gradient finite where x is zero
    return -reduce("add", apply("gate", logarithms, magnitudes) * wanted, [axis])


@primitive
def sigmoid_entropy(x: Node, wanted: Node, *, ignored: float) -> Node:
    """Computes each logit's binary cross entropy, which is zero where `wanted` is `ignored`."""
    entropies = losses.sigmoid_cross_entropy(x, views.ensure_shape(wanted, x.shape))
    return apply("gate", entropies, apply("absolute", wanted - ignored))


def _top_k_accuracy(k: int, scores: Array, labels: Array) -> float:
    best = np.argsort(-scores, 1, kind="stable")[:, :k]
    return int((best == labels[:, None]).sum()) / max(len(labels), 1)


@primitive
def accuracy(scores: Node, labels: Node, *, k: int) -> Node:
    """Computes the share of examples whose label is among the `k` best scores."""
    scores = views.ensure_shape(scores, (None, None))
    classes = partial_sizes(scores)[1]
    k = whole_number("k", k, minimum=1, maximum=MAX_INTEGER if classes is None else classes)
    op = host_functions.HostFunction(functools.partial(_top_k_accuracy, k), (_FLOAT32, ()))
    return op(scores, _class_numbers(labels, scores, 1))
