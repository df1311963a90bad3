"""Training on the graph, step by step beside PyTorch, and checkpoints."""

import functools
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

from convolt import ShapeError
from convolt.train import SGD, Adam, Trainer, schedules
from tests.support.paths import ROOT
from tests.support.reference import normal

X, Y = normal(40, 3, 8, 8, dtype=np.float64), np.arange(40) % 5


def network(layers, x, dropout=0.0):
    x = layers.relu(layers.batch_norm(layers.conv(x, 6, bias=False)))
    x = layers.activation(layers.conv(layers.max_pool(x), 8, 2, padding=0, groups=2), "gelu")
    return layers.dense(layers.dropout(layers.average_pool(x, 2, 1), dropout), 5)


def twin(trainer):
    model = nn.Sequential(
        *(nn.Conv2d(3, 6, 3, padding=1, bias=False), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(
            nn.Conv2d(6, 8, 2, groups=2),
            nn.GELU(),
            nn.AvgPool2d(2, 1),
            nn.Flatten(),
            nn.Linear(32, 5),
        ),
    ).double()
    arrays = [array for name, array in trainer.arrays().items() if name.startswith("parameters/")]
    for parameter, array in zip(model.parameters(), arrays, strict=True):
        parameter.data = torch.from_numpy(array)
    return model


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (SGD, torch.optim.SGD, {}),
        (SGD, torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.01}),
        (SGD, torch.optim.SGD, {"momentum": 0.8, "nesterov": True}),
        (Adam, torch.optim.Adam, {"betas": (0.8, 0.99), "weight_decay": 0.01}),
        (functools.partial(Adam, decoupled=True), torch.optim.AdamW, {"weight_decay": 0.1}),
    ],
)
def test_steps_match_pytorch(ours, theirs, options):
    trainer = Trainer(network, X.shape[1:], ours(schedules.cosine(0.05, 6), **options), dtype=float)
    model = twin(trainer)
    optimizer = theirs(model.parameters(), 0.05, **options)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 6)
    for size in (40, 17, 40, 8, 40):
        loss = nn.functional.cross_entropy(model(torch.tensor(X[:size])), torch.tensor(Y[:size]))
        assert trainer.step(X[:size], Y[:size]) == pytest.approx(loss.item(), 1e-9)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    want = model.eval()(torch.tensor(X)).detach().numpy()
    np.testing.assert_allclose(trainer.predict(X, batch=16), want, atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "theirs"),
    [("squared_error", nn.MSELoss()), ("binary_cross_entropy", nn.BCEWithLogitsLoss())],
)
def test_other_losses_match_pytorch(loss, theirs):
    trainer, targets = Trainer(network, X.shape[1:], SGD(0.1), loss=loss, dtype=float), np.eye(5)[Y]
    want = theirs(twin(trainer)(torch.tensor(X)), torch.tensor(targets)).item()
    assert trainer.step(X, targets) == pytest.approx(want, 1e-9)


def test_each_pixel_may_have_a_class():
    def segment(layers, x):
        return layers.conv(layers.concat(x, layers.relu(layers.conv(x, 8))), 2, 1)

    trainer = Trainer(segment, X.shape[1:], Adam(0.05))
    trainer.fit(X, X[:, 0] > 0, steps=60)
    assert np.mean(trainer.predict(X).argmax(1) == (X[:, 0] > 0)) > 0.97


def test_dropout_zeroes_its_share_anew_on_each_step():
    trainer = Trainer(
        lambda layers, x: layers.dropout(x, 0.25), [999], SGD(0), loss="squared_error"
    )
    ones = np.ones((100, 999))
    found = [trainer.step(ones, 0 * ones) for _ in range(3)]
    assert found == pytest.approx([1 / 0.75] * 3, 0.01)
    assert len(set(found)) == 3
    np.testing.assert_array_equal(trainer.predict(ones), ones)


def test_schedules():
    def rates(schedule):
        return pytest.approx([schedule(step) for step in range(5)])

    assert rates(schedules.stepwise(1, [1, 3], 0.5)) == [1, 0.5, 0.5, 0.25, 0.25]
    assert rates(schedules.exponential(1, 0.25, 2)) == [1, 0.5, 0.25, 0.125, 0.0625]
    assert rates(schedules.warmed_up(schedules.cosine(3, 2, 1), 2)) == [1.5, 2, 1, 1, 1]


def new_trainer(seed=1, optimizer=Adam):
    build = functools.partial(network, dropout=0.3)
    return Trainer(build, X.shape[1:], optimizer(schedules.cosine(0.01, 12)), seed=seed)


