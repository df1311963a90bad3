"""precision="high", from each way in."""

import pickle

import numpy as np
import pytest
import torch

import convolt
import convolt.torch
from tests.support import reference
from tests.support.onnx_files import one_node
from tests.support.reference import normal
from tests.support.run_command import run

X, WEIGHT = normal(1, 512, 28, 28), normal(256, 512, 1, 1)
WANT = reference.conv2d(X, WEIGHT)
MODEL = one_node("Conv", [X, WEIGHT], constants=[1])
# On some CPUs, 16-bit integers are no faster.
GAINS = convolt.Conv2d(WEIGHT, precision="high").explain(X.shape).kernel == "scaled-int16"


def accelerated(**options):
    layer = torch.nn.Conv2d(512, 256, 1, bias=False).eval()
    layer.weight.data = torch.tensor(WEIGHT)
    with torch.no_grad():
        return convolt.torch.accelerate(layer, **options)(torch.tensor(X)).numpy()


def restored(one):
    return pickle.loads(pickle.dumps(one))


WAYS = {
    "Conv2d": lambda **options: restored(convolt.Conv2d(WEIGHT, **options))(X),
    "Conv1d": lambda **options: convolt.Conv1d(WEIGHT[:, :, 0], **options)(X.reshape(1, 512, -1)),
    "load": lambda **options: restored(convolt.load(MODEL, **options))(X),
    "accelerate": accelerated,
}


@pytest.mark.parametrize("way", WAYS)
def test_it_is_asked_for_and_never_assumed(way):
    def error(**options):
        return np.abs(WAYS[way](**options).reshape(WANT.shape) - WANT).max() / np.abs(WANT).max()

    assert error() < 2e-6
    assert error(precision="highest") < 2e-6
    assert 1e-5 * GAINS < error(precision="high") < 1e-3
    with pytest.raises(ValueError, match=r"precision is 'medium'.*highest.*high"):
        error(precision="medium")


def test_plain_calls_keep_the_bound():
    for function, axes in (convolt.conv2d, (0, 1, 2, 3)), (convolt.conv3d, (0, 1, 2, 3, None)):
        index = tuple(axis if axis is None else slice(None) for axis in axes)
        got = function(X[index], WEIGHT[index], precision="high").reshape(WANT.shape)
        np.testing.assert_allclose(got, WANT, 0, 1e-3 * np.abs(WANT).max())


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_dtypes_stay_as_they_are(dtype):
    layers = (convolt.Conv2d(WEIGHT.astype(dtype), precision=one) for one in ("high", "highest"))
    np.testing.assert_array_equal(*(layer(X.astype(dtype)) for layer in layers))


def test_explain_and_the_commands_show_the_choice(tmp_path):
    network = convolt.load(MODEL).with_precision("high")
    assert network.precision == "high"
    assert any(one.algorithm == "scaled-int16" for one in network.explain(X)) == GAINS
    (tmp_path / "net.onnx").write_bytes(MODEL)
    _, shown = run("inspect", tmp_path / "net.onnx", "--precision", "high")
    assert ("scaled-int16" in shown) == GAINS
