"""What the processes of a run can do together. `mpi.py` has the version for more than one."""

from collections.abc import Callable
from typing import TypeVar

from convolt.arrays import Array

Value = TypeVar("Value")

# A rank that failed waits this long for the others to finish their step, and then kills them.
PATIENCE_SECONDS = 10


class Ranks:
    """The processes that share a run. This class is for one process alone.

    All ranks must call `sum`, `gathered` and `on_rank_zero` in the same order. Each of those raises
    a `RankError` once another rank has failed or ended.

    Attributes:
        rank: The number of this process, from 0.
        size: The number of processes.
        can_sum_on_a_thread: Whether another thread may call `sum`, while this one calls nothing.
        reporting_rank: The one that prints a `RankError`, so that it is printed once.
    """

    rank = 0
    size = 1
    can_sum_on_a_thread = False
    reporting_rank = 0

    def share(self, count: int) -> slice:
        """This rank's part of `count` items. Parts differ by at most one, and may be empty."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, values: Array) -> None:
        """Adds a flat array up over all ranks, in place."""

    def gathered(self, value: Value) -> list[Value]:
        """Every rank's value, in the order of the ranks."""
        return [value]

    def on_rank_zero(self, action: Callable[[], Value]) -> Value:
        """Calls `action` on rank 0. All ranks get its result, or its ValueError or OSError."""
        return action()

    def by_first(self, action: Callable[[], Value]) -> Value:
        """Calls `on_rank_zero`, under the name that earlier programs use."""
        return self.on_rank_zero(action)

    def fail(self, message: str) -> None:
        """Makes the other ranks raise a `RankError` with this message."""
