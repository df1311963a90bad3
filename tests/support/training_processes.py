"""Real processes that train, alone or as ranks."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from tests.support.darknet_files import write_cfg

PROGRAMS = Path(sys.executable).parent
# MPICH's launcher listens on every interface, so it gets a network that has only loopback.
ISOLATED = ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid())]
ISOLATED += ["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]
PLAIN = "crop crop_height=5 crop_width=6 flip=1 | conv filters=6 size=3 activation=leaky"
NOISY = "conv filters=6 size=3 batch_normalize=1 activation=leaky | dropout"


def write_run(folder, layers=NOISY, net="batch=10 learning_rate=0.05"):
    """Gives the words that train on it, up to the name of the run's folder."""
    cfg = write_cfg(folder, f"{layers} | connected output=3 activation=linear | softmax", net)
    random = np.random.default_rng(0)
    labels = random.integers(3, size=50)
    images = random.standard_normal((50, 4, 6, 8)) + labels[:, None, None, None]
    np.savez(folder / "data.npz", x=images, y=labels)
    return [PROGRAMS / "convolt", "train", cfg, folder / "data.npz", "--out"]


@contextlib.contextmanager
def started(*words, ranks=1, inside=(), **options):
    launcher = [*ISOLATED, PROGRAMS / "mpiexec", "-n", ranks] if ranks > 1 else []
    command = list(map(str, [*inside, *launcher, *words]))
    inherited = {key: value for key, value in os.environ.items() if "CONVOLT" not in key}
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    settings["env"] = inherited | options.pop("env", {})
    with subprocess.Popen(command, text=True, **settings, **options) as process:
        try:
            yield process
        finally:
            kill(process)


def finished(*words, **options):
    """The exit status, and what was printed. A hang fails the test."""
    with started(*words, **options) as process:
        printed, _ = process.communicate(timeout=120)
    return process.returncode, printed


def family(number):
    """A process and all below it, the parents first."""
    children = Path(f"/proc/{number}/task/{number}/children").read_text().split()
    return [number, *(one for child in children for one in family(int(child)))]


def kill(process):
    """With all of its ranks, as a power cut would."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for number in reversed(family(process.pid)) if process.poll() is None else ():
            os.kill(number, signal.SIGKILL)
    process.kill()


def wait_for_checkpoint(process, folder):
    """Until a new one is there."""

    def stamp():
        path = folder / "checkpoint.safetensors"
        return path.exists() and path.stat().st_mtime_ns

    before, deadline = stamp(), time.monotonic() + 120
    while stamp() == before:
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)
