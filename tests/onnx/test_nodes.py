"""The onnx package's own test of each operator, and random attributes beside ONNX Runtime."""

import pickle
import re
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.backend.test.case.node import collect_testcases

import convolt
from convolt.onnx import OPERATORS
from tests.support.onnx_files import assert_same_as_peer, save
from tests.support.paths import ROOT
from tests.support.reference import normal

PAGE = (ROOT / "docs/networks.md").read_text()
# A case may fail only at load or at its first call, and only with one of these messages.
EXCLUSIONS = {
    "Narrow dtypes": r"dtype (bfloat16|float8\w+|float4\w+|u?int[24]) is not supported",
    "Text": "dtype string is not supported",
    "Sequences and optional values": r"only tensors are supported|operators: .*SequenceConstruct",
    "3-D": "it is 3-D",
    "Dropout while training": "dropout in training mode",
}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases()
    # An expanded case spells out an operator in simpler ones, and is not as exact as the operator.
    return [
        case
        for case in found
        if {node.op_type for node in case.model.graph.node} <= OPERATORS
        and "_expanded" not in case.name
    ]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def check(case, model, path):
    onnx.save(model, path)
    # By way of a pickle, so that every operator is seen to have a stored form.
    network = pickle.loads(pickle.dumps(convolt.load(path)))
    for inputs, outputs in case.data_sets:
        results = network(*map(as_array, inputs))
        for got, want in zip(results if len(outputs) > 1 else [results], outputs, strict=True):
            np.testing.assert_allclose(
                got, as_array(want), case.rtol, case.atol, err_msg=case.name, strict=True
            )


def without_shapes(model):
    free = onnx.ModelProto()
    free.CopyFrom(model)
    for value in free.graph.input:
        value.type.tensor_type.ClearField("shape")
    return free


def test_every_node_test_passes_or_is_a_documented_exclusion(cases, tmp_path):
    counts = Counter()
    for case in cases:
        try:
            check(case, case.model, tmp_path / "case.onnx")
        except ValueError as error:
            reasons = [name for name, text in EXCLUSIONS.items() if re.search(text, str(error))]
            counts[reasons[0] if reasons else f"{case.name}: {error}"] += 1
        else:
            check(case, without_shapes(case.model), tmp_path / "case.onnx")
            counts["Passed"] += 1
    documented = re.findall(r"^\| ([\w -]+) \| (\d+) \|", PAGE, re.MULTILINE)
    assert counts == {name: int(count) for name, count in documented}


def test_the_docs_list_every_operator():
    (listed,) = re.findall(r"## Operators\n\n(.*?)\.\n\n", PAGE, re.DOTALL)
    assert re.findall(r"\w+", listed) == sorted(OPERATORS)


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
