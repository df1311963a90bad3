"""A rewrite never makes a result worse, whatever the constants."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convolt
from tests.support.onnx_files import assert_same_as_peer, save
from tests.support.reference import normal

# Each multiplies two channels by a weight, and gives two filters. The weight is (filter, channel).
LAYERS = {
    "Conv": lambda weight: weight[..., None, None],
    "ConvTranspose": lambda weight: weight.T[..., None, None],
    "MatMul": lambda weight: weight.T,
}


def scaled_layer(folder, layer, function, weight, scales):
    shape = (1, 2) if layer == "MatMul" else (1, 2, 1, 1)
    text = f"(float{list(shape)} x) => (y) {{ a = {layer}(x, w) y = {function}(a, s) }}"
    weight, scales = LAYERS[layer](np.float32(weight)), np.float32(scales).reshape(shape)
    return convolt.load(save(folder, text, w=weight, s=scales)), shape


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("function", "scale", "weight", "x"),
    [
        ("Div", 0, [1.5, -0.5], [3, 1]),
        ("Div", -0.0, [1.5, 0], [3, 1]),
        ("Div", np.inf, [1.5, -0.5], [3, 1]),
        ("Div", 3e38, [1.5, 0.5], [1e30, 1e30]),
        ("Mul", np.inf, [1.5, -0.5], [3, 1]),
        ("Mul", np.nan, [1.5, -0.5], [3, 1]),
        ("Mul", 0, [1.5, -0.5], [np.inf, 1]),
        ("Mul", 1e-25, [1e-25, 0], [1e30, 1]),  # the weight would underflow
        ("Mul", 1e-10, [1e-30, 0.5], [1e30, 1]),  # and here only one of them
        ("Mul", 1e5, [1.5e35, 0.5], [1e-30, 1]),  # or overflow
        ("Mul", 1e12, [0.5, -0.5], [2.0**100, 2.0**100]),  # terms that cancel would overflow
    ],
)
def test_an_extreme_scale_gives_what_it_gives_unfolded(tmp_path, layer, function, scale, weight, x):
    weight, scales, x = np.float32([weight, [0.25, 0]]), np.float32([scale, 2]), np.float32(x)
    network, shape = scaled_layer(tmp_path, layer, function, weight, scales)
    with np.errstate(all="ignore"):
        want = {"Mul": np.multiply, "Div": np.divide}[function]((weight * x).sum(1), scales)
    assert_allclose(network(x.reshape(shape)).ravel(), want, 1e-6)


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(("function", "scales"), [("Mul", [0, -300]), ("Div", [3e-3, 255])])
def test_an_ordinary_scale_is_folded(tmp_path, layer, function, scales):
    """A pruned network has zeros among its weights and its scales."""
    network, shape = scaled_layer(tmp_path, layer, function, [[0.3, 0.7], [0, 1e-40]], scales)
    assert len(network.explain(np.ones(shape, np.float32))) == 1


@pytest.mark.parametrize("taps", [3, 5, 7])
@pytest.mark.parametrize("function", ["Div", "Mul"])
def test_a_count_stays_exact_before_it_is_scaled(tmp_path, taps, function):
    text = f"(float[1, 1, 9, 9] x) => (y) {{ a = Conv(x, w) y = {function}(a, s) }}"
    count = np.float32(taps**2)
    scale = count if function == "Div" else 1 / count
    network = convolt.load(save(tmp_path, text, w=np.ones((1, 1, taps, taps), "f"), s=scale))
    for level in range(1, 20):
        want = level if function == "Div" else level * count * scale
        assert_array_equal(network(np.full((1, 1, 9, 9), level, np.float32)), want)


def test_an_epsilon_after_an_exact_sum_is_not_lost(tmp_path):
    text = "(float[1, 1, 1, 2] x) => (y) { a = Conv(x, w) y = Add(a, e) }"
    network = convolt.load(save(tmp_path, text, w=np.float32([[[[1, -1]]]]), e=np.float32(1e-12)))
    assert network(np.full((1, 1, 1, 2), 200, np.float32)).item() == np.float32(1e-12)


def test_a_huge_shift_comes_after_the_sum(tmp_path):
    """Each term alone is too small to move it."""
    text = "(float[1, 64] x) => (y) { a = MatMul(x, w) y = Add(a, s) }"
    network = convolt.load(save(tmp_path, text, w=np.full((64, 1), 0.5, "f"), s=np.float32(2**25)))
    assert network(np.ones((1, 64), np.float32)).item() == 2**25 + 32


def test_padding_may_be_all_that_a_layer_reads(tmp_path):
    text = "(float[1, 1, h, 3] x) => (y) { a = Pad(x, pads) y = Conv(a, w, b) }"
    constants = {"pads": [0, 0, 2, 1] * 2, "w": normal(1, 1, 3, 3), "b": np.float32([2])}
    network = convolt.load(save(tmp_path, text, **constants))
    assert_array_equal(network(np.ones((1, 1, 0, 3), np.float32)), np.full((1, 1, 2, 3), 2))
    assert len(network.explain(normal(1, 1, 4, 3))) == 1


@pytest.mark.parametrize("declared", ["[]", "[n, m]", "[3, 2]"])
@pytest.mark.parametrize("rank", [0, 1, 2, 4])
@pytest.mark.parametrize(
    ("body", "number"),
    [
        ("y = Max(x, c)", 0),
        ("y = Max(c, x)", 0),
        ("a = Relu(x) y = Min(a, c)", 6),
        ("a = Add(x, c) b = Clip(a, zero, six) d = Mul(x, b) y = Div(d, six)", 3),
        ("a = Add(x, three) b = Clip(a, zero, six) d = Mul(x, b) y = Div(d, c)", 6),
        ("a = Div(x, root) b = Erf(a) d = Add(b, one) e = Mul(x, d) y = Mul(e, c)", 0.5),
        ("y = Pow(x, c)", 2),
        ("a = MatMul(x, w) y = Mul(a, c)", 0.3),
        ("a = MatMul(x, w) y = Add(c, a)", 0.3),
    ],
)
def test_a_dropped_constant_still_broadcasts(tmp_path, body, number, rank, declared):
    numbers = {"zero": 0, "one": 1, "three": 3, "six": 6, "root": 2**0.5, "w": normal(2, 2)}
    constants = {name: np.float32(value) for name, value in numbers.items() if name in body}
    text = f"(float{declared} x) => (y) {{ {body} }}"
    path = save(tmp_path, text, c=np.full((1,) * rank, number, np.float32), **constants)
    network, x = convolt.load(path), normal(3, 2) * 4
    assert network(x).shape == np.broadcast_shapes(x.shape, (1,) * rank)
    assert_same_as_peer(network, path, x)


def test_a_constant_that_is_only_near_an_activations_own_is_kept(tmp_path):
    bound = np.nextafter(np.float32(6), 7)
    text = "(float[1] x) => (y) { a = Relu(x) y = Min(a, c) }"
    assert convolt.load(save(tmp_path, text, c=bound))(np.float32([9])) == bound

    text = "(double[1] x) => (y) { a = Add(x, t) b = Clip(a, z, s) d = Mul(x, b) y = Mul(d, c) }"
    sixth = float(np.float32(1 / 6))
    network = convolt.load(save(tmp_path, text, t=3.0, z=0.0, s=6.0, c=sixth))
    assert_allclose(network([1.0]), 4 * sixth, 1e-15)


def test_celu_with_a_negative_alpha(tmp_path):
    path = save(tmp_path, "(float[9] x) => (y) { y = Celu<alpha = -2.0>(x) }")
    x = normal(9)
    assert_allclose(convolt.load(path)(x), np.where(x > 0, x, -2 * np.expm1(x / -2)), 1e-6)
