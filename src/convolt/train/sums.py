"""A batch's gradients, added up over its mini-batches and over the ranks."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from convolt.arrays import Array, DType
from convolt.ir.node import Node
from convolt.ir.ops.host_functions import HostFunction
from convolt.ir.ops.views import reshape
from convolt.train.ranks import Ranks

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

# A smaller exchange is mostly latency, and each bucket interrupts the compiled graph once.
_LEAST_BUCKET_BYTES, _MAX_BUCKETS = 1 << 20, 8


class _Delivery(HostFunction):
    """Hands values out of a run as soon as they exist."""

    foldable: ClassVar[bool] = False


class Sums:
    """All that the ranks add up, as views of one flat array.

    The gradients come in *buckets*, in the order of the backward pass. The ranks exchange each on a
    thread while that pass goes on. The last goes with the statistics, the loss and the votes.
    """

    def __init__(
        self, parameters: Sequence[Node], statistics: Sequence[Node], dtype: DType, ranks: Ranks
    ) -> None:
        shapes = [*(x.sizes for x in (*parameters, *statistics)), (), ()]
        self._starts = list(itertools.accumulate(map(math.prod, shapes), initial=0))
        self._flat, self._ranks = np.zeros(self._starts[-1], dtype), ranks
        parts = np.split(self._flat, self._starts[1:-1])
        *arrays, self.loss, self.votes = map(np.reshape, parts, shapes)
        self.gradients, self.statistics = arrays[: len(parameters)], arrays[len(parameters) :]

        least = max(_LEAST_BUCKET_BYTES // dtype.itemsize, self._flat.size // _MAX_BUCKETS)
        self._firsts = [0]
        """The number of each bucket's first gradient."""
        for index in range(1, len(parameters)):
            if self._starts[index] - self._starts[self._firsts[-1]] >= least:
                self._firsts.append(index)
        self._weight, self._is_first, self._exchanges_early = 1.0, True, False
        self._filled: set[int] = set()
        self._exchanges: list[Future[None]] = []

    def deliveries(self, gradients: Sequence[Node]) -> list[Node]:
        """Nodes that add these to the sums when they are fetched."""
        ends = itertools.pairwise([*self._firsts, len(gradients)])
        return [
            _Delivery(functools.partial(self._deliver, bucket), (self._flat.dtype, ()))(
                *(reshape(one, (-1,)) for one in gradients[first:end])
            )
            for bucket, (first, end) in enumerate(ends)
            if end > first
        ]

    def start_pass(self, weight: float, *, is_first: bool, is_last: bool) -> None:
        """Says how the next mini-batch counts."""
        self._weight, self._is_first = weight, is_first
        self._exchanges_early = is_last and self._ranks.can_sum_on_a_thread
        self._filled, self._exchanges = set(), []

    @np.errstate(all="ignore")  # a diverged run shows in the loss
    def add(self, total: Array, values: Array) -> None:
        if self._is_first:
            np.multiply(values, self._weight, out=total)
        else:
            total += values if self._weight == 1 else values * self._weight

    def clear(self) -> None:
        """For a rank without examples."""
        self._flat.fill(0)
        self._exchanges = []

    def wait(self) -> None:
        """Returns once no exchange is under way, however those have ended."""
        for exchange in self._exchanges:
            exchange.exception()

    def exchange_rest(self) -> None:
        for exchange in self._exchanges:
            exchange.result()
        for bucket in range(len(self._exchanges), len(self._firsts)):
            self._ranks.sum(self._bucket(bucket))

    def _bucket(self, number: int) -> Array:
        edges = [*(self._starts[first] for first in self._firsts), None]
        return self._flat[edges[number] : edges[number + 1]]

    def _deliver(self, bucket: int, *gradients: Array) -> float:
        for total, values in zip(self.gradients[self._firsts[bucket] :], gradients, strict=False):
            self.add(total.reshape(-1), values)
        self._filled.add(bucket)
        # All ranks keep one order, whatever that of their own graphs.
        early = self._filled - {len(self._firsts) - 1} if self._exchanges_early else ()
        while (due := len(self._exchanges)) in early:
            self._exchanges.append(self._thread.submit(self._ranks.sum, self._bucket(due)))
        return 0

    @functools.cached_property
    def _thread(self) -> "ThreadPoolExecutor":
        from concurrent.futures import ThreadPoolExecutor  # it loads slowly, with `logging`

        return ThreadPoolExecutor(1)
