"""`tf.losses`: weighted losses, which are reduced to one number and collected."""

from typing import Any

from convolt.arguments import one_of
from convolt.compat.refusals import refuse_other_names
from convolt.tf1 import arithmetic, nn
from convolt.tf1.creation import constant, ones_like
from convolt.tf1.graphs import GraphKeys, add_to_collection, get_collection, name_scope
from convolt.tf1.reductions import reduce_sum
from convolt.tf1.reshaping import broadcast_to, cast, shape, squeeze, stop_gradient, to_float
from convolt.tf1.tensors import Tensor, convert

__all__ = [
    "Reduction", "absolute_difference", "add_loss", "compute_weighted_loss", "get_losses",
    "get_regularization_loss", "get_regularization_losses", "get_total_loss", "mean_squared_error",
    "sigmoid_cross_entropy", "softmax_cross_entropy", "sparse_softmax_cross_entropy",
]  # fmt: skip


class Reduction:
    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


# What each counts to divide by, given the weights.
_COUNTS: dict[str, Any] = {
    Reduction.NONE: None,
    Reduction.SUM: None,
    Reduction.MEAN: lambda weights: weights,
    Reduction.SUM_OVER_BATCH_SIZE: ones_like,
    Reduction.SUM_BY_NONZERO_WEIGHTS: lambda weights: to_float(arithmetic.not_equal(weights, 0)),
}
_DEFAULT = Reduction.SUM_BY_NONZERO_WEIGHTS


def spread_weights(weights: Any, values: Tensor) -> Tensor:
    """They are a scalar, or have the rank of the values."""
    weights = to_float(weights)
    if weights.shape.ndims and values.shape.ndims not in (None, weights.shape.ndims):
        raise ValueError(f"weights of shape {weights.shape} do not fit values of {values.shape}")
    return broadcast_to(weights, shape(values))


def ratio_or_zero(total: Any, count: Any, name: str = "value") -> Tensor:
    is_zero = to_float(arithmetic.equal(count, 0))
    return arithmetic.divide(total * (1 - is_zero), count + is_zero, name)


def without_last_one(x: Tensor, rank: int | None) -> Tensor:
    """Drops a last axis of size 1, if that gives it this rank."""
    fits = rank is not None and x.shape.ndims == rank + 1 and x.shape[-1].is_compatible_with(1)
    return squeeze(x, [-1]) if fits else x


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    count = _COUNTS[one_of("reduction", reduction, _COUNTS)]
    with name_scope(scope, "weighted_loss", [losses := convert(losses), weights]):
        spread = spread_weights(weights, losses)
        loss = to_float(losses) * spread
        if reduction != Reduction.NONE:
            loss = reduce_sum(loss)
        if count:
            loss = ratio_or_zero(loss, reduce_sum(count(spread)))
        add_loss(loss := cast(loss, losses.dtype), loss_collection)
        return loss


def _like(labels: Any, predictions: Tensor) -> Tensor:
    targets = cast(labels, predictions.dtype)
    predictions.shape.assert_is_compatible_with(targets.shape)
    return targets


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    with name_scope(scope, "softmax_cross_entropy_loss", [logits := convert(logits)]) as prefix:
        labels = _like(onehot_labels, logits)
        if label_smoothing > 0:
            classes = cast(shape(labels)[-1], logits.dtype)
            labels = labels * (1 - label_smoothing) + label_smoothing / classes
        each = nn.softmax_cross_entropy_with_logits_v2(
            stop_gradient(labels), logits, name="xentropy"
        )
        return compute_weighted_loss(each, weights, prefix, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    with name_scope(
        scope, "sparse_softmax_cross_entropy_loss", [logits := convert(logits)]
    ) as prefix:
        labels, weights = (
            without_last_one(convert(x), logits.shape[1:].ndims) for x in (labels, weights)
        )
        each = nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        return compute_weighted_loss(each, weights, prefix, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    with name_scope(scope, "sigmoid_cross_entropy_loss", [logits := convert(logits)]) as prefix:
        labels = _like(multi_class_labels, logits)
        if label_smoothing > 0:
            labels = labels * (1 - label_smoothing) + label_smoothing / 2
        each = nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(each, weights, prefix, loss_collection, reduction)


def _by_difference(name: str, measure: Any) -> Any:
    def function(
        labels: Any,
        predictions: Any,
        weights: Any = 1.0,
        scope: str | None = None,
        loss_collection: str | None = GraphKeys.LOSSES,
        reduction: str = _DEFAULT,
    ) -> Tensor:
        with name_scope(scope, name, [predictions, labels]) as prefix:
            values = to_float(predictions)
            each = measure(values - _like(labels, values))
            return compute_weighted_loss(each, weights, prefix, loss_collection, reduction)

    return function


mean_squared_error = _by_difference("mean_squared_error", arithmetic.square)
absolute_difference = _by_difference("absolute_difference", arithmetic.abs)


def add_loss(loss: Tensor, loss_collection: str | None = GraphKeys.LOSSES) -> None:
    if loss_collection:
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = GraphKeys.LOSSES) -> list[Tensor]:
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    losses = get_regularization_losses(scope)
    return arithmetic.add_n(losses, name) if losses else constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    extra = get_regularization_losses(scope) if add_regularization_losses else []
    return arithmetic.add_n(get_losses(scope) + extra, name)


__getattr__ = refuse_other_names(__name__)
