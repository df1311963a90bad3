"""`tf.metrics`: means over many runs. Each gives its value, and a tensor that also updates it."""

from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.tf1.arithmetic import equal
from convolt.tf1.graphs import GraphKeys, add_to_collections
from convolt.tf1.losses import ratio_or_zero, spread_weights, without_last_one
from convolt.tf1.reductions import reduce_sum
from convolt.tf1.reshaping import cast, to_float
from convolt.tf1.scopes import variable_scope
from convolt.tf1.tensors import Tensor, convert
from convolt.tf1.variables import Variable

__all__ = ["accuracy", "mean"]


def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    with variable_scope(name, "mean", [values]):
        keys = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
        total, count = (Variable(0.0, False, keys, name=part) for part in ("total", "count"))
        values = to_float(values)
        given = convert(1.0 if weights is None else weights)
        spread = spread_weights(without_last_one(given, values.shape.ndims), values)
        value = ratio_or_zero(total, count)
        sums = total.assign_add(reduce_sum(values * spread)), count.assign_add(reduce_sum(spread))
        update = ratio_or_zero(*sums, "update_op")
        add_to_collections(metrics_collections or (), value)
        add_to_collections(updates_collections or (), update)
        return value, update


def accuracy(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    labels, predictions = convert(labels), convert(predictions)
    labels = without_last_one(labels, predictions.shape.ndims)
    predictions = without_last_one(predictions, labels.shape.ndims)
    predictions.shape.assert_is_compatible_with(labels.shape)
    hits = equal(cast(predictions, labels.dtype), labels)
    return mean(hits, weights, metrics_collections, updates_collections, name or "accuracy")


__getattr__ = refuse_other_names(__name__)
