"""`convolt inspect`, `convolt run` and `convolt bench MODEL`."""

import json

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


@pytest.fixture
def deep_network(tmp_path):
    name = "/a/long/name" * 20
    nodes = " ".join(f'["{name}{n}"] x{n + 1} = Conv<pads=[1,1,1,1]>(x{n}, w)' for n in range(5))
    text = f"(float[1,8,30,30] x0) => (y) {{ {nodes} y = Softmax<axis=1>(x5) }}"
    return save(tmp_path, text, w=normal(8, 8, 3, 3))


def test_bench_shows_the_slowest_layers_within_100_columns(deep_network):
    status, printed = run("bench", deep_network, "--seconds", 0, "--top", 2)
    *rows, rest = printed.split("\n\n")[0].splitlines()[3:]
    times = [float(word) for row in rows for word in row.split() if word[-4:-3] == "." != word[0]]
    assert (status, len(times), rest.split()[:2]) == (0, 2, ["4", "more"])
    assert times[0] >= times[1]
    assert max(map(len, printed.splitlines())) <= 100


def test_bench_prints_every_layer_and_their_sums_as_json(deep_network):
    report = json.loads(run("bench", deep_network, "--seconds", 0, "--top", 2, "--json")[1])
    times = [layer["ms"] for layer in report["layers"]]
    assert (len(times), times) == (6, sorted(times, reverse=True))
    counts = {one["operator"].split()[0]: one["count"] for one in report["operators"]}
    assert counts == {"conv": 5, "Softmax": 1}
    assert sum(one["ms"] for one in report["operators"]) == pytest.approx(sum(times))
    assert report["inputs"] == {"x0": [1, 8, 30, 30]}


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


def test_a_sequence_input_is_refused_by_name(tmp_path):
    path = save(tmp_path, "(seq(float[2]) x) => (y) { y = Identity(x) }")
    status, _ = run("inspect", path)
    assert status == f"convolt: {path}: the input 'x' is a sequence, expected an array"
