"""Finds out whether a launcher such as mpiexec started several ranks, and joins them.

Under such a launcher, importing this module makes an uncaught error on one rank end all of them.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Mapping
from types import TracebackType

from convolt.errors import RankError, needs_extra
from convolt.io.system import set_alarm
from convolt.train.ranks import PATIENCE_SECONDS, Ranks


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


@functools.cache
def world() -> Ranks:
    """The processes that share this run.

    Under a launcher, the first call starts MPI, and divides a machine's cores among its ranks.

    Returns:
        An object whose `rank` is this process's number from 0, and whose `size` is the number of
        processes. Without a launcher they are 0 and 1.

    Raises:
        ImportError: A launcher started several ranks, but mpi4py is missing, or the launcher does
            not belong to the MPI library that it loaded.
    """
    if _LAUNCHED == 1:
        return Ranks()
    try:
        with needs_extra("mpi"):
            from convolt.train.mpi import MpiRanks
    except (ImportError, RuntimeError) as error:  # the latter if mpi4py finds no MPI library
        raise ImportError(f"this is one of {_LAUNCHED} ranks, but {error}") from None
    ranks = MpiRanks()
    if ranks.size != _LAUNCHED:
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
    elif world().rank == world().reporting_rank:
        print(error, file=sys.stderr)
    # MPICH's launcher overlooks a rank that dies before it starts MPI, and the others would wait
    # for ever. So this one starts it, unless the others never come.
    set_alarm(PATIENCE_SECONDS)
    with contextlib.suppress(ImportError):
        ranks = world()
        set_alarm(0)
        ranks.fail(f"{kind.__name__}: {error}")


_show_error = sys.excepthook
if _LAUNCHED > 1:
    sys.excepthook = _on_uncaught_error
