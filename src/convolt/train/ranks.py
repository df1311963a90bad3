"""The processes that share a run. Without a launcher such as mpiexec, there is only this one."""

import contextlib
import functools
import itertools
import math
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from types import TracebackType
from typing import TypeVar

import numpy as np

from convolt.arrays import Array, DType, Shape
from convolt.errors import RankError, needs_extra

Value = TypeVar("Value")

# A rank that failed waits this long for the others to finish their step, and then kills them.
PATIENCE_SECONDS = 10


def launched_ranks(environment: Mapping[str, str]) -> int:
    """How many processes a launcher has started together, going by what it tells each of them."""
    # Set by Open MPI, by MPICH and its kin, and by srun. The first two may start through srun.
    names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
    if _is_in_slurm_shell(environment):
        names.remove("SLURM_STEP_NUM_TASKS")
        # Slurm's PMI-2 sets the first, and MPICH's own launcher the second.
        if "PMI_JOBID" in environment and "MPI_LOCALNRANKS" not in environment:
            names.remove("PMI_SIZE")
    return next((int(environment[name]) for name in names if name in environment), 1)


def _is_in_slurm_shell(environment: Mapping[str, str]) -> bool:
    """`srun --pty` gives task 0 a terminal. What is typed there inherits the number of tasks."""
    has_terminal = "SLURM_PTY_PORT" in environment and environment.get("SLURM_PROCID", "0") == "0"
    # A further srun from that shell hands the port down to tasks that are real ranks.
    is_a_task = environment.get("SLURM_TASK_PID") == str(os.getpid())
    return has_terminal and not is_a_task


_LAUNCHED = launched_ranks(os.environ)


class Ranks:
    """One process alone. All ranks must call `sum`, `gathered` and `by_first` in the same order."""

    rank, size = 0, 1
    first_at_work = 0
    """The one that reports a `RankError`."""

    def share(self, count: int) -> slice:
        """This rank's part of so many items. Parts differ by at most one, and may be empty."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, values: Array) -> None:
        """Adds a flat array up over all ranks, in place."""

    def gathered(self, value: Value) -> list[Value]:
        return [value]

    def by_first(self, action: Callable[[], Value]) -> Value:
        """Only rank 0 acts. All get its result, or its error, which they can then catch alike."""
        return action()

    def fail(self, message: str) -> None:
        """Makes the other ranks raise a `RankError` with this message."""


@functools.cache
def world() -> Ranks:
    """All that the launcher started. The first call starts MPI, and divides the cores."""
    if _LAUNCHED == 1:
        return Ranks()
    try:
        with needs_extra("mpi"):
            from convolt.train.mpi import MpiRanks
    except (ImportError, RuntimeError) as error:  # the latter if mpi4py finds no MPI library
        raise ImportError(f"this is one of {_LAUNCHED} ranks, but {error}") from None
    if (ranks := MpiRanks()).size != _LAUNCHED:
        raise ImportError(
            f"{_LAUNCHED} ranks were launched, but MPI sees {ranks.size}: the launcher does not "
            "belong to the MPI library that mpi4py loaded"
        )
    return ranks


def _on_uncaught_error(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    if not isinstance(error, RankError):
        _show_error(kind, error, trace)
    elif world().rank == world().first_at_work:
        print(error, file=sys.stderr)
    # MPICH's launcher overlooks a rank that dies before it starts MPI, and the others would wait
    # for ever. So this one starts it, unless the others never come.
    signal.alarm(PATIENCE_SECONDS)
    with contextlib.suppress(ImportError):
        ranks = world()
        signal.alarm(0)
        ranks.fail(f"{kind.__name__}: {error}")


_show_error = sys.excepthook
if _LAUNCHED > 1:
    sys.excepthook = _on_uncaught_error


def joined(shapes: Sequence[Shape], dtype: DType) -> tuple[Array, list[Array]]:
    """A flat array of zeros, and its parts in these shapes. One sum then serves them all."""
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    whole = np.zeros(ends[-1], dtype)
    parts = zip(np.split(whole, ends[:-1]), shapes, strict=True)
    return whole, [part.reshape(shape) for part, shape in parts]
