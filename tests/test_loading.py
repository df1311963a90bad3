"""`convolt.load`'s options."""

import numpy as np
import pytest

import convolt
from tests.support import darknet_files
from tests.support.onnx_files import assert_same_as_peer, save
from tests.support.reference import assert_close, normal

# Winograd serves the first layer alone, and FFT the first two.
LAYERS = """(float[n, 16, h, w] x) => (y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, small)
    b = Conv<pads = [7, 7, 7, 7]>(a, large)
    y = Conv(b, point)
}"""
EXPECTED = {
    "direct": ["direct", "direct", "direct"],
    "winograd": ["winograd", "direct", "direct"],
    "fft": ["fft", "fft", "direct"],
}


def algorithms(network, x):
    """Without the kernel's name or its tile."""
    kernels = [step.algorithm for step in network.explain(x) if step.operation.startswith("conv")]
    return [next((name for name in EXPECTED if name in one), "direct") for one in kernels]


@pytest.mark.parametrize("algorithm", EXPECTED)
def test_a_forced_algorithm_serves_the_onnx_layers_that_it_can(tmp_path, algorithm):
    weights = {"small": (16, 16, 3, 3), "large": (4, 16, 15, 15), "point": (2, 4, 1, 1)}
    path = save(tmp_path, LAYERS, **{name: normal(*shape) for name, shape in weights.items()})
    network, x = convolt.load(path, algorithm=algorithm), normal(1, 16, 48, 48)
    assert network.algorithm == algorithm
    assert algorithms(network, x) == EXPECTED[algorithm]
    assert_same_as_peer(network, path, x)


@pytest.mark.parametrize("algorithm", EXPECTED)
def test_a_forced_algorithm_serves_the_darknet_layers_that_it_can(tmp_path, algorithm):
    layers = "conv filters=16 size=3 pad=1 | conv filters=4 size=15 pad=1 | conv filters=2 size=1"
    net = darknet_files.network(tmp_path, layers, shape=(16, 24, 24))
    net.save_weights(tmp_path / "net.weights")
    network = convolt.load(tmp_path / "net.cfg", tmp_path / "net.weights", algorithm=algorithm)
    x = darknet_files.images(net)
    assert algorithms(network, x) == EXPECTED[algorithm]
    assert_close(network(x), net.forward(x), np.float32)


@pytest.mark.parametrize("algorithm", ["fastest", "cudnn", None])
def test_a_wrong_algorithm_is_refused_before_the_file_is_read(algorithm):
    with pytest.raises(ValueError, match=r"^algorithm is .* 'auto', 'direct', 'winograd', 'fft'$"):
        convolt.load("absent.onnx", algorithm=algorithm)
