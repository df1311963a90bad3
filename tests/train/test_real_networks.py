"""Layers, outputs and losses beyond a classifier's, beside PyTorch; and their export."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

import convolt
from convolt import ShapeError
from convolt.ir.activation import ACTIVATIONS
from convolt.train import SGD, Trainer, functions
from tests.support.onnx_files import peer_results
from tests.support.paths import ROOT
from tests.support.reference import normal

X = normal(5, 4, 6, 7)


def excited(x, weights):
    hidden = functional.linear(x.mean((2, 3)), *weights[:2]).relu()
    return x * functional.linear(hidden, *weights[2:]).sigmoid()[..., None, None]


# Each with PyTorch's form, which takes the input and the parameters.
LAYERS = {
    "nearest": (
        lambda to, x: to.upsample(x, (2, 3)),
        lambda x, _: functional.interpolate(x, None, (2, 3)),
    ),
    "bilinear": (
        lambda to, x: to.upsample(x, 3, "bilinear"),
        lambda x, _: functional.interpolate(x, None, 3, "bilinear"),
    ),
    "transposed": (
        lambda to, x: to.conv_transpose(x, 3),
        lambda x, w: functional.conv_transpose2d(x, *w, 2),
    ),
    "transposed 3x3": (
        lambda to, x: to.conv_transpose(x, 6, 3, groups=2),
        lambda x, w: functional.conv_transpose2d(x, *w, 2, 1, 1, 2),
    ),
    "transposed 1x4": (
        lambda to, x: to.conv_transpose(x, 2, (1, 4), bias=False),
        lambda x, w: functional.conv_transpose2d(x, *w, None, 2, (0, 1), (1, 0)),
    ),
    "excited": (lambda to, x: to.squeeze_and_excite(x, 3), excited),
    "shuffled": (
        lambda to, x: to.reshape(to.transpose(to.reshape(x, (2, 2, -1)), (0, 2, 1, 3)), (4, 6, 7)),
        lambda x, _: functional.channel_shuffle(x, 2),
    ),
    "sliced": (
        lambda to, x: to.slice(to.slice(x, 1, None), None, None, -2, axis=3),
        lambda x, _: x[:, 1:].flip(3)[..., ::2],
    ),
    "functions": (
        lambda _, x: (
            functions.softmax(x) * functions.log(functions.maximum(functions.absolute(x), 0.5))
        ),
        lambda x, _: x.softmax(1) * x.abs().clamp(0.5).log(),
    ),
}


def parameters(trainer):
    return [one for name, one in trainer.arrays().items() if name.startswith("parameters/")]


def assert_exports(trainer, path):
    trainer.export(path)
    onnx.checker.check_model(path, full_check=True)
    want = trainer.predict(X)
    for found in peer_results(path, X), convolt.load(path)(X):
        pairs = zip(
            *(one if isinstance(one, list | tuple) else [one] for one in (found, want)), strict=True
        )
        for got, right in pairs:
            assert_allclose(got, right, 0, 1e-4, strict=True)


@pytest.mark.parametrize("name", LAYERS)
def test_a_step_matches_pytorch_and_the_result_exports(tmp_path, name):
    ours, theirs = LAYERS[name]
    trainer = Trainer(
        lambda to, x: ours(to, to.conv(x, 4)), X.shape[1:], SGD(0.5), loss="squared_error"
    )
    weights = [torch.tensor(one, requires_grad=True) for one in parameters(trainer)]
    output = theirs(functional.conv2d(torch.tensor(X), *weights[:2], padding=1), weights[2:])
    y = normal(*output.shape)
    loss = functional.mse_loss(output, torch.tensor(y))
    loss.backward()
    assert trainer.step(X, y) == pytest.approx(loss.item(), 1e-5)
    for got, weight in zip(parameters(trainer), weights, strict=True):
        assert_allclose(got, (weight - 0.5 * weight.grad).detach(), 0, 1e-5)
    assert_exports(trainer, tmp_path / "net.onnx")


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_other_layer_exports(tmp_path, activation):
    def network(to, x):
        x = to.activation(
            to.batch_norm(to.conv(x, 6, (2, 3), dilation=(1, 2), groups=2)), activation
        )
        x = to.concat(to.max_pool(x, 3, 2, "same"), to.average_pool(x, 3, 2, "same"))
        return to.dense(to.dropout(x, 0.5), 3) + to.dense(to.batch_norm(to.global_average(x)), 3)

    trainer = Trainer(network, X.shape[1:], SGD(0.01))
    trainer.step(X, [0, 1, 2, 0, 1])
    assert_exports(trainer, tmp_path / "net.onnx")


def two_heads(layers, x):
    return layers.dense(x, 3), layers.conv(x, 2)


def test_several_outputs_by_name_or_by_a_function(tmp_path):
    def loss(outputs, targets):
        choice = functions.mean(functions.cross_entropy(outputs[0], targets[0]))
        return choice + functions.squared_error(outputs[1], targets[1])

    y, shape = (np.arange(5) % 3, normal(5, 2, 6, 7)), X.shape[1:]
    named = Trainer(two_heads, shape, SGD(0.1), loss=("cross_entropy", "squared_error"))
    own = Trainer(two_heads, shape, SGD(0.1), loss=loss, target_shape=[(), (2, 6, 7)])
    logits, values = map(torch.tensor, named.predict(X))
    want = functional.cross_entropy(logits, torch.tensor(y[0])) + functional.mse_loss(
        values, torch.tensor(y[1])
    )
    losses = named.fit(X, y, steps=3)
    assert losses[0] == pytest.approx(want.item(), 1e-5)
    assert own.fit(X, y, steps=3) == pytest.approx(losses, 1e-5)
    assert_exports(own, tmp_path / "net.onnx")
    with pytest.raises(ShapeError, match="no tuple of 2 arrays"):
        named.step(X, y[1])
    with pytest.raises(ShapeError, match=r"y has shape \(5, 1, 6, 7\)"):
        own.step(X, (y[0], y[1][:, :1]))


@pytest.mark.parametrize(
    ("network", "options", "error", "message"),
    [
        (two_heads, {"loss": ["squared_error"]}, ValueError, "1 losses for 2 outputs"),
        (two_heads, {"loss": lambda *_: 1.0}, TypeError, "the loss returned 1.0"),
        (two_heads, {"target_shape": (3,)}, ValueError, "only for a loss that is a function"),
        (lambda to, x: to.reshape(x, (5, -1)), {}, ShapeError, "cannot be reshaped"),
        (lambda to, x: to.slice(x, 9, None), {}, ShapeError, "no part of an example"),
        (lambda to, x: to.slice(x, 0, 1, axis=0), {}, ShapeError, "no part of an example"),
        (lambda to, x: to.transpose(x, (1, 0, 2, 3)), {}, ShapeError, "the batch first"),
        (lambda to, x: to.upsample(x, 2, "cubic"), {}, ValueError, "mode is 'cubic'"),
        (lambda to, x: to.conv_transpose(x, 3, groups=2), {}, ShapeError, "3 filters"),
    ],
)
def test_mistakes_are_named(network, options, error, message):
    with pytest.raises(error, match=message):
        Trainer(network, X.shape[1:], SGD(0.1), **options)


@pytest.mark.extended
def test_the_unet_example_learns(tmp_path):
    command = [sys.executable, ROOT / "examples/train_unet.py", tmp_path / "unet.onnx"]
    printed = subprocess.check_output(command, text=True)
    assert float(printed.splitlines()[-1].partition("%")[0]) > 85
    assert convolt.load(tmp_path / "unet.onnx").outputs["output"].shape == (None, 1, 32, 32)
