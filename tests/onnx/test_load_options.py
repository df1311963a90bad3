"""Bytes, metadata, cuts, threads and optional inputs."""

import copy
import functools
import pickle

import numpy as np
import onnx
import pytest

import convolt
from tests.support.darknet_files import write_cfg
from tests.support.onnx_files import model
from tests.support.reference import normal

assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6)
X, W = normal(1, 3, 8, 8), normal(3, 3, 1, 1)
CUT = """(float[1,3,8,8] x, bfloat16 odd) => (y) {
    a = far.Before(odd) c = Conv(x, w) r = Relu(c) s = Add(r, x) i = ArgMax<axis=1>(s)
    n = Neg(i) m = Add(s, a) y = far.After<names=["p"]>(m)
}"""


def load(text, **options):
    return convolt.load(model(text, w=W).SerializeToString(), **options)


def test_bytes_hold_a_model_or_a_path_and_metadata_survives(tmp_path):
    parsed = model("(float[2] x) => (y) { y = Neg(x) }")
    onnx.helper.set_model_props(parsed, {"names": "{0: 'é'}"})
    onnx.save(parsed, tmp_path / "m.onnx")
    for source in (
        parsed.SerializeToString(),
        bytearray(parsed.SerializeToString()),
        bytes(tmp_path / "m.onnx"),
    ):
        network = pickle.loads(pickle.dumps(convolt.load(source)))
        assert network.metadata == {"names": "{0: 'é'}"}
        assert network({"x": [1.0, 2.0]}).tolist() == [-1, -2]


def test_what_lies_outside_a_cut_need_not_be_supported():
    network = load(CUT, outputs=["r", "c"])
    assert list(network.inputs) == ["x"]
    assert_close(network(X)["c"], convolt.conv2d(X, W))


def test_a_cut_begins_at_any_tensor_and_keeps_the_inputs_that_it_needs():
    network = load(CUT, inputs="c", outputs="s")
    assert network.inputs == {"c": (np.float32, X.shape), "x": (np.float32, X.shape)}
    assert_close(network(-X, X), np.maximum(-X, 0) + X)
    assert load(CUT, inputs="i", outputs="n").inputs == {"i": (np.int64, (1, 1, 8, 8))}
    assert load(CUT, inputs=["a", "s"], outputs="m").inputs["a"] == (np.float32, None)
    assert_close(load(CUT, inputs="w", outputs="c")(2 * W, X), convolt.conv2d(X, 2 * W))


def test_a_wrong_name_is_refused_with_similar_ones():
    with pytest.raises(ValueError, match="no tensor is named 'od'; similar names are 'odd'"):
        load(CUT, outputs="od")
    with pytest.raises(ValueError, match="each once"):
        load(CUT, outputs=["c", "c"])


def test_everything_that_is_lacking_is_named_at_once():
    lacking = "operators: far.After, far.Before; unsupported attributes: Relu.odd; "
    lacking += "unsupported dtypes: bfloat16"
    with pytest.raises(ValueError, match=f"unsupported {lacking}$"):
        load(CUT.replace("Relu(", "Relu<odd=1>("))


def test_a_cfg_is_cut_at_its_layers(tmp_path):
    cfg = write_cfg(tmp_path, "conv filters=2 size=3 | max size=2 stride=2 | conv filters=3 size=1")
    convolt.darknet.Network(cfg).save_weights(weights := tmp_path / "net.weights")
    whole, front = convolt.load(cfg, weights), convolt.load(cfg, weights, outputs="maxpool_1")
    x = normal(1, *whole.inputs["input"].shape[1:])
    assert_close(convolt.load(cfg, weights, inputs="maxpool_1")(front(x)), whole(x))
    with pytest.raises(
        ValueError, match="no layer is named 'pool'; names are like 'convolutional_2'"
    ):
        convolt.load(cfg, weights, outputs="pool")


def test_an_initializer_that_is_an_input_may_be_fed():
    loaded = load("(float[1,3,8,8] x, float[3,3,1,1] w) => (y) { c = Conv(x, w) y = Add(c, c) }")
    for network in loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded)):
        assert (list(network.inputs), list(network.optional_inputs)) == (["x"], ["w"])
        for weight in -W, 3 * W:
            assert_close(network(X, w=weight), 2 * convolt.conv2d(X, weight))
        assert_close(network(X), 2 * convolt.conv2d(X, W))


def test_a_fixed_size_says_how_to_export_again():
    network = load("(float[1,3,8,8] x) => (y) { y = Conv(x, w) }")
    for shape in (2, 3, 8, 8), (1, 3, 9, 8):
        with pytest.raises(convolt.ShapeError, match=r"expected \(1, 3, 8, 8\); .* dynamic_axes"):
            network(normal(*shape))
    with pytest.raises(convolt.ShapeError, match=r"expected \(1, 3, 8, 8\)$"):
        network(normal(1, 8, 8, 3))


def test_a_network_has_its_own_number_of_threads(fresh_python, tmp_path):
    onnx.save(
        model("(float[1,64,99,99] x) => (y) { y = Conv(x, w) }", w=normal(64, 64, 3, 3)),
        path := tmp_path / "m.onnx",
    )
    counts = fresh_python(
        f"""
        import os, pickle, numpy, convolt
        for threads in 1, 3, None:
            network = pickle.loads(pickle.dumps(convolt.load({str(path)!r}, threads=threads)))
            network(numpy.ones((1, 64, 99, 99), "f"))
            print(len(os.listdir("/proc/self/task")))
        """,
        CONVOLT_NUM_THREADS="5",
    )
    assert counts.split() == ["1", "3", "5"]
    with pytest.raises(ValueError, match="threads is 0"):
        convolt.load(path, threads=0)
