"""The onnx package's own test cases for each operator."""

import pickle
import re
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import convolt
from convolt.onnx import OPERATORS
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/networks.md").read_text()
# The documented exclusions, with the message that refuses each.
MESSAGES = {
    "Narrow dtypes": r"dtypes?:? (bfloat16|float[468]\w+|u?int[24])",
    "Text": "dtype string is not supported",
    "Optional values": "maps or optional|operators: Optional",
    "Dropout while training": "dropout in training mode",
}
# These run, and test_more_operators.py checks their values in another way.
OTHER_VALUES = "Bernoulli", "An average beyond the padding"


def supported_cases():
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases()
    # An expanded case spells out an operator in simpler ones, and is not as exact as the operator.
    return [
        case
        for case in found
        if {node.op_type for node in case.model.graph.node} <= OPERATORS
        and "_expanded" not in case.name
    ]


CASES = supported_cases()


def exclusion(case):
    """Why convolt refuses a case, going by the case alone. None if it must pass."""
    graph = case.model.graph
    ports = [*graph.input, *graph.output]
    dtypes = " ".join(
        onnx.TensorProto.DataType.Name(port.type.tensor_type.elem_type) for port in ports
    )
    if any(port.type.HasField("optional_type") for port in ports):
        return "Optional values"
    if re.search(r"BFLOAT16|FLOAT[48]|INT[24]\b", dtypes):
        return "Narrow dtypes"
    if "STRING" in dtypes:
        return "Text"
    if case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name:
        return "Dropout while training"
    if case.name.startswith("test_bernoulli"):
        return "Bernoulli"
    if case.name.endswith("3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"):
        return "An average beyond the padding"
    return None


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def check(case, model, path):
    onnx.save(model, path)
    # By way of a pickle, so that every operator is seen to have a stored form.
    network = pickle.loads(pickle.dumps(convolt.load(path)))
    for inputs, outputs in case.data_sets:
        results = network(*map(as_array, inputs))
        for got, want in zip(results if len(outputs) > 1 else [results], outputs, strict=True):
            pairs = zip(got, want, strict=True) if isinstance(want, list) else [(got, want)]
            for one, other in pairs:
                np.testing.assert_allclose(one, as_array(other), case.rtol, case.atol, strict=True)


def without_shapes(model):
    free = onnx.ModelProto()
    free.CopyFrom(model)
    for value in free.graph.input:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    return free


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_a_case_passes_or_is_refused_as_documented(case, tmp_path):
    path = tmp_path / "case.onnx"
    reason = exclusion(case)
    if reason in OTHER_VALUES:
        with pytest.raises(AssertionError, match="Mismatched elements"):
            list(map(check, [case] * 9, [case.model] * 9, [path] * 9))  # one may match by chance
    elif reason:
        with pytest.raises(ValueError, match=MESSAGES[reason]):
            check(case, case.model, path)
    else:
        check(case, case.model, path)
        check(case, without_shapes(case.model), path)


def test_the_docs_count_the_cases():
    documented = re.findall(r"^\| ([\w -]+) \| (\d+) \|", PAGE, re.MULTILINE)
    counts = Counter(exclusion(case) or "Passed" for case in CASES)
    assert counts == {name: int(count) for name, count in documented}


def test_the_docs_list_every_operator():
    (listed,) = re.findall(r"## Operators\n\n(.*?)\.\n\n", PAGE, re.DOTALL)
    (fused,) = re.findall(r"domain `com.microsoft`: (.*?)\.\n", PAGE, re.DOTALL)
    names = re.findall(r"\w+", listed) + [
        f"com.microsoft.{one}" for one in re.findall(r"\w+", fused)
    ]
    assert names == sorted(OPERATORS)
