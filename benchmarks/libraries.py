"""Each library's fastest way to run a layer, from a NumPy array to a NumPy array.

A library yields (layout, call) for each form that it has. Weights are prepared beforehand, and
reduced precision is switched off.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from layers import Array, Layer

Forms = Iterator[tuple[str, Callable[[], Any]]]
LAYOUTS = ("NCHW", "NHWC")


def in_layout(x: Array, layout: str) -> Array:
    return np.ascontiguousarray(np.moveaxis(x, 1, 3)) if layout == "NHWC" else x


def convolt_forms(layer: Layer, threads: int, plain: bool = False) -> Forms:
    import convolt

    convolt.set_num_threads(threads)
    x, weight, bias = layer.arrays()
    for layout in LAYOUTS:
        options = layer.options | {"layout": layout}
        if plain:
            yield layout, partial(convolt.conv2d, in_layout(x, layout), weight, bias, **options)
        else:
            yield layout, partial(convolt.Conv2d(weight, bias, **options), in_layout(x, layout))


def torch_forms(layer: Layer, threads: int, plain: bool = False) -> Forms:
    import torch

    torch.set_num_threads(threads)
    x, weight, bias = (torch.tensor(array) for array in layer.arrays())
    convolve = partial(torch.conv2d, bias=bias, **layer.options)
    yield "NCHW", lambda: convolve(x, weight).numpy()
    pixels, last = (tensor.to(memory_format=torch.channels_last) for tensor in (x, weight))
    yield "NHWC", lambda: convolve(pixels, last).movedim(1, 3).numpy()
    if not plain and layer.dtype == "float32" and torch.backends.mkldnn.is_available():
        # What torch.compile emits for frozen weights.
        operators = torch.ops.mkldnn
        pairs = ([size, size] for size in (layer.padding, layer.stride, layer.dilation))
        geometry = *pairs, layer.groups
        packed = operators._reorder_convolution_weight(last, *geometry, x.shape)
        arguments = pixels, packed, bias, *geometry, "none", [], ""
        frozen = partial(operators._convolution_pointwise.default, *arguments)
        yield "NHWC", lambda: frozen().movedim(1, 3).numpy()


def onnx_models(layer: Layer) -> Iterator[tuple[str, bytes, Array]]:
    """A model and an input per layout. These runtimes have no float64 convolution."""
    import onnx.parser

    if layer.dtype == "float64":
        return
    x, weight, bias = layer.arrays()
    kind = "float" if layer.dtype == "float32" else layer.dtype
    conv = (
        f"Conv<strides={[layer.stride] * 2}, pads={[layer.padding] * 4}, group={layer.groups}, "
        f"dilations={[layer.dilation] * 2}, kernel_shape={[layer.taps] * 2}>"
    )
    bodies = {
        "NCHW": f"y = {conv}(x, weight, bias)",
        "NHWC": f"planes = Transpose<perm=[0,3,1,2]>(x) sums = {conv}(planes, weight, bias) "
        "y = Transpose<perm=[0,2,3,1]>(sums)",
    }
    for layout, body in bodies.items():
        data = in_layout(x, layout)
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["": 17]> '
            f"layer ({kind}{list(data.shape)} x) => ({kind}[?,?,?,?] y) {{ {body} }}"
        )
        for name, array in (("weight", weight), ("bias", bias)):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        yield layout, model.SerializeToString(), data


def onnxruntime_forms(layer: Layer, threads: int) -> Forms:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    for layout, model, x in onnx_models(layer):
        run = partial(onnxruntime.InferenceSession(model, settings).run, ["y"], {"x": x})
        yield layout, lambda run=run: run()[0]


def openvino_forms(layer: Layer, threads: int) -> Forms:
    sys.modules["openvino_telemetry"] = None  # so that the benchmark reports to nobody
    import openvino

    core = openvino.Core()
    core.set_property("CPU", {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"})
    for layout, model, x in onnx_models(layer):
        compiled = core.compile_model(core.read_model(model), "CPU")
        run = partial(compiled, x, share_inputs=True, share_outputs=True)
        yield layout, lambda run=run: run()[0]


def mnn_forms(layer: Layer, threads: int) -> Forms:
    import MNN

    if layer.dtype != "float32":
        return
    layout, model, x = next(onnx_models(layer))
    runtime = MNN.nn.create_runtime_manager(({"numThread": threads, "precision": "high"},))
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "layer.onnx"), Path(folder, "layer.mnn")
        source.write_bytes(model)
        # The `mnnconvert` command would also send usage data.
        flags = ["", "-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(target)]
        converter = [sys.executable, "-c", f"import _tools; _tools.mnnconvert({flags!r})"]
        subprocess.run(converter, cwd=folder, check=True, capture_output=True)
        module = MNN.nn.load_module_from_file(
            str(target), [], [], runtime_manager=runtime, shape_mutable=False
        )
    variable, alive = MNN.expr.const(x, x.shape, MNN.expr.NCHW), {"runtime": runtime}

    def run() -> Array:
        alive["result"] = MNN.expr.convert(module.forward(variable), MNN.expr.NCHW)
        return alive["result"].read()  # a view

    yield layout, run


def ncnn_forms(layer: Layer, threads: int) -> Forms:
    import ncnn

    if layer.dtype != "float32":
        return
    x, weight, bias = layer.arrays()
    net = ncnn.Net()
    options = net.opt
    options.num_threads = threads
    options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
    values = [layer.filters, layer.taps, layer.dilation, layer.stride, layer.padding]
    values += [1, weight.size, layer.groups]  # the 1 says that there is a bias
    settings = " ".join(f"{key}={value}" for key, value in enumerate(values))
    kind = "ConvolutionDepthWise" if layer.groups > 1 else "Convolution"
    shape = f"0={layer.size[1]} 1={layer.size[0]} 2={layer.channels}"
    with tempfile.NamedTemporaryFile("w") as graph, tempfile.NamedTemporaryFile() as data:
        print(7767517, "2 2", f"Input x 0 1 x {shape}", sep="\n", file=graph)
        print(f"{kind} y 1 1 x y {settings}", file=graph, flush=True)
        np.concatenate([np.float32([0]), weight.ravel(), bias]).tofile(data)  # 0 tags float32
        net.load_param(graph.name)
        net.load_model(data.name)

    def run_one(image: Any) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("x", image)
            return extractor.extract("y")[1]

    batch = [ncnn.Mat(image).clone() for image in x]
    yield "NCHW", lambda: [run_one(image) for image in batch]


def opencv_forms(layer: Layer, threads: int) -> Forms:
    import cv2

    if layer.family != "image":
        return
    cv2.setNumThreads(threads)
    x, weight, bias = layer.arrays()
    y = np.empty_like(x)

    def run() -> Array:
        for plane in range(layer.channels):
            kernel, offset = weight[plane, 0], float(bias[plane])
            cv2.filter2D(
                x[0, plane], -1, kernel, y[0, plane], (-1, -1), offset, cv2.BORDER_CONSTANT
            )
        return y

    yield "NCHW", run


# By the name of the module.
PREPARED: dict[str, Callable[[Layer, int], Forms]] = {
    "convolt": convolt_forms,
    "torch": torch_forms,
    "onnxruntime": onnxruntime_forms,
    "openvino": openvino_forms,
    "ncnn": ncnn_forms,
    "MNN": mnn_forms,
    "cv2": opencv_forms,
}
PLAIN = {name: partial(PREPARED[name], plain=True) for name in ("convolt", "torch")}
