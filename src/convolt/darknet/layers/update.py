"""Darknet's update of a parameter: SGD with momentum, on deltas that are sums over the batch."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array
from convolt.darknet.layers.types import FLOAT
from convolt.ir.node import Node
from convolt.ir.ops.sources import placeholder
from convolt.runtime.executor import Executor
from convolt.train import update_rules

UPDATES = {"weights": "weight_updates", "biases": "bias_updates", "scales": "scale_updates"}
"""Each parameter that is learned, and the field in which its deltas and its momentum gather."""


class Settings(NamedTuple):
    """The numbers of an update, which may change with each one."""

    rate: Node = placeholder(FLOAT, (), "rate")
    momentum: Node = placeholder(FLOAT, (), "momentum")
    decay: Node = placeholder(FLOAT, (), "decay")

    def feeds(self, batch: int, rate: float, momentum: float, decay: float) -> dict[Node, Array]:
        """Returns their values, given the cfg's."""
        with np.errstate(over="ignore"):  # a diverged run shows in the cost
            values = [np.array(one, FLOAT) for one in (rate / batch, momentum, decay * batch)]
        return dict(zip(self, values, strict=True))


SETTINGS = Settings()


def updated(name: str, values: Node, updates: Node) -> tuple[Node, Node]:
    """Returns a parameter and its updates after a step. A delta is a gradient's negative."""
    if name == "weights":
        updates = update_rules.with_l2_penalty(updates, values, -SETTINGS.decay)
    change, _ = update_rules.sgd(updates, rate=SETTINGS.rate)
    return values + change, updates * SETTINGS.momentum


@functools.cache
def _update_graph(name: str) -> tuple[Sequence[Node], Sequence[Node]]:
    inputs = placeholder(FLOAT, (None,)), placeholder(FLOAT, (None,))
    return inputs, updated(name, *inputs)


def update_in_place(
    executor: Executor, name: str, values: Array, updates: Array, settings: dict[Node, Array]
) -> None:
    """Applies `updated` to the arrays of one parameter."""
    inputs, outputs = _update_graph(name)
    feeds = dict(zip(inputs, (values, updates), strict=True))
    values[...], updates[...] = executor.run(outputs, feeds | settings)
