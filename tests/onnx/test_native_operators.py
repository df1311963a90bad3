"""What deployed networks do to whole tensors runs in the core, and agrees with the peer."""

import numpy as np
import pytest

import convolt
from tests.support.onnx_files import assert_same_as_peer, save
from tests.support.reference import normal

CONSTANTS = {
    "half": np.float32(0.5),
    "row": normal(24, seed=1),
    "picks": np.array([5, -1, 0, 0, 3]),
    "pads": np.array([0, 0, 2, 1, 0, 0, 3, 2]),
    "patches": np.array([2, 8, 6, 2, 12, 2]),
    "tokens": np.array([8, 72, 8]),
}
BODIES = {
    "where": "c = Greater(x, half) n = Neg(x) y = Where(c, x, n)",
    "mask": "a = LessOrEqual(x, row) b = Less(x, half) c = Or(a, b) y = Cast<to=1>(c)",
    "not": "f = Floor(x) r = Round(x) e = Equal(f, r) n = Not(e) y = Where(n, x, half)",
    "log": "a = Abs(x) l = Log(a) c = Ceil(x) y = Add(l, c)",
    "gather": "y = Gather<axis=2>(x, picks)",
    "reflect": 'y = Pad<mode="reflect">(x, pads)',
    "edge": 'y = Pad<mode="edge">(x, pads)',
}
ONE_INSTRUCTION = {
    "softmax": "y = Softmax(x)",
    "softmax of channels": "y = Softmax<axis=1>(x)",
    "layer norm": "y = LayerNormalization(x, row, row)",
    "unfold": "a = Reshape(x, patches) b = Transpose<perm=[0,3,5,2,4,1]>(a) y = Reshape(b, tokens)",
}


def instructions(folder, body, x, element="float"):
    path = save(folder, f"({element}[2,8,12,24] x) => (y) {{ {body} }}", **CONSTANTS)
    network = convolt.load(path)
    assert_same_as_peer(network, path, x, tolerance=1e-6)
    return network.explain(x)


@pytest.mark.parametrize("name", BODIES)
def test_no_host_call(tmp_path, name):
    found = instructions(tmp_path, BODIES[name], normal(2, 8, 12, 24) * 3)
    assert "numpy" not in {one.algorithm for one in found}


@pytest.mark.parametrize("name", ONE_INSTRUCTION)
def test_one_pass_over_the_tensor(tmp_path, name):
    found = instructions(tmp_path, ONE_INSTRUCTION[name], normal(2, 8, 12, 24) * 3)
    assert [one.algorithm for one in found] == ["map"]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_pixels_are_converted_as_they_are_scaled(tmp_path, dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (2, 8, 12, 24), dtype, True)
    found = instructions(tmp_path, "f = Cast<to=1>(x) y = Mul(f, half)", x, dtype)
    assert [one.algorithm for one in found] == ["map"]


def test_comparisons_and_where_keep_nan_and_infinity_apart(tmp_path):
    text = "(float[?] x, float[?] z) => (y) { c = Less(x, z) y = Where(c, x, z) }"
    values = np.float32([np.nan, np.inf, -np.inf, 0, 1])
    x, z = np.repeat(values, 5), np.tile(values, 5)
    np.testing.assert_array_equal(convolt.load(save(tmp_path, text))(x, z), np.where(x < z, x, z))


def test_log_softmax_leaves_numpy_only_one_number_for_each_row(tmp_path):
    found = instructions(tmp_path, "y = LogSoftmax(x)", normal(2, 8, 12, 24) * 3)
    assert [one.output for one in found if one.algorithm == "numpy"] == [(2, 8, 12, 1)]


def test_softmax_gives_nan_to_no_other_row(tmp_path):
    x = normal(4, 19)
    x[1, 18], x[2, 0] = np.nan, -np.inf
    y = convolt.load(save(tmp_path, "(float[4,19] x) => (y) { y = Softmax(x) }"))(x)
    assert (np.isnan(y).mean(1).tolist(), y[2, 0]) == ([0, 1, 0, 0], 0)


@pytest.mark.parametrize("images", [1, 2])
def test_volumes_with_a_folded_scale_a_residual_and_a_transpose(tmp_path, images):
    text = """(float[n,4,5,6,7] x) => (y) {
        a = Conv<pads=[1,1,1,1,1,1]>(x, w, b) s = Mul(a, scale) r = Add(s, x) c = Relu(r)
        t = ConvTranspose<strides=[2,1,2], pads=[1,0,1,0,1,1], output_padding=[1,0,0]>(c, w, b)
        y = Sigmoid(t)
    }"""
    path = save(tmp_path, text, w=normal(4, 4, 3, 3, 3) / 10, b=normal(4), scale=normal(4, 1, 1, 1))
    assert_same_as_peer(convolt.load(path), path, normal(images, 4, 5, 6, 7))
