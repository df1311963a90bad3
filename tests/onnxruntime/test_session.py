"""`convolt.onnxruntime` beside the real one."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as real
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as real_errors

import convolt.onnxruntime as ours
from convolt.onnxruntime.capi import onnxruntime_pybind11_state as our_errors
from tests.support.onnx_files import model

TEXT = """(float[n,3] x, int32[?] k, float[3] w) => (float[n,3] y, int32[?] z) {
    y = Mul(x, w) z = Neg(k) }"""
FEED = {"x": np.ones((2, 3), np.float32), "k": [1, 2]}


@pytest.fixture
def path(tmp_path):
    parsed = model(TEXT, w=np.float32([1, 2, 3]))
    parsed.producer_name, parsed.doc_string, parsed.model_version = "maker", "über", 3
    onnx.helper.set_model_props(parsed, {"key": "value"})
    onnx.save(parsed, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def described(session):
    ports = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    meta = session.get_modelmeta()
    names = [name for name in dir(real.ModelMetadata) if not name.startswith("_")]
    return [[(one.name, one.type, one.shape, str(one)) for one in listed] for listed in ports], [
        getattr(meta, name) for name in names
    ]


def test_a_session_describes_and_runs_a_model_as_the_real_one(path):
    for source in path, str(path), path.read_bytes():
        mine, peer = ours.InferenceSession(source), real.InferenceSession(source)
        assert described(mine) == described(peer)
    for names, feed in [
        (None, FEED),
        ([], FEED),
        (["z"], FEED),
        (["z", "y"], FEED | {"w": np.float32([3, 2, 1])}),
    ]:
        for got, want in zip(mine.run(names, feed), peer.run(names, feed), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("names", "feed", "error"),
    [
        (None, {"x": FEED["x"]}, "ValueError"),
        (["q"], FEED, "InvalidArgument"),
        (None, FEED | {"q": FEED["x"]}, "InvalidArgument"),
        (None, FEED | {"x": np.ones((2, 3))}, "InvalidArgument"),
        (None, FEED | {"x": np.ones((2, 4), np.float32)}, "InvalidArgument"),
    ],
)
def test_a_wrong_run_raises_the_real_ones_error(path, names, feed, error):
    for module, errors in (ours, our_errors), (real, real_errors):
        with pytest.raises(getattr(errors, error, ValueError)):
            module.InferenceSession(path).run(names, feed)


def test_a_wrong_file_raises_the_real_ones_error(path):
    path.write_bytes(path.read_bytes()[:50])
    for module, errors in (ours, our_errors), (real, real_errors):
        with pytest.raises(errors.InvalidProtobuf):
            module.InferenceSession(path)
        with pytest.raises(errors.NoSuchFile):
            module.InferenceSession(path.with_name("other.onnx"))


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_the_enums_are_the_real_ones(name):
    mine, peer = (
        {key: int(one) for key, one in getattr(module, name).__members__.items()}
        for module in (ours, real)
    )
    assert mine == peer


def test_threads_are_honoured_and_the_rest_is_a_hint_or_refused(path):
    options = ours.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 3, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ours.InferenceSession(path, options)
    assert session._network.threads == 3
    with pytest.raises(AttributeError, match=r"does not offer InferenceSession\.io_binding"):
        session.io_binding()
    with pytest.raises(AttributeError, match="does not offer 'OrtValue'"):
        ours.OrtValue  # noqa: B018
    ending = ours.RunOptions()
    ending.terminate = True
    with pytest.raises(our_errors.Fail):
        session.run(None, FEED, ending)
    options.enable_profiling = True
    with pytest.raises(NotImplementedError, match="'enable_profiling'"):
        ours.InferenceSession(path, options)


@pytest.mark.parametrize("start", [["app.py"], ["-m", "app"]])
def test_the_launcher_serves_it_and_warns_once_of_another_provider(path, start):
    path.with_name("app.py").write_text(
        "import sys, onnxruntime\n"
        "from onnxruntime.capi import _pybind_state\n"
        "from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf\n"
        "onnxruntime.InferenceSession('m.onnx', providers=[('CUDAExecutionProvider', {})])\n"
        "session = onnxruntime.InferenceSession('m.onnx', providers=['CUDAExecutionProvider'])\n"
        "print(type(session).__module__, session.get_providers(), sys.argv[1:])\n"
    )
    command = [sys.executable, "-m", "convolt.onnxruntime", *start, "-v"]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=True)
    assert done.stdout == "convolt.onnxruntime.session ['CPUExecutionProvider'] ['-v']\n"
    assert done.stderr.count("does not offer CUDAExecutionProvider") == 1
