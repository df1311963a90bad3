"""Training on several ranks, as real processes under MPICH."""

import os
import signal
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from convolt.io.checkpoints import read_checkpoint
from tests.support.darknet_files import write_cfg
from tests.support.run_command import run
from tests.support.scenes import write_detector_run
from tests.support.training_processes import (
    ISOLATED,
    PLAIN,
    PROGRAMS,
    family,
    finished,
    started,
    wait_for_checkpoint,
    write_run,
)

pytestmark = pytest.mark.toolchains
TRAINER = """
import sys, time
import numpy as np
import convolt
from convolt.train import SGD, Adam, Trainer, world

def plain(layers, x):
    return layers.dense(layers.max_pool(layers.relu(layers.conv(x, 6)), 2), 3)

def noisy(layers, x):
    return plain(layers, layers.dropout(layers.batch_norm(layers.conv(x, 4, bias=False)), 0.3))

random, rank = np.random.default_rng(0), world().rank
x, y = random.standard_normal((40, 2, 6, 6)), random.integers(3, size=40)
"""


def script(folder, code, ranks, **options):
    (folder / "script.py").write_text(TRAINER + textwrap.dedent(code))
    return finished(sys.executable, "script.py", ranks=ranks, cwd=folder, **options)


def assert_alike(first, second):
    got, want = read_checkpoint(first), read_checkpoint(second)
    assert got.keys() == want.keys()
    for name in want:
        assert_allclose(got[name], want[name], 1e-5, 1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("ranks", "net"),
    [(2, "batch=7"), (3, "batch=10 subdivisions=2"), (2, "batch=9 subdivisions=3"), (3, "batch=2")],
)
def test_ranks_give_the_weights_of_one_process_and_can_hand_over_to_it(tmp_path, ranks, net):
    train = write_run(tmp_path, PLAIN, f"{net} learning_rate=0.01")
    _, alone = run(*train[1:], tmp_path / "alone", "--steps", 10)
    status, printed = finished(*train, tmp_path / "shared", "--steps", 10, ranks=ranks)
    assert status == 0
    assert printed.splitlines()[3:] == alone.splitlines()[3:] != []
    paths = [tmp_path / name / "checkpoint.safetensors" for name in ("alone", "shared")]
    assert_alike(*paths)
    assert finished(*train, tmp_path / "alone", "--steps", 14, "--resume", ranks=ranks)[0] == 0
    assert run(*train[1:], tmp_path / "shared", "--steps", 14, "--resume")[0] == 0
    assert_alike(*paths)


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_trainer_gives_the_weights_of_one_process(tmp_path, ranks):
    code = """
        for parallel in (False, True):
            optimizer = SGD(0.05, momentum=0.9)
            trainer = Trainer(plain, (2, 6, 6), optimizer, parallel=parallel, seed=rank * parallel)
            losses = [*trainer.fit(x, y, steps=9, batch=11), trainer.step(x[:2], y[:2])]
            if rank == 0:
                trainer.save(f"{parallel}.safetensors")
                np.save(f"{parallel}.npy", losses)
        trainer.restore("False.safetensors")
        try:
            trainer.restore("missing.safetensors")
        except FileNotFoundError:
            assert len(set(world().gathered(trainer.predict(x).tobytes()))) == 1
    """
    assert script(tmp_path, code, ranks) == (0, "")
    assert_alike(tmp_path / "True.safetensors", tmp_path / "False.safetensors")
    assert_allclose(np.load(tmp_path / "True.npy"), np.load(tmp_path / "False.npy"), 1e-5)


def test_ranks_stay_identical_with_batch_norm_and_dropout(tmp_path):
    code = """
        from convolt.darknet import Network
        from convolt.darknet.sharing import BatchShare

        def distinct(*arrays):
            return len(set(world().gathered(b"".join(one.tobytes() for one in arrays))))

        trainer = Trainer(noisy, (2, 6, 6), Adam(0.01))
        trainer.fit(x, y, steps=10, batch=10)
        assert trainer.arrays()["statistics/norm1.mean"].all()
        net = Network("net.cfg")
        share = BatchShare.of(net.batch, net.subdivisions, world())
        for _ in range(10):
            images = random.standard_normal((10, *net.shape))[share.positions]
            net.train_share(images, np.eye(3)[y[share.positions]], share)
        assert net.layers[0].rolling_mean.all()
        found = [one.buffer(name) for one in net.layers for name in one.parameter_sizes]
        assert distinct(*trainer.arrays().values(), *found) == 1
        assert distinct(net.layers[1].rand[0]) == 3
    """
    write_run(tmp_path)
    assert script(tmp_path, code, 3) == (0, "")


