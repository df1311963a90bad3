"""A compiled training step, on one process or with the batch shared among ranks.

One process with the whole batch runs a single compiled graph: both passes and the update. Otherwise
the step has three stages: the passes over each mini-batch, the sum of their gradients over the
mini-batches and the ranks, and the update. The sum over the ranks overlaps the last backward pass.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array
from convolt.ir.node import Node, constant
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.sources import Assign
from convolt.runtime.executor import Executor
from convolt.train.ranks import Ranks
from convolt.train.sums import Sums

Feeds = Mapping[Node, Array]


class StepGraph(NamedTuple):
    """What a step computes. The keys of its mappings are variables of one executor."""

    loss: Node
    """A scalar, for one mini-batch."""
    gradients: Mapping[Node, Node]
    """Each parameter's, for one mini-batch, in the order in which the backward pass finds them."""
    statistics: Mapping[Node, Node]
    """The running statistics after one mini-batch."""
    update: Callable[[Mapping[Node, Node]], Mapping[Node, Node]]
    """Takes the whole batch's gradients, and gives the new value of each variable that changes."""
    is_mean: bool
    """Whether the loss and the gradients are means over the examples, and not sums."""
    outputs: Sequence[Node] = ()
    """Further nodes of the passes whose values the caller wants."""


class MiniBatch(NamedTuple):
    """The examples that go through one forward and backward pass together."""

    feeds: Feeds
    examples: int


class StepResult(NamedTuple):
    """What a step reports. All ranks get the same `loss` and `stops`."""

    loss: float
    """The loss of the whole batch, before the update."""
    stops: bool
    """Whether any rank wants to stop."""
    outputs: Sequence[Array] = ()
    """The values of `StepGraph.outputs` for this rank's last mini-batch, if it had one."""


class Step:
    """Runs a `StepGraph`. Its state is the executor's variables, the same on every rank."""

    def __init__(self, graph: StepGraph, executor: Executor, ranks: Ranks) -> None:
        self._graph, self._executor, self._ranks = graph, executor, ranks
        # A node for each, so that its sum can be fed even if two parameters share a gradient.
        gradients = {x: Identity()(gradient) for x, gradient in graph.gradients.items()}
        self._gradients = list(gradients.values())
        statistics = _assignments(graph.statistics)
        updates = _assignments(graph.update(gradients))
        self._whole_step = [Identity()(graph.loss, *statistics, *updates), *graph.outputs]
        self._loss_of_passes = Identity()(graph.loss, *statistics)
        # The first input is there for a graph in which nothing is updated.
        self._update = [Identity()(constant(0), *updates)]

    def run(
        self,
        mini_batches: Iterable[MiniBatch],
        batch: int,
        settings: Feeds,
        wants_to_stop: bool = False,
    ) -> StepResult:
        """Learns from one batch. All ranks must call it together.

        Args:
            mini_batches: This rank's share of the batch, which may be empty.
            batch: The number of examples in the mini-batches of all ranks.
            settings: The feeds of the update, such as the learning rate.
            wants_to_stop: This rank's vote. It travels with the gradients, at no cost of its own.

        Raises:
            RankError: Another rank has failed or ended.
        """
        examples = 0
        outputs: Sequence[Array] = ()
        for mini_batch, following in itertools.pairwise(itertools.chain(mini_batches, [None])):
            assert mini_batch is not None
            if self._ranks.size == 1 and mini_batch.examples == batch:
                loss, *outputs = self._executor.run(
                    self._whole_step, {**mini_batch.feeds, **settings}
                )
                return StepResult(float(loss), wants_to_stop, outputs)
            outputs = self._accumulate(
                mini_batch, batch, is_first=not examples, is_last=following is None
            )
            examples += mini_batch.examples

        sums = self._sums
        if not examples:
            sums.clear()
        sums.votes[...] = wants_to_stop
        if self._ranks.size > 1:
            self._sum_over_ranks(examples / batch)
        gradients = dict(zip(self._gradients, sums.gradients, strict=True))
        self._executor.run(self._update, {**gradients, **settings})
        return StepResult(float(sums.loss), bool(sums.votes), outputs)

    @functools.cached_property
    def _sums(self) -> Sums:
        graph = self._graph
        return Sums([*graph.gradients], [*graph.statistics], graph.loss.dtype, self._ranks)

    @functools.cached_property
    def _passes(self) -> list[Node]:
        return [self._loss_of_passes, *self._sums.deliveries(self._gradients), *self._graph.outputs]

    def _accumulate(
        self, mini_batch: MiniBatch, batch: int, *, is_first: bool, is_last: bool
    ) -> Sequence[Array]:
        """Adds a mini-batch's loss and gradients to the sums, and returns its outputs."""
        sums, weight = self._sums, mini_batch.examples / batch if self._graph.is_mean else 1
        sums.start_pass(weight, is_first=is_first, is_last=is_last)
        try:
            results = self._executor.run(self._passes, mini_batch.feeds)
        finally:
            sums.wait()  # even a rank that has failed must not talk on two threads
        sums.add(sums.loss, results[0])
        return results[len(results) - len(self._graph.outputs) :]

    def _sum_over_ranks(self, share: float) -> None:
        """Also averages the running statistics, each rank's by its share of the batch."""
        statistics = dict(zip(self._graph.statistics, self._sums.statistics, strict=True))
        for variable, total in statistics.items():
            np.multiply(self._executor.variables[variable], share, out=total)
        self._sums.exchange_rest()
        for variable, total in statistics.items():
            self._executor.variables[variable] = total.copy()


def _assignments(new_values: Mapping[Node, Node]) -> list[Node]:
    return [Assign(variable)(value) for variable, value in new_values.items()]
