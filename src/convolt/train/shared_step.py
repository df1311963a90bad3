"""A trainer's step on several ranks: the gradients, their sum over the ranks, and the update."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.ir.ops.identity import Identity
from convolt.train.ranks import Ranks, joined
from convolt.train.state import State


class SharedStep:
    def __init__(
        self,
        ranks: Ranks,
        state: State,
        loss: Node,
        gradients: Mapping[str, Node],
        observations: Sequence[Node],
        updates: Sequence[Node],
    ) -> None:
        """`observations` assign the running statistics, and `updates` the rest of the state."""
        self._ranks, self._state, self._has_agreed = ranks, state, ranks.size == 1
        self._gradients, self._update = gradients, Identity()(*updates)
        self._fetches = [Identity()(loss, *observations), *gradients.values()]
        self._statistics = [name for name in state.variables if name.startswith("statistics/")]

    def agree(self) -> None:
        """All start from the state of rank 0, even if they were given other seeds."""
        if not self._has_agreed:
            self._state.replace(self._ranks.by_first(self._state.arrays))
            self._has_agreed = True

    @functools.cached_property
    def _sums(self) -> tuple[Array, list[Array]]:
        variables = (self._state.variables[name] for name in [*self._gradients, *self._statistics])
        return joined([(), *(x.sizes for x in variables)], self._fetches[0].dtype)

    def run(self, feeds: Mapping[Node, Array], share: float, rate: Mapping[Node, Array]) -> float:
        """A rank's results count by its share of the batch."""
        (whole, parts), executor = self._sums, self._state.executor
        if share:
            found, arrays = executor.run(self._fetches, feeds), self._state.arrays()
            found += (arrays[name] for name in self._statistics)
            for part, values in zip(parts, found, strict=True):
                np.multiply(values, share, out=part)
        else:
            whole.fill(0)
        self._ranks.sum(whole)
        loss, *sums = parts
        statistics = sums[len(self._gradients) :]
        self._state.replace(dict(zip(self._statistics, map(np.copy, statistics), strict=True)))
        executor.run(
            [self._update], {**dict(zip(self._gradients.values(), sums, strict=False)), **rate}
        )
        return float(loss)
