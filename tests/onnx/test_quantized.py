"""Models from ONNX Runtime's quantizer, beside what it computes for them."""

import functools
import io
import itertools
import pickle
import tempfile
import types
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime import quantization
from torch import nn

import convolt
from convolt import _core
from tests.support import reference
from tests.support.onnx_files import one_node
from tests.support.reference import normal

TYPES = {
    "u": quantization.QuantType.QUInt8,
    "s": quantization.QuantType.QInt8,
    "w": quantization.QuantType.QUInt16,
}
X = normal(2, 3, 20, 24)


class Blocks(nn.Module):
    """What classifiers, detectors and U-Nets are made of."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.inverted = nn.Sequential(
            *(nn.Conv2d(16, 40, 1), nn.ReLU6(), nn.Conv2d(40, 40, 3, padding=1, groups=40)),
            *(nn.Hardswish(), nn.Conv2d(40, 16, 1)),
        )
        self.down = nn.Sequential(nn.Conv2d(16, 24, 3, 2, 1, groups=2), nn.SiLU())
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(24, 24, 1), nn.Sigmoid())
        self.up = nn.ConvTranspose2d(24, 8, 2, 2)
        self.mix = nn.Sequential(
            nn.Conv2d(48, 20, 3, padding=1), nn.LeakyReLU(), nn.AvgPool2d(3, 2, 1)
        )
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(600, 10), nn.Softmax(1))

    def forward(self, x):
        x = self.stem(x)
        x = (x + self.inverted(x)).relu()
        low = self.down(x)
        low = low * self.gate(low)
        larger = nn.functional.interpolate(low, scale_factor=2.0)
        mixed = self.mix(torch.cat([x, larger, self.up(low)], 1))
        return mixed, self.head(mixed)


@functools.cache
def exported():
    torch.manual_seed(0)
    file, names = io.BytesIO(), {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Blocks().eval(), (torch.tensor(X),), file, dynamo=False, **names)
    return file.getvalue()


def quantized(form, signs="us", **options):
    """With 7-bit weights, on which ONNX Runtime's own kernels cannot saturate."""
    feeds, source = iter([{"x": X}]), onnx.load_from_string(exported())
    options |= {"weight_type": TYPES[signs[1]], "reduce_range": True}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "net.onnx")
        if form == "dynamic":
            quantization.quantize_dynamic(source, path, **options)
        else:
            reader = types.SimpleNamespace(get_next=lambda: next(feeds, None))
            options |= {"activation_type": TYPES[signs[0]]}
            quantization.quantize_static(
                source, path, reader, quantization.QuantFormat[form], **options
            )
        return path.read_bytes()


