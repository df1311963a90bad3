"""Each runtime's fastest way to run an ONNX file whose input is "x", in full float32 precision.

A runtime takes the path, the input and a number of threads, and gives a call that returns the first
output. It may leave files beside the model.
"""

import importlib.util
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from layers import Array

Call = Callable[[], Any]


def convolt_runtime(path: Path, x: Array, threads: int) -> Call:
    import convolt

    convolt.set_num_threads(threads)
    return partial(convolt.load(path), x)


def onnx_runtime(path: Path, x: Array, threads: int) -> Call:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, settings)
    return lambda: session.run(None, {"x": x})[0]


def openvino_runtime(path: Path, x: Array, threads: int) -> Call:
    sys.modules["openvino_telemetry"] = None  # so that the benchmark reports to nobody
    import openvino

    core = openvino.Core()
    core.set_property("CPU", {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"})
    compiled = core.compile_model(core.read_model(path), "CPU")
    return lambda: compiled(x, share_inputs=True, share_outputs=True)[0]


def mnn_runtime(path: Path, x: Array, threads: int) -> Call:
    import MNN

    runtime = MNN.nn.create_runtime_manager(({"numThread": threads, "precision": "high"},))
    target = str(path.with_suffix(".mnn"))
    # The `mnnconvert` command would also send usage data.
    flags = ["", "-f", "ONNX", "--modelFile", str(path), "--MNNModel", target]
    converter = [sys.executable, "-c", f"import _tools; _tools.mnnconvert({flags!r})"]
    subprocess.run(converter, cwd=path.parent, check=True, capture_output=True)
    module = MNN.nn.load_module_from_file(
        target, [], [], runtime_manager=runtime, shape_mutable=False
    )
    variable, alive = MNN.expr.const(x, x.shape, MNN.expr.NCHW), {"runtime": runtime}

    def run() -> Array:
        alive["result"] = MNN.expr.convert(module.forward(variable), MNN.expr.NCHW)
        return alive["result"].read()  # a view

    return run


def ncnn_net(threads: int) -> Any:
    import ncnn

    net = ncnn.Net()
    options = net.opt
    options.num_threads = threads
    options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
    return net


def ncnn_call(net: Any, x: Array) -> Call:
    import ncnn

    def run_one(image: Any) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("in0", image)
            return extractor.extract("out0")[1]

    batch = [ncnn.Mat(image).clone() for image in x]
    return lambda: [run_one(image) for image in batch]


def ncnn_runtime(path: Path, x: Array, threads: int) -> Call:
    stem = path.with_suffix("")
    if not Path(f"{stem}.ncnn.bin").exists():
        # The converter alone, since its Python package loads PyTorch's threads.
        converter = Path(importlib.util.find_spec("pnnx").origin).with_name("pnnx")
        subprocess.run(
            [converter, path, "fp16=0"], cwd=path.parent, check=True, capture_output=True
        )
    net = ncnn_net(threads)
    net.load_param(f"{stem}.ncnn.param")
    net.load_model(f"{stem}.ncnn.bin")
    return ncnn_call(net, x)


# By the name of the module.
RUNTIMES: dict[str, Callable[[Path, Array, int], Call]] = {
    "convolt": convolt_runtime,
    "onnxruntime": onnx_runtime,
    "openvino": openvino_runtime,
    "ncnn": ncnn_runtime,
    "MNN": mnn_runtime,
}