def test_ranks_divide_the_cores(tmp_path):
    code = "print(convolt.get_num_threads(), end='')"
    alone = int(script(tmp_path, code, 1)[1])
    assert script(tmp_path, code, 2) == (0, 2 * str(max(alone // 2, 1)))
    assert script(tmp_path, code, 2, env={"CONVOLT_NUM_THREADS": "5"}) == (0, "55")


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("rank == 1 and 1 / 0", "rank 1: ZeroDivisionError: division by zero"),
        ("rank == 0 and sys.exit()", "rank 0: it ended before the others"),
        ("1 / 0 if rank == 2 else time.sleep(999)", "rank 2: ZeroDivisionError: division by zero"),
    ],
    ids=["an error", "an exit", "an error while others are stuck"],
)
def test_trouble_on_one_rank_ends_all(tmp_path, trouble, message):
    code = f"""
        trainer = Trainer(plain, (2, 6, 6), SGD(0.01))
        trainer.fit(x, y, steps=10**9, callback=lambda step, _: step == 3 and ({trouble}))
    """
    status, printed = script(tmp_path, code, 3)
    assert status != 0
    assert printed.count(message) == 1


def test_an_error_before_mpi_starts_ends_all(tmp_path):
    code = "import os, convolt.train as t; 1 / int(os.environ['PMI_RANK']); t.world().gathered(0)"
    status, printed = finished(sys.executable, "-c", code, ranks=2)
    assert status != 0
    assert "rank 0: ZeroDivisionError" in printed


def test_the_command_gives_one_line_for_any_ranks_error(tmp_path):
    for number in range(8):
        (folder := tmp_path / f"pictures/{number // 4}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(folder / f"{number}.png")
    (tmp_path / "pictures/1/7.png").write_text("not one")
    train = PROGRAMS / "convolt", "train", "net.cfg", "pictures", "--out", "run"
    for layers, message in (
        ("connected output=2 | softmax", "convolt: rank 2: pictures/1/7.png is not a picture"),
        ("lstm", "convolt: net.cfg, line 7: [lstm] is not offered"),
    ):
        write_cfg(tmp_path, layers, "batch=6", (1, 4, 4))
        status, printed = finished(*train, ranks=3, cwd=tmp_path)
        assert (status, printed.count("\n"), printed[: len(message)]) == (1, 1, message)


def test_the_death_of_one_rank_ends_all(tmp_path):
    with started(*write_run(tmp_path), tmp_path / "run", ranks=2) as process:
        wait_for_checkpoint(process, tmp_path / "run")
        os.kill(family(process.pid)[-1], signal.SIGKILL)
        process.communicate(timeout=120)
    assert process.returncode != 0


def test_a_full_disk_ends_all_ranks(tmp_path):
    """The run's folder is a file system with room for one checkpoint."""
    (folder := tmp_path / "run").mkdir()
    train = write_run(tmp_path, "conv filters=30 size=3")
    steps = 'mount -t tmpfs -o size=48k none "$0" && "$@"; ls -A "$0"'
    small = "unshare", "--mount", "--map-root-user", "sh", "-c", steps, folder
    with started(*train, folder, "--save-every", 2, ranks=2, inside=small) as process:
        printed, _ = process.communicate(timeout=120)
    _counts, error, listed = printed.splitlines()
    assert "No space left on device" in error
    assert (error.endswith("is kept, from step 2"), listed) == (True, "checkpoint.safetensors")


@pytest.mark.parametrize(
    ("without", "message"),
    [
        ("mpi4py", "this is one of 2 ranks, but this needs mpi4py, which comes with"),
        ("its launcher", "2 ranks were launched, but MPI sees 1"),
    ],
)
def test_it_refuses_to_train_copies(tmp_path, without, message):
    train = *write_run(tmp_path), tmp_path / "run"
    if without == "mpi4py":
        (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['mpi4py'] = None")
        status, printed = finished(*train, ranks=2, env={"PYTHONPATH": str(tmp_path)})
    else:
        status, printed = finished(*ISOLATED, *train, env={"OMPI_COMM_WORLD_SIZE": "2"})
    assert (status, message in printed) == (1, True)
    assert not (tmp_path / "run").exists()


def test_buckets_that_overlap_the_backward_pass_give_the_same_weights(tmp_path):
    code = """
        def wide(layers, x):
            wide = layers.dense(layers.dense(layers.dense(x, 600), 600), 600)
            return layers.dense(layers.relu(wide), 3)

        for parallel in (False, True):
            trainer = Trainer(wide, (2, 6, 6), SGD(0.01), parallel=parallel)
            trainer.fit(x, y, steps=3, batch=9)
            trainer.step(x[:2], y[:2])  # which leaves one rank without an example
            if rank == 0:
                trainer.save(f"{parallel}.safetensors")
    """
    assert script(tmp_path, code, 3) == (0, "")
    assert_alike(tmp_path / "False.safetensors", tmp_path / "True.safetensors")


def test_ranks_train_and_score_a_detector_as_one_process_does(tmp_path):
    train = write_detector_run(tmp_path, "subdivisions=2 resize_step=8", "random=1")
    train[1].write_text(train[1].read_text().replace("batch_normalize=1", ""))
    assert run(*train, tmp_path / "alone", "--steps", 12)[0] == 0
    assert (
        finished(PROGRAMS / "convolt", *train, tmp_path / "shared", "--steps", 12, ranks=2)[0] == 0
    )
    assert_alike(*(tmp_path / name / "checkpoint.safetensors" for name in ("alone", "shared")))