def test_a_resumed_run_continues_bit_for_bit(tmp_path, set_threads):
    unbroken, broken, resumed = new_trainer(), new_trainer(), new_trainer(seed=2)
    want = unbroken.fit(X, Y, steps=12, batch=12)
    seen = []
    broken.fit(X, Y, steps=5, batch=12, callback=lambda *report: seen.append(report))
    broken.save(tmp_path / "middle")
    set_threads(1)
    resumed.restore(tmp_path / "middle")
    assert seen == list(enumerate(want[:5], 1))
    assert resumed.fit(X, Y, steps=12, batch=12) == want[5:]
    for name, trainer in (("a", unbroken), ("b", resumed)):
        trainer.save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_version_1_has_these_names(tmp_path):
    arrays = {
        "seed": np.array(4),
        "step": np.array(7),
        "parameters/dense1.weight": np.float32([[2, 3]]),
        "optimizer/dense1.weight.velocity": np.float32([[1, 0]]),
    }
    safetensors.numpy.save_file(arrays, tmp_path / "old", {"convolt-checkpoint": "1"})
    optimizer = SGD(1, momentum=0.5)
    trainer = Trainer(lambda layers, x: layers.dense(x, 1, bias=False), [2], optimizer)
    trainer.restore(tmp_path / "old")
    trainer.step([[1, 1]], [0])
    assert (trainer.steps, trainer.predict([[1, 10]]).item()) == (8, 31.5)


def test_a_failed_write_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    trainer, path = new_trainer(), tmp_path / "run.safetensors"
    trainer.save(path)
    before = path.read_bytes()
    trainer.step(X, Y)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"cannot write .*run\.safetensors: No space left"):
        trainer.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def rewrite(path, changes, version="1"):
    arrays = safetensors.numpy.load(path.read_bytes()) | changes
    safetensors.numpy.save_file(arrays, path, version and {"convolt-checkpoint": version})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: os.truncate(path, path.stat().st_size - 1), "it is damaged"),
        (lambda path: path.write_text("text"), "not a checkpoint"),
        (lambda path: rewrite(path, {}, None), "not a convolt checkpoint"),
        (lambda path: rewrite(path, {}, "2"), "version 2, expected 1"),
        (
            lambda path: new_trainer(optimizer=SGD).save(path),
            "it lacks 'optimizer/dense1.bias.mean'",
        ),
        (lambda path: rewrite(path, {"more": X}), "there is no 'more'"),
        (lambda path: rewrite(path, {"step": Y}), r"'step' is int64 \(40,\), expected int64 \(\)"),
    ],
)
def test_a_wrong_checkpoint_is_named_and_changes_nothing(tmp_path, spoil, message):
    trainer, path = new_trainer(), tmp_path / "run.safetensors"
    new_trainer(seed=2).save(path)
    spoil(path)
    with pytest.raises(ValueError, match=rf"run\.safetensors: .*{message}"):
        trainer.restore(path)
    np.testing.assert_equal(trainer.arrays(), new_trainer().arrays())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda trainer: trainer.step(X, Y + 1), ValueError, "y holds 5, expected classes from 0"),
        (lambda trainer: trainer.step(X, Y / 2), ValueError, "y holds 0.5"),
        (lambda trainer: trainer.step(X, Y[1:]), ShapeError, "the same number of examples"),
        (lambda trainer: trainer.step(X, Y[:, None]), ShapeError, r"y has shape \(40, 1\)"),
        (lambda trainer: trainer.step(X[:, :2], Y), ShapeError, r"expected \(\?, 3, 8, 8\)"),
        (lambda trainer: trainer.fit(X, Y, steps=3, batch=0), ValueError, "batch is 0"),
        (lambda trainer: trainer.restore("none"), FileNotFoundError, "none"),
        (lambda _: SGD(math.nan), ValueError, "the rate is nan"),
        (lambda _: SGD(0.1, nesterov=True), ValueError, "no momentum"),
        (lambda _: Adam(0.1, betas=(0.9, 1)), ValueError, "a beta is 1, expected .* below 1"),
        (lambda _: Trainer(network, (3, 8, 8), SGD(1), loss="hinge"), ValueError, "loss is"),
    ],
)
def test_bad_input_is_named_and_takes_no_step(call, error, message):
    trainer = new_trainer()
    with pytest.raises(error, match=message):
        call(trainer)
    assert trainer.steps == 0


def test_the_example_learns_the_digits():
    example = ROOT / "examples/train_digits.py"
    last = subprocess.check_output([sys.executable, example], text=True).splitlines()[-1]
    assert float(last.split("%")[0]) >= 97


@pytest.mark.parametrize("name", ["seed", "step"])
def test_a_negative_count_is_refused(name):
    trainer = Trainer(lambda layers, x: layers.dense(x, 2), (3,), SGD(0.1))
    with pytest.raises(ValueError, match=f"'{name}' is -1, expected 0 to"):
        trainer.assign({name: np.int64(-1)})
