"""`--algorithm` reaches the convolutions of every command, and `algorithm` those of a cfg."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from convolt import _core
from convolt.conv.layer import cached_convolution
from convolt.darknet import Network
from tests.support.darknet_files import cfg_text
from tests.support.run_command import run

CONV = "conv filters=6 size=3 pad=1"
LINES = [
    "filter a.png -k box -o b.png",
    "run net.cfg net.weights -i a.png -o b.npz",
    "classify net.cfg net.weights -i a.png",
    "detect yolo.cfg yolo.weights -i a.png",
    "inspect net.cfg",
    "bench net.cfg --seconds 0",
    "train net.cfg data.npz --out run --steps 1",
]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, end in (("yolo", "yolo classes=1"), ("net", "avgpool | softmax")):
        Path(f"{name}.cfg").write_text(cfg_text(f"{CONV} | {end}", "batch=2", (3, 8, 8)))
        Network(f"{name}.cfg").save_weights(f"{name}.weights")
    Image.new("RGB", (8, 8)).save("a.png")
    np.savez("data.npz", x=np.ones((12, 3, 8, 8)), y=np.arange(12) % 6)


@pytest.fixture
def algorithms(monkeypatch):
    """The algorithms that native convolutions are made with."""
    found, make = set(), _core.Convolution

    def noting(problem, algorithm, *others):
        convolution = make(problem, algorithm, *others)
        found.add(algorithm)
        return convolution

    cached_convolution.cache_clear()
    monkeypatch.setattr(_core, "Convolution", noting)
    return found


@pytest.mark.parametrize("line", LINES)
def test_every_command_takes_an_algorithm(line, algorithms):
    status, printed = run(*line.split(), "--algorithm", "fastest")
    assert (status, "'fastest' is not one of" in printed) == (2, True)
    assert run(*line.split(), "--algorithm", "fft")[0] == 0
    assert "fft" in algorithms


def test_a_network_takes_one_for_its_layers_and_its_fused_graph(algorithms):
    x = np.random.default_rng(0).random((1, 3, 8, 8))
    net = Network("net.cfg", algorithm="winograd")
    found = net.forward(x)
    assert algorithms == {"winograd"}
    assert net.fused().explain(x)[0].algorithm.startswith("winograd")
    assert_allclose(found, Network("net.cfg").forward(x), 1e-5)
    with pytest.raises(ValueError, match="algorithm is 'cudnn', expected one of 'auto'"):
        Network("net.cfg", algorithm="cudnn")
