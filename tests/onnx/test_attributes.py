"""Operators with random attributes, and those of older opsets, beside ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import convolt
from tests.support.onnx_files import assert_same_as_peer, save
from tests.support.reference import normal


def pairs(*values):
    return st.lists(st.sampled_from(values), min_size=2, max_size=2)


def compare(folder, node, attributes, x, opset=21, **constants):
    listed = ", ".join(f"{key}={value!r}".replace("'", '"') for key, value in attributes.items())
    call = node.replace("(", f"<{listed}>(")
    path = save(folder, f"(float[?,?,?,?] x) => (y) {{ y = {call} }}", opset, **constants)
    assert_same_as_peer(convolt.load(path), path, x, tolerance=2e-5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
@given(data=st.data(), size=pairs(7, 8, 9, 16), kernel=pairs(1, 2, 3, 4), strides=pairs(1, 2, 3))
def test_pooling_with_any_window(folder, operator, data, size, kernel, strides):
    attributes = {"kernel_shape": kernel, "strides": strides}
    if operator == "AveragePool":
        attributes["count_include_pad"] = data.draw(st.integers(0, 1))
    if data.draw(st.integers(0, 3)):
        attributes["pads"] = [data.draw(st.integers(0, taps - 1)) for taps in kernel * 2]
        attributes["ceil_mode"] = data.draw(st.integers(0, 1))
        attributes["dilations"] = data.draw(pairs(1, 1, 2))
    else:
        assume(all(np.array(strides) <= kernel))  # or else the peer pads by a negative number
        attributes["auto_pad"] = data.draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    compare(folder, f"{operator}(x)", attributes, normal(2, 19, *size))


@given(data=st.data(), kernel=pairs(1, 2, 3, 4), strides=pairs(1, 2, 3), dilations=pairs(1, 1, 2))
def test_transposed_convolution_with_any_window(folder, data, kernel, strides, dilations):
    groups = data.draw(st.sampled_from([1, 2, 6]))
    attributes = {"strides": strides, "dilations": dilations, "group": groups}
    attributes["pads"] = data.draw(pairs(0, 1, 2)) + data.draw(pairs(0, 1, 2))
    attributes["output_padding"] = [data.draw(st.integers(0, step - 1)) for step in strides]
    constants = {"w": normal(6, 18 // groups, *kernel), "b": normal(18)}
    compare(folder, "ConvTranspose(x, w, b)", attributes, normal(2, 6, 5, 8), **constants)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@given(
    size=pairs(2, 5, 8, 12),
    scales=pairs(0.5, 0.75, 1.25, 1.5, 2, 4),
    by_size=st.booleans(),
    coordinates=st.sampled_from(
        ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    ),
    rounding=st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
)
def test_resizing_by_any_rule(folder, mode, size, scales, by_size, coordinates, rounding):
    x, scales = normal(2, 5, *size), np.float32([1, 1, *scales])
    sizes = np.int64(x.shape * scales)
    assume(np.all(sizes[2:] > 1) and np.any(sizes != x.shape))  # the peer would skip the node
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    node = "Resize(x, , , given)" if by_size else "Resize(x, , given)"
    compare(folder, node, attributes | {"mode": mode}, x, given=sizes if by_size else scales)


@pytest.mark.parametrize(
    ("opset", "node", "attributes", "constants"),
    [
        (7, "Upsample(x)", {"scales": [1.0, 1.0, 2.0, 3.0]}, {}),
        (9, "Upsample(x, s)", {"mode": "linear"}, {"s": np.float32([1, 1, 2, 3])}),
        (9, "Slice(x)", {"starts": [1, -4], "ends": [99, -1], "axes": [1, 3]}, {}),
        (9, "Pad(x)", {"pads": [0, 0, 1, 2, 0, 0, 3, 0], "value": 1.5}, {}),
        (9, "Clip(x)", {"min": -0.5}, {}),
        (10, "Resize(x, s)", {"mode": "nearest"}, {"s": np.float32([1, 1, 1.5, 0.6])}),
        (11, "Softmax(x)", {"axis": 2}, {}),
        (11, "ReduceSum(x)", {"axes": [1, -1], "keepdims": 0}, {}),
        (12, "Unsqueeze(x)", {"axes": [0, 5]}, {}),
        (17, "ReduceMean(x)", {"axes": [2, 3]}, {}),
    ],
)
def test_what_older_opsets_spell_differently(folder, opset, node, attributes, constants):
    compare(folder, node, attributes, normal(2, 6, 5, 7), opset, **constants)
