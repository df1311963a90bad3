"""Losses, one value for each example."""

from typing import Any

from convolt.ir import shapes
from convolt.ir.node import Node
from convolt.ir.ops import losses, views
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.host_functions import checked_indices
from convolt.ir.ops.identity import CustomGradient, StopGradient
from convolt.ir.ops.normalization import log_softmax, widened
from convolt.ir.ops.reduction import reduce
from convolt.tf1.arguments import aliased
from convolt.tf1.tensors import Tensor, add_op, convert, convert_alike, convert_integers

__all__ = [
    "l2_loss", "sigmoid_cross_entropy_with_logits", "softmax_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits_v2", "sparse_softmax_cross_entropy_with_logits",
    "weighted_cross_entropy_with_logits",
]  # fmt: skip


def _check_named(sentinel: object, labels: object, logits: object) -> None:
    """Their order changed in TensorFlow 1.0."""
    if sentinel is not None or labels is None or logits is None:
        raise ValueError("give both labels= and logits=, by name")


def _entropy(logits: Node, labels: Node, axis: int) -> Node:
    """As in TensorFlow, the gradient takes the labels to sum to 1, even where they do not."""

    def rule(index: int, grad: Node, _: Node, logits: Node, labels: Node) -> Node:
        logarithms, spread = log_softmax(logits, [axis]), views.Unsqueeze((axis,))(grad)
        if index == 0:
            return (apply("exp", logarithms) - labels) * spread
        return -logarithms * spread

    wide = widened(logits), widened(labels)
    return cast(
        CustomGradient(rule, 2)(losses.softmax_cross_entropy(*wide, axis), *wide), logits.dtype
    )


def _dense(name: str, labels: Any, logits: Any, axis: int | None, *, to_labels: bool) -> Tensor:
    def build(x: Node, targets: Node) -> Node:
        targets = cast(targets if to_labels else StopGradient()(targets), x.dtype)
        if x.size(at) != targets.size(at):
            raise ValueError(
                f"there are {x.size(at)} logits, but {targets.size(at)} labels in a row"
            )
        return _entropy(x, targets, at)

    x, at = convert(logits), -1 if axis is None else axis
    shape = None if x.node.shape is None else shapes.replaced(x.node.shape, at)
    return add_op("SoftmaxCrossEntropyWithLogits", name, build, [x, convert(labels)], shape)


def softmax_cross_entropy_with_logits(
    _sentinel: None = None,
    labels: Any = None,
    logits: Any = None,
    dim: int | None = None,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """No gradient goes to the labels."""
    _check_named(_sentinel, labels, logits)
    name = name or "softmax_cross_entropy_with_logits_sg"
    return _dense(name, labels, logits, aliased("axis", axis, "dim", dim), to_labels=False)


def softmax_cross_entropy_with_logits_v2(
    labels: Any,
    logits: Any,
    axis: int | None = None,
    name: str | None = None,
    dim: int | None = None,
) -> Tensor:
    name = name or "softmax_cross_entropy_with_logits"
    return _dense(name, labels, logits, aliased("axis", axis, "dim", dim), to_labels=True)


def sparse_softmax_cross_entropy_with_logits(
    _sentinel: None = None, labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    def build(x: Node, numbers: Node) -> Node:
        checked = checked_indices("a label", views.ensure_shape(numbers, x.sizes[:-1]), x.size(-1))
        return _entropy(x, losses.one_hot(checked, x.size(-1), -1, x.dtype), -1)

    _check_named(_sentinel, labels, logits)
    x, numbers = convert(logits), convert_integers("labels", labels)
    shape = x.shape[:-1].merge_with(numbers.shape).sizes
    return add_op("SparseSoftmaxCrossEntropyWithLogits", name, build, [x, numbers], shape)


def sigmoid_cross_entropy_with_logits(
    _sentinel: None = None, labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    _check_named(_sentinel, labels, logits)
    x, targets = convert_alike(logits, labels)
    x.shape.assert_is_compatible_with(targets.shape)
    return add_op("Add", name or "logistic_loss", losses.sigmoid_cross_entropy, [x, targets])


def weighted_cross_entropy_with_logits(
    labels: Any = None,
    logits: Any = None,
    pos_weight: Any = None,
    name: str | None = None,
    targets: Any = None,
) -> Tensor:
    def build(x: Node, labels: Node, weight: Node) -> Node:
        return (1 - labels) * x + (1 + (weight - 1) * labels) * apply("softplus", -x)

    inputs = convert_alike(logits, aliased("labels", labels, "targets", targets), pos_weight)
    inputs[0].shape.assert_is_compatible_with(inputs[1].shape)
    return add_op("Add", name or "logistic_loss", build, inputs)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    def build(x: Node) -> Node:
        def rule(_: int, grad: Node, __: Node, x: Node) -> Node:
            return x * grad

        return CustomGradient(rule)(reduce("add", x * x, range(x.rank), keep=False) / 2, x)

    return add_op("L2Loss", name, build, [convert(t)], ())
