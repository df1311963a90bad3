"""The global step, and learning rates that follow it."""

import math
from collections.abc import Sequence
from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.tf1 import arithmetic, initializers
from convolt.tf1.dtypes import int64
from convolt.tf1.graphs import Graph, GraphKeys, get_default_graph, name_scope
from convolt.tf1.reshaping import cast
from convolt.tf1.scopes import get_variable
from convolt.tf1.tensors import Tensor, convert, convert_alike

__all__ = [
    "cosine_decay", "create_global_step", "exponential_decay", "get_global_step",
    "get_or_create_global_step", "global_step", "piecewise_constant", "piecewise_constant_decay",
    "polynomial_decay",
]  # fmt: skip


def get_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    found = graph.get_collection(GraphKeys.GLOBAL_STEP)
    return next(
        iter(found or graph.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:0")), None
    )


def create_global_step(graph: Graph | None = None) -> Any:
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
    with (graph or get_default_graph()).as_default():
        return get_variable(
            "global_step", [], int64, initializers.zeros, lambda _: None, False, keys
        )


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    return get_global_step(graph) or create_global_step(graph)


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(sess.run(global_step_tensor))


def _progress(learning_rate: Any, step: Any, steps: Any) -> tuple[Tensor, Tensor]:
    if step is None:
        raise ValueError("global_step is required")
    rate = convert(learning_rate)
    return rate, cast(step, rate.dtype) / cast(steps, rate.dtype)


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "ExponentialDecay", [global_step]) as scope:
        rate, progress = _progress(learning_rate, global_step, decay_steps)
        exponent = arithmetic.floor(progress) if staircase else progress
        return arithmetic.multiply(rate, cast(decay_rate, rate.dtype) ** exponent, scope)


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    refuse_arguments("polynomial_decay", cycle=cycle)
    with name_scope(name, "PolynomialDecay", [global_step]) as scope:
        rate, progress = _progress(learning_rate, global_step, decay_steps)
        left = arithmetic.maximum(1 - progress, 0) ** power
        return arithmetic.add((rate - end_learning_rate) * left, end_learning_rate, scope)


def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "CosineDecay", [global_step]) as scope:
        rate, progress = _progress(learning_rate, global_step, decay_steps)
        left = (1 + arithmetic.cos(arithmetic.minimum(progress, 1) * math.pi)) / 2
        return arithmetic.multiply(rate, (1 - alpha) * left + alpha, scope)


def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Tensor:
    """Each value holds up to its boundary, which is included."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(f"there are {len(values)} values, expected one more than the boundaries")
    with name_scope(name, "PiecewiseConstant", [x]):
        rate, *later = convert_alike(*values)
        for boundary, value in zip(boundaries, later, strict=True):
            rate = arithmetic.where(convert(x) > boundary, value, rate)
        return rate


piecewise_constant_decay = piecewise_constant
