"""The global step, and learning rates that follow it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.ir.node import Node
from convolt.tf1 import initializers
from convolt.tf1.dtypes import int64
from convolt.tf1.graphs import Graph, GraphKeys, get_default_graph, name_scope
from convolt.tf1.reshaping import cast
from convolt.tf1.scopes import get_variable
from convolt.tf1.tensors import Operand, Tensor, add_op, convert, convert_alike
from convolt.train import rate_curves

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


def _decayed_rate(
    op_type: str,
    name: str | None,
    curve: Callable[..., Node],
    step: Any,
    steps: Any,
    learning_rate: Any,
    *settings: Any,
) -> Tensor:
    """Adds curve(step / steps, learning_rate, *settings), all in the dtype of the rate."""
    if step is None:
        raise ValueError("global_step is required")

    def build(step: Node, steps: Node, *others: Node) -> Node:
        return curve(step / steps, *others)

    with name_scope(name, op_type, [step]) as scope:
        rate = convert(learning_rate)
        inputs = [_in_dtype(value, rate) for value in (step, steps, rate, *settings)]
        return add_op(op_type, scope, build, inputs)


def _in_dtype(value: Any, like: Tensor) -> Tensor:
    return (
        cast(value, like.dtype) if isinstance(value, Operand) else convert(value, like.node.dtype)
    )


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    curve = functools.partial(rate_curves.exponential, staircase=staircase)
    return _decayed_rate(
        "ExponentialDecay", name, curve, global_step, decay_steps, learning_rate, decay_rate
    )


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
    settings = learning_rate, end_learning_rate, power
    return _decayed_rate(
        "PolynomialDecay", name, rate_curves.polynomial, global_step, decay_steps, *settings
    )


def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    def curve(progress: Node, rate: Node, final_share: Node) -> Node:
        return rate_curves.cosine(progress, rate, rate * final_share)

    return _decayed_rate("CosineDecay", name, curve, global_step, decay_steps, learning_rate, alpha)


def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Tensor:
    """Each value holds up to its boundary, which is included."""
    rate_curves.check_piecewise(boundaries, values)

    def build(step: Node, *others: Node) -> Node:
        limits, rates = others[: len(boundaries)], others[len(boundaries) :]
        return rate_curves.piecewise(step, limits, rates, changes_at_boundary=False)

    with name_scope(name, "PiecewiseConstant", [x]) as scope:
        rates = convert_alike(*values)
        inputs = [*convert_alike(convert(x), *boundaries), *rates]
        return add_op("PiecewiseConstant", scope, build, inputs, dtype=rates[0].node.dtype)


piecewise_constant_decay = piecewise_constant