def as_written(data, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(data, options)
    names = (one.name for one in session.get_inputs())
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_within_rounding(network, data, x=X):
    """A tie may fall the other way, which moves a few later values by a step."""
    for got, want in zip(network(x), as_written(data, x), strict=True):
        step = max(np.diff(np.unique(want)).min(), np.ptp(want) / 255)
        errors = np.abs(got - want) / step
        assert got.dtype == want.dtype
        assert errors.max() < 4
        assert errors.mean() < 0.25


def float_layers(network):
    return [one for one in network.explain(X) if one.flops and ", to " not in one.operation]


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("signs", ["us", "ss", "uu"])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_static_models(form, signs, per_channel):
    data = quantized(form, signs, per_channel=per_channel)
    network = pickle.loads(pickle.dumps(convolt.load(data)))
    assert_within_rounding(network, data)
    assert_within_rounding(network, data, 3 * X[:1])  # which saturates
    # The quantizer has no operator for a transposed convolution.
    assert len(float_layers(network)) == 4 * (form == "QOperator")


@pytest.mark.parametrize("signs", ["us", "uu"])
def test_dynamic_models(signs):
    data = quantized("dynamic", signs)
    network = convolt.load(data)
    assert_within_rounding(network, data)
    assert_within_rounding(network, data, np.abs(X))
    assert len(float_layers(network)) == 4


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_models_that_its_optimizer_has_saved(form, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "net.onnx")
    onnxruntime.InferenceSession(quantized(form), options)
    data = (tmp_path / "net.onnx").read_bytes()
    assert_within_rounding(convolt.load(data), data)


@pytest.mark.parametrize(
    "extra",
    [
        "AddQDQPairToWeight",
        "DedicatedQDQPair",
        "UseQDQContribOps",
        "ActivationSymmetric",
        "QDQKeepRemovableActivations",
    ],
)
def test_other_ways_to_write_qdq(extra):
    data = quantized("QDQ", "ss", per_channel=True, extra_options={extra: True})
    network = convolt.load(data)
    assert_within_rounding(network, data)
    assert not float_layers(network)


def test_16_bit_activations_run_in_floats():

    data = quantized("QDQ", "ws")
    assert_within_rounding(convolt.load(data), data)


def test_activations_and_residuals_stay_in_their_layers():
    steps = convolt.load(quantized("QDQ", per_channel=True)).explain(X)
    assert sum(one.operation == "conv 1x1, add, to uint8" for one in steps) == 1
    assert not [one for one in steps if "swish" in one.operation or one.algorithm == "numpy"]


def test_the_bits_are_the_same_on_every_instruction_set(fresh_python, tmp_path):
    (tmp_path / "net.onnx").write_bytes(quantized("QDQ", per_channel=True))
    np.save(tmp_path / "x.npy", X)
    code = f"""
        import convolt, numpy, zlib
        network = convolt.load("{tmp_path}/net.onnx")
        print(zlib.crc32(network(numpy.load("{tmp_path}/x.npy"))[0]))
    """
    found = {fresh_python(code, CONVOLT_ISA=isa) for isa in _core.instruction_sets()}
    assert len(found) == 1


@pytest.mark.parametrize(
    ("shape", "weight_shape", "attributes"),
    [
        ((2, 6, 9, 9), (8, 3, 3, 3), {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 2048, 5, 5), (9, 2048, 3, 3), {}),
        ((1, 3 * 901, 4, 4), (3, 901, 3, 3), {"group": 3}),  # no integer kernel serves this one
        ((2, 5, 30), (7, 5, 4), {"dilations": [2]}),
    ],
)
def test_conv_integer_is_exact(shape, weight_shape, attributes):
    rng = np.random.default_rng(0)
    x, weight = (rng.choice(np.uint8([0, 1, 254, 255, 255]), one) for one in (shape, weight_shape))
    inputs = x, weight, np.uint8(3)[...], np.uint8(2)[...]
    planes = (one.reshape(*one.shape[:2], -1, one.shape[-1]).astype(float) for one in (x, weight))
    pads = attributes.get("pads", [0] * 4)
    want = reference.conv2d(
        next(planes) - 3,
        next(planes) - 2,
        groups=attributes.get("group", 1),
        padding=tuple(zip(pads[:2], pads[2:], strict=True)),
        stride=tuple(attributes.get("strides", [1, 1])),
        dilation=(1, *attributes.get("dilations", [1])),
    )
    for constants in (1, 2, 3), (1, 3), ():
        network = convolt.load(one_node("ConvInteger", inputs, constants=constants, **attributes))
        got = network(*(one for at, one in enumerate(inputs) if at not in constants))
        np.testing.assert_array_equal(got.ravel(), want.ravel().astype(np.int32), strict=True)


def test_quantizing_rounds_to_even_and_saturates():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf, 126.5, 127.5])
    for dtype, zero in itertools.product([np.uint8, np.int8], [0, 7]):
        inputs = x, np.float32(1)[...], dtype(zero)[...]
        data = one_node("QuantizeLinear", inputs, opset=21, constants=(1, 2))
        np.testing.assert_array_equal(convolt.load(data)(x), as_written(data, x)[0], strict=True)
