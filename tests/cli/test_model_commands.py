"""`convolt inspect`, `convolt run` and `convolt bench MODEL`."""

import numpy as np
import pytest
from PIL import Image

import convolt
from tests.support.onnx_files import save
from tests.support.reference import normal
from tests.support.run_command import run


@pytest.fixture
def network(tmp_path):
    text = """(float[n,3,h,w] x) => (y) {
        ["[bold]stem"] a = Conv<strides=[2,2]>(x, w) b = Relu(a) y = GlobalMaxPool(b)
    }"""
    return save(tmp_path, text, w=normal(16, 3, 3, 3))


def test_inspect_shows_shapes_parameters_flops_and_algorithm(network):
    status, printed = run("inspect", network, "--shape", "2x3x21x41")
    (row,) = (line for line in printed.splitlines() if "Conv node '[bold]stem'" in line)
    assert status == 0
    assert "conv 3x3/2, relu" in row
    assert row.split()[-5:] == ["dense", "2x3x21x41", "2x16x10x20", "448", "0.35"]
    assert "x of 1x3x224x224" in run("inspect", network)[1]


def test_bench_shows_each_steps_share(network):
    status, printed = run("bench", network, "--seconds", 0)
    shares = [float(word[:-1]) for word in printed.split("\n\n")[0].split() if word.endswith("%")]
    steps = convolt.load(network).explain(normal(1, 3, 224, 224))
    assert (status, len(shares), sum(shares)) == (0, len(steps), pytest.approx(100, abs=0.2))


def test_run_takes_arrays_by_name_and_writes_every_output(tmp_path):
    text = '(float[?] a, float[?] b) => (file, "x/y") { file = Sub(a, b) "x/y" = Neg(b) }'
    for name, values in (("a", np.float64([5])), ("b=", np.array([2], ">f4"))):
        np.save(tmp_path / f"{name}.npy", values)
    inputs = ["-i", f"b={tmp_path}/b=.npy", "-i", tmp_path / "a.npy"]
    assert run("run", save(tmp_path, text), *inputs, "-o", tmp_path / "out.npz")[0] == 0
    with np.load(tmp_path / "out.npz") as results:
        assert dict(results) == {"file": 3, "x/y": -2}


@pytest.mark.parametrize(
    ("declared", "options", "want"),
    [
        ("float[1,3,2,4]", [], np.broadcast_to([[[1]], [[0.4]], [[0]]], (1, 3, 2, 4))),
        ("float[?,?,?,3]", ["--mean", "1,0,0", "--std", 0.5], np.tile([0, 0.8, 0], (1, 6, 5, 1))),
        ("float[1,2,2]", [], np.full((1, 2, 2), 0.299 + 0.587 * 0.4)),
        ("uint8[1,2,2,3]", [], np.tile([255, 102, 0], (1, 2, 2, 1))),
    ],
)
def test_run_fits_a_picture_to_the_input(tmp_path, declared, options, want):
    Image.new("RGB", (5, 6), (255, 102, 0)).save(tmp_path / "orange.png")
    path = save(tmp_path, f"({declared} x) => (y) {{ y = Identity(x) }}")
    run("run", path, "--input", tmp_path / "orange.png", "-o", tmp_path / "out.npz", *options)
    with np.load(tmp_path / "out.npz") as results:
        assert results["y"].shape == want.shape
        np.testing.assert_allclose(results["y"], want, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "net.onnx", "-o", "out.npz"], "net.onnx needs an --input for 'x'"),
        (["run", "net.onnx", "-i", "x.npy", "-o", "x.npy"], "does not end in .npz"),
        (["run", "net.onnx", "-i", "x.npy", "-o", "out.npz"], "'x' has shape (3,), expected"),
        (["run", "net.onnx", "-i", "whole.npy", "-o", "out.npz"], "has dtype int64"),
        (["run", "net.onnx", "-i", "objects.npy", "-o", "out.npz"], "not a .npy file of numbers"),
        (["run", "net.onnx", "-i", "x.npy", "-i", "x.npy", "-o", "out.npz"], "given 2 times"),
        (["run", "net.onnx", "-i", "x.npy", "-o", "out.npz", "--std", "0"], "expected no zero"),
        (["inspect", "x.npy"], "x.npy: this is not an ONNX file"),
        (["inspect", "none.onnx"], "none.onnx: No such file"),
        (["inspect", "net.onnx", "--shape", "big"], "expected sizes such as"),
        (["bench", "net.onnx", "--shape", "1x3x9999999x9999999"], "9999999) is larger than the"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(network, monkeypatch, arguments, message):
    monkeypatch.chdir(network.parent)
    for name, values in (("x", normal(3)), ("whole", [1]), ("objects", [convolt.load])):
        np.save(f"{name}.npy", values)
    network.with_name("out.npz").write_text("earlier")
    assert message in run(*arguments)[0]
    assert network.with_name("out.npz").read_text() == "earlier"
