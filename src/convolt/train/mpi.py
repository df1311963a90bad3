"""Ranks on MPI.

Before every collective, the ranks exchange their status: working, failed or ended. A rank that
fails or ends joins the next such exchange to say so, so that no other waits for its data for ever.
"""

import atexit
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
from convolt.io.system import allowed_cpus
from convolt.threads import get_num_threads, set_num_threads
from convolt.train.ranks import PATIENCE_SECONDS, Ranks, Value

_WORKING, _FAILED, _ENDED = range(3)
# 64 MB of float32: far past what latency matters for, and a bound on MPI's own buffers.
_MAX_ELEMENTS = 1 << 24


class MpiRanks(Ranks):
    """All processes of `MPI.COMM_WORLD`."""

    def __init__(self) -> None:
        # Its own communicator, so that a program's own messages never meet ours.
        self._communicator = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        self.rank, self.size = self._communicator.rank, self._communicator.size
        self.can_sum_on_a_thread = MPI.Query_thread() >= MPI.THREAD_SERIALIZED
        self._failure: str | None = None
        self._divide_cores()
        atexit.register(self._exchange_status, _ENDED, "it ended before the others")

    def sum(self, values: Array) -> None:
        self._check_others()
        for first in range(0, values.size, _MAX_ELEMENTS):
            self._communicator.Allreduce(MPI.IN_PLACE, values[first : first + _MAX_ELEMENTS])

    def gathered(self, value: Value) -> list[Value]:
        self._check_others()
        return self._communicator.allgather(value)

    def on_rank_zero(self, action: Callable[[], Value]) -> Value:
        outcome: Any = None
        try:
            if self.rank == 0:
                outcome = action()
        except (ValueError, OSError) as error:
            outcome = error
        self._check_others()
        outcome = self._communicator.bcast(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    def fail(self, message: str) -> None:
        self._exchange_status(_FAILED, message)

    def _divide_cores(self) -> None:
        """Divides the cores among the ranks that may run on them, which a launcher can limit."""
        own = allowed_cpus()
        machine = self._communicator.Split_type(MPI.COMM_TYPE_SHARED)
        assert isinstance(machine, MPI.Intracomm)
        neighbours = machine.allgather(own)
        machine.Free()
        cores = len(own) // sum(bool(own & other) for other in neighbours)
        if quota := _core.cpu_quota(""):
            cores = min(cores, quota // len(neighbours))
        if not os.environ.get("CONVOLT_NUM_THREADS"):
            set_num_threads(min(get_num_threads(), max(cores, 1)))

    def _check_others(self) -> None:
        self._exchange_status(_WORKING, "")
        if self._failure:
            raise RankError(self._failure)

    def _exchange_status(self, status: int, message: str) -> None:
        if self._failure or MPI.Is_finalized():
            return
        statuses, start = np.empty(self.size, np.int8), time.monotonic()
        request = self._communicator.Iallgather(np.array([status], np.int8), statuses)
        while not request.Test():
            waited = time.monotonic() - start
            if status == _FAILED and waited > PATIENCE_SECONDS:
                print(f"rank {self.rank}: {message}", file=sys.stderr, flush=True)
                time.sleep(0.5)  # the launcher drops output that it has not passed on yet
                self._communicator.Abort(1)
            # MPI's own wait spins, on a core that the slowest rank may need. Sleeping for a
            # sixteenth of the time waited so far adds at most that share to the wait.
            time.sleep(min(waited / 16, 0.05))
        if statuses.any():
            messages = self._communicator.allgather(message)
            worst = _FAILED if _FAILED in statuses else _ENDED
            cause = int(np.argmax(statuses == worst))
            self._failure = f"rank {cause}: {messages[cause]}"
            self.reporting_rank = int(np.argmin(statuses))
