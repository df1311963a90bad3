"""Nothing of a run is lost to a kill, a signal, a full disk or a NaN."""

import resource
import signal
import time

import numpy as np
import pytest

from convolt.io.checkpoints import read_checkpoint
from tests.support.run_command import run
from tests.support.training_processes import (
    NOISY,
    finished,
    kill,
    started,
    wait_for_checkpoint,
    write_run,
)

RANKS = [1, *(pytest.param(count, marks=pytest.mark.toolchains) for count in (2, 3))]


def steps_saved(folder):
    return len(read_checkpoint(folder / "checkpoint.safetensors")["losses"])


def assert_same_run(first, second):
    assert {path.name for path in first.iterdir()} == {path.name for path in second.iterdir()}
    for name in ("final.weights", "checkpoint.safetensors"):
        assert (first / name).read_bytes() == (second / name).read_bytes()


@pytest.mark.parametrize("ranks", RANKS)
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bytes(tmp_path, ranks):
    train, random = write_run(tmp_path), np.random.default_rng(ranks)
    broken, whole = tmp_path / "broken", tmp_path / "whole"
    for attempt in range(5):
        with started(
            *train, broken, "--resume", "--seed", 7, "--save-every", 1, ranks=ranks
        ) as process:
            if attempt:  # the first dies before it has saved anything
                wait_for_checkpoint(process, broken)
            time.sleep(random.uniform(0, 0.1))
            kill(process)
    total = steps_saved(broken) + 5
    assert finished(*train, broken, "--resume", "--steps", total, ranks=ranks)[0] == 0
    assert finished(*train, whole, "--seed", 7, "--steps", total, ranks=ranks)[0] == 0
    assert_same_run(broken, whole)


@pytest.mark.parametrize("ranks", RANKS[:2])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_leaves_a_checkpoint(tmp_path, number, ranks):
    with started(
        *write_run(tmp_path), tmp_path / "run", "--save-every", 10**9, ranks=ranks
    ) as process:
        assert process.stdout.readline().startswith("Examples per class")
        assert process.stdout.readline().startswith("step 100: loss")
        process.send_signal(number)
        printed, _ = process.communicate(timeout=120)
    assert printed.count(f"Stopped after step {steps_saved(tmp_path / 'run'):,},") == 1
    assert ranks > 1 or process.returncode == 128 + number  # a launcher has its own status


def test_a_write_that_fails_keeps_the_last_checkpoint_and_says_so(tmp_path):
    train = *write_run(tmp_path), tmp_path / "run", "--resume", "--steps"
    assert run(*train[1:], 3)[0] == 0
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    status, printed = finished(
        *train, 6, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    )
    assert status == 1
    assert "cannot write" in printed
    assert "File too large" in printed
    assert printed.endswith("checkpoint.safetensors is kept, from step 3\n")
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


@pytest.mark.parametrize("save_every", [1, 5])
def test_a_run_that_diverges_keeps_its_last_finite_checkpoint(tmp_path, save_every):
    net = "batch=10 policy=steps steps=6 scales=1e38"
    _, *train = write_run(tmp_path, "conv filters=6 activation=linear", net)
    status, _ = run(*train, tmp_path / "run", "--steps", 50, "--save-every", save_every)
    assert "lower learning_rate" in status
    assert f"is kept, from step {steps_saved(tmp_path / 'run')}" in status
    arrays = read_checkpoint(tmp_path / "run/checkpoint.safetensors").values()
    assert all(np.isfinite(array).all() for array in arrays)
    assert not (tmp_path / "run/final.weights").exists()


def test_a_folder_with_a_run_is_not_trained_over(tmp_path):
    _, *train = *write_run(tmp_path, net="batch=10 max_batches=4"), tmp_path / "run"
    assert run(*train)[0] == 0
    final = (tmp_path / "run/final.weights").read_bytes()
    assert "already holds a run; add --resume" in run(*train)[0]
    assert "its seed is 0, but --seed is 1" in run(*train, "--resume", "--seed", 1)[0]
    assert "the run has made 4 already" in run(*train, "--resume", "--steps", 2)[0]
    assert run(*train, "--resume")[0] == 0
    write_run(tmp_path, NOISY.replace("filters=6", "filters=7"))
    assert "filters in layer 0 was 6, and is now 7" in run(*train, "--resume")[0]
    forced = run(*train, "--resume", "--accept-changes")[0]
    assert "checkpoint.safetensors: it is of another network" in forced
    (tmp_path / "run/checkpoint.safetensors").write_text("damaged")
    assert "checkpoint.safetensors: this is not a checkpoint" in run(*train, "--resume")[0]
    (tmp_path / "run/checkpoint.safetensors").unlink()
    assert "without a checkpoint" in run(*train, "--resume")[0]
    assert (tmp_path / "run/final.weights").read_bytes() == final


def test_two_runs_cannot_share_a_folder(tmp_path):
    train = *write_run(tmp_path), tmp_path / "run", "--resume"
    with started(*train) as process:
        wait_for_checkpoint(process, tmp_path / "run")
        assert "another run is training into" in run(*train[1:])[0]
