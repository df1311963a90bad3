"""Whether a process is one of several ranks, going by its environment."""

import os

import pytest

from convolt.train.launch import launched_ranks

TASK = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0"
SHELL = f"{TASK} SLURM_PTY_PORT=40000 SLURM_TASK_PID={os.getppid()}"


@pytest.mark.parametrize(
    ("variables", "ranks"),
    [
        pytest.param("SLURM_NTASKS=4", 1, id="a batch script"),
        pytest.param(TASK, 4, id="srun"),
        pytest.param(SHELL, 1, id="a shell"),
        pytest.param(f"{SHELL} PMI_SIZE=4 PMI_JOBID=7.0", 1, id="a shell with PMI-2"),
        pytest.param(f"{SHELL} OMPI_COMM_WORLD_SIZE=2", 2, id="Open MPI in it"),
        pytest.param(f"{SHELL} PMI_SIZE=2", 2, id="MPICH in it"),
        pytest.param(f"{SHELL} PMI_SIZE=2 PMI_JOBID=7.0 MPI_LOCALNRANKS=2", 2, id="with PMI-2"),
        pytest.param(f"{SHELL} SLURM_TASK_PID={os.getpid()}", 4, id="task 0 of srun in it"),
        pytest.param(f"{SHELL} SLURM_PROCID=1", 4, id="task 1 of srun in it"),
    ],
)
def test_an_interactive_slurm_shell_is_one_process_but_launchers_work_in_it(variables, ranks):
    assert launched_ranks(dict(pair.split("=") for pair in variables.split())) == ranks
