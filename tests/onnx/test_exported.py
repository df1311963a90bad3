"""Whole networks from PyTorch's two exporters, beside ONNX Runtime."""

import math
import subprocess
import sys
import warnings

import onnx
import pytest
import torch
from torch import nn

import convolt
from tests.support import architectures
from tests.support.onnx_files import assert_same_as_peer
from tests.support.paths import ROOT
from tests.support.reference import normal


def upward(channels):
    if channels == 16:
        return nn.Upsample(scale_factor=2, mode="bilinear")
    return nn.Sequential(nn.ConvTranspose2d(channels, channels, 4, 2, 1), nn.GroupNorm(4, channels))


NETWORKS = {
    "squeeze and excitation": lambda: architectures.inverted_residuals(
        [(1, 16, 1, 1, 3), (6, 24, 2, 2, 5)], nn.Hardswish, excites=True
    ),
    "convnext": lambda: architectures.convnext([1, 1], 24),
    "unet": lambda: architectures.unet(8, upward),
    "detector": lambda: architectures.Detector(8, 3),
    "style transfer": lambda: architectures.style_transfer(4, 1),
}
FREE = torch.export.Dim.DYNAMIC
EXPORTERS = {
    "script": {"dynamo": False, "dynamic_axes": {"x": [0, 2, 3]}, "do_constant_folding": False},
    "script, opset 11": {"dynamo": False, "dynamic_axes": {"x": [0, 2, 3]}, "opset_version": 11},
    "dynamo": {"dynamo": True, "dynamic_shapes": [{0: FREE, 2: FREE, 3: FREE}]},
}


@pytest.mark.extended
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", NETWORKS)
def test_an_exported_network_matches_onnx_runtime_at_any_size(name, exporter, tmp_path):
    path = tmp_path / "net.onnx"
    architectures.export(NETWORKS[name], (2, 3, 64, 96), path, **EXPORTERS[exporter])
    network = convolt.load(path)
    for shape in [(2, 3, 64, 96), (1, 3, 160, 128)]:
        assert_same_as_peer(network, path, normal(*shape))
    steps = network.explain(normal(*shape))
    assert all(math.prod(step.output) < 100 for step in steps if step.algorithm == "numpy")


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-2), (torch.float64, 1e-11)])
def test_other_floats_match_pytorch(dtype, tolerance, tmp_path):
    torch.manual_seed(0)
    network, x = architectures.resnet([1, 1]).eval().to(dtype), torch.randn(2, 3, 40, 40).to(dtype)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (x,), tmp_path / "net.onnx", dynamo=False)
    got = torch.from_numpy(convolt.load(tmp_path / "net.onnx")(x.numpy()))
    want = network.double()(x.double())
    assert got.dtype == dtype
    assert (got - want).abs().max() < tolerance * want.abs().max()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_hundred_sizes_leave_memory_flat(tmp_path, fresh_python):
    path = tmp_path / "net.onnx"
    architectures.export(
        lambda: architectures.resnet([1, 1, 1]), (1, 3, 64, 64), path, **EXPORTERS["script"]
    )
    assert onnx.load(path).graph.input[0].type.tensor_type.shape.dim[2].dim_param
    printed = fresh_python(f"""
        import numpy as np, convolt
        network = convolt.load({str(path)!r})
        sizes = [(height, width) for height in range(32, 232, 10) for width in range(32, 232, 10)]
        for count, size in enumerate(np.random.default_rng(0).permutation(sizes), 1):
            network(np.ones((1, 3, *size), np.float32))
            if count % 200 == 0:
                print(int(open("/proc/self/statm").read().split()[1]))
    """)
    earlier, later = map(int, printed.split())
    assert later < 1.1 * earlier


@pytest.mark.slow
def test_the_trained_resnet_sees_a_cat():
    example = ROOT / "examples/classify_photo.py"
    printed = subprocess.check_output([sys.executable, example], text=True).splitlines()
    assert "cat" in printed[-6]
    assert printed[-1] == "PyTorch has the same top five."
