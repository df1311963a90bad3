"""What ranks read, and when they add up. test_ranks.py has real processes."""

import threading

import numpy as np
import pytest

from convolt.io.npz import StoredRows
from convolt.train import SGD, Trainer, sums, trainer
from convolt.train.ranks import Ranks
from tests.support.reference import normal


class Twins(Ranks):
    """The first of two ranks that get the same examples."""

    size, can_sum_on_a_thread = 2, True

    def __init__(self):
        self.events = []

    def sum(self, values):
        self.events.append(threading.current_thread() is threading.main_thread())
        values *= 2


def deep(layers, x):
    for _ in range(4):
        x = layers.relu(layers.conv(x, 8))
    return layers.dense(x, 3)


def test_buckets_are_summed_while_the_backward_pass_goes_on(monkeypatch):
    monkeypatch.setattr(sums, "_LEAST_BUCKET_BYTES", 2000)
    monkeypatch.setattr(trainer, "world", lambda: ranks)
    ranks, x, y = Twins(), normal(4, 8, 6, 6), np.arange(4) % 3
    alone, shared = (Trainer(deep, x.shape[1:], SGD(0.1), parallel=one) for one in (False, True))
    assert shared.step(np.tile(x, (2, 1, 1, 1)), np.tile(y, 2)) == pytest.approx(alone.step(x, y))
    for name, array in alone.arrays().items():
        np.testing.assert_allclose(shared.arrays()[name], array, 0, 1e-6)
    assert ranks.events == [False] * 4 + [True]

    step = shared._step
    feeds = {shared._x: x, shared._objective.targets[0]: y}
    summaries = step._executor.prepare(step._passes, feeds)[1].summaries()
    steps = "".join(
        "d" if "delivery" in one.operation else "w" * ("weight" in one.operation)
        for one in summaries
    )
    assert steps == "wd" * 5


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_rows_of_an_npz_file_and_their_checksum(tmp_path, save):
    x = normal(11, 3, 5).astype(">f8")
    save(path := tmp_path / "set.npz", y=[1], x=x)
    rows = StoredRows(path, "x")
    np.testing.assert_array_equal([rows[at] for at in range(len(rows))], x)
    rows.verify(map(rows.part_checksum, [range(4), range(4, 4), range(4, 11)]))

    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"not an \.npz file"):
        (rows := StoredRows(path, "x")).verify([rows.part_checksum(range(11))])
