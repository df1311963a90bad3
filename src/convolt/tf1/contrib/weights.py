"""The initializers and regularizers of `tf.contrib.layers`."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from convolt.arguments import one_of, real_number
from convolt.compat.refusals import refuse_other_names
from convolt.tf1 import initializers
from convolt.tf1.arithmetic import add_n, multiply
from convolt.tf1.dtypes import float32
from convolt.tf1.graphs import GraphKeys, add_to_collection, get_collection
from convolt.tf1.nn import l2_loss
from convolt.tf1.reductions import reduce_sum
from convolt.tf1.tensors import Tensor
from convolt.train.initializers import TRUNCATED_DEVIATION

__all__ = [
    "apply_regularization", "l1_regularizer", "l2_regularizer", "variance_scaling_initializer",
    "xavier_initializer", "xavier_initializer_conv2d",
]  # fmt: skip

Regularizer = Callable[[Any], Tensor | None]


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: object = float32,
) -> initializers.Initializer:
    fan = one_of("mode", mode, ("FAN_IN", "FAN_OUT", "FAN_AVG")).lower()
    if uniform:
        return initializers.variance_scaling(factor, fan, "uniform", seed, dtype)
    # contrib makes up for the truncation with a rounded 1.3.
    scale = factor * 1.3 * math.pow(TRUNCATED_DEVIATION, 2)
    return initializers.variance_scaling(scale, fan, "truncated_normal", seed, dtype)


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: object = float32
) -> initializers.Initializer:
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


def _regularizer(name: str, measure: Callable[[Any], Tensor]) -> Callable[..., Regularizer]:
    def function(scale: Any, scope: str | None = None) -> Regularizer:
        if isinstance(scale, int | float) and not real_number("scale", scale):
            return lambda _: None
        return lambda weights: multiply(scale, measure(weights), scope or name)

    return function


def apply_regularization(
    regularizer: Regularizer, weights_list: Iterable[Any] | None = None
) -> Tensor:
    penalties = map(regularizer, weights_list or get_collection(GraphKeys.WEIGHTS))
    total = add_n([0.0 if penalty is None else penalty for penalty in penalties])
    add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total)
    return total


xavier_initializer_conv2d = xavier_initializer
l1_regularizer = _regularizer("l1_regularizer", lambda weights: reduce_sum(abs(weights)))
l2_regularizer = _regularizer("l2_regularizer", l2_loss)

__getattr__ = refuse_other_names(__name__)
