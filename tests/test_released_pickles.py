"""Objects that version 0.1 pickled, each beside the result that it gave then.

The file must never be written again.
"""

import pickle
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose

import convolt.paddle as paddle
from convolt import darknet


@pytest.fixture
def stored():
    return pickle.loads(Path(__file__).with_name("released_0_1.pickle").read_bytes())


def test_a_layer(stored):
    layer, want = stored["layer"]
    assert_allclose(layer(stored["x"]), want, 1e-5, 1e-6)
    assert_allclose(pickle.loads(pickle.dumps(layer))(stored["x"]), want, 1e-5, 1e-6)


def test_a_layer_with_pytorchs_tensors(stored):
    layer, want = stored["gpu layer"]
    assert_allclose(layer(torch.tensor(stored["x"])), want, 1e-5, 1e-6)


def test_a_paddle_model_goes_on_learning(stored):
    (model, optimizer), losses = stored["paddle model"]
    for want in losses:
        loss = model(paddle.to_tensor(stored["x"])).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        assert_allclose(float(loss), want, 1e-4)


def test_a_paddle_program_learns(stored):
    (program, startup, loss), want = stored["paddle program"]
    executor, scope = paddle.static.Executor(), paddle.static.Scope()
    executor.run(startup, scope=scope)
    got = [executor.run(program, {"x": stored["x"]}, [loss], scope=scope)[0].item() for _ in want]
    assert_allclose(got, want, 1e-4)


def test_a_box(stored):
    assert stored["box"] == darknet.Box(0.5, 0.5, 0.25, 0.125)
