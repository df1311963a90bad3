"""Ranks on MPI.

Every exchange starts with a meeting, at which each rank says whether it is still at work. One that
fails or ends comes to the next meeting to say so, and no other is left waiting for its data.
"""

import atexit
import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from convolt import _core
from convolt.arrays import Array
from convolt.errors import RankError
from convolt.threads import get_num_threads, set_num_threads
from convolt.train.ranks import PATIENCE_SECONDS, Ranks, Value

_WORKING, _FAILED, _ENDED = range(3)
# 64 MB of float32: far past what latency matters for, and a bound on MPI's own buffers.
_MAX_CELLS = 1 << 24


class MpiRanks(Ranks):
    def __init__(self) -> None:
        # Its own communicator, so that a program's own messages never meet ours.
        self._all = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        self.rank, self.size = self._all.rank, self._all.size
        self._ending: str | None = None
        self._divide_cores()
        atexit.register(self._meet, _ENDED, "it ended before the others")

    def sum(self, values: Array) -> None:
        self._meet_at_work()
        for first in range(0, values.size, _MAX_CELLS):
            self._all.Allreduce(MPI.IN_PLACE, values[first : first + _MAX_CELLS])

    def gathered(self, value: Value) -> list[Value]:
        self._meet_at_work()
        return self._all.allgather(value)

    def by_first(self, action: Callable[[], Value]) -> Value:
        outcome: Any = None
        try:
            outcome = None if self.rank else action()
        except (ValueError, OSError) as error:
            outcome = error
        self._meet_at_work()
        if isinstance(outcome := self._all.bcast(outcome), Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    def fail(self, message: str) -> None:
        self._meet(_FAILED, message)

    def _divide_cores(self) -> None:
        """Among the ranks that may run on them. A launcher may have bound each to its own."""
        own, machine = os.sched_getaffinity(0), self._all.Split_type(MPI.COMM_TYPE_SHARED)
        assert isinstance(machine, MPI.Intracomm)
        neighbours = machine.allgather(own)
        machine.Free()
        cores = len(own) // sum(bool(own & other) for other in neighbours)
        if quota := _core.cpu_quota(""):
            cores = min(cores, quota // len(neighbours))
        if not os.environ.get("CONVOLT_NUM_THREADS"):
            set_num_threads(min(get_num_threads(), max(cores, 1)))

    def _meet_at_work(self) -> None:
        self._meet(_WORKING, "")
        if self._ending:
            raise RankError(self._ending)

    def _meet(self, state: int, message: str) -> None:
        if self._ending or MPI.Is_finalized():
            return
        states, start = np.empty(self.size, np.int8), time.monotonic()
        request = self._all.Iallgather(np.array([state], np.int8), states)
        while not request.Test():
            waited = time.monotonic() - start
            if waited > (PATIENCE_SECONDS if state == _FAILED else math.inf):
                print(f"rank {self.rank}: {message}", file=sys.stderr, flush=True)
                time.sleep(0.5)  # the launcher drops output that it has not passed on yet
                self._all.Abort(1)
            # MPI's own wait spins, on a core that the slowest rank may need.
            time.sleep(min(waited / 16, 0.05))
        if states.any():
            messages = self._all.allgather(message)
            cause = int(np.argmax(states == (_FAILED if _FAILED in states else _ENDED)))
            self._ending = f"rank {cause}: {messages[cause]}"
            self.first_at_work = int(np.argmin(states))
