"""Losses, one value for each example. Their gradients follow from the ops that they are made of."""

from convolt.arrays import DType
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.indexing import INDEX
from convolt.ir.ops.normalization import log_softmax
from convolt.ir.ops.reduction import reduce
from convolt.ir.ops.sources import Arange
from convolt.ir.ops.views import Unsqueeze, along_axis


def one_hot(labels: Node, classes: int, axis: int, dtype: DType) -> Node:
    """With a new axis. A label outside the classes gives only zeros."""
    numbers = along_axis(Arange(classes, INDEX)(), axis, labels.rank + 1)
    return cast(apply("equal", Unsqueeze((axis,))(cast(labels, INDEX)), numbers), dtype)


def softmax_cross_entropy(logits: Node, targets: Node, axis: int) -> Node:
    """The targets are probabilities, or class numbers without that axis."""
    if targets.dtype.kind != "f":
        targets = one_hot(targets, logits.size(axis), axis, logits.dtype)
    # A class that is ruled out has a logarithm of minus infinity, which must not meet its zero.
    logarithms = apply("gate", log_softmax(logits, [axis]), apply("absolute", targets))
    return -reduce("add", logarithms * targets, [axis], keep=False)


def sigmoid_cross_entropy(logits: Node, targets: Node) -> Node:
    return apply("softplus", logits) - logits * targets


def squared_error(values: Node, targets: Node) -> Node:
    error = values - targets
    return error * error
