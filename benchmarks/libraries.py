"""Each library's fastest way to run a layer, from a NumPy array to a NumPy array.

A library yields (layout, call) for each form that it has. Weights are prepared beforehand, and
reduced precision is switched off.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from layers import Array, Layer
from runtimes import RUNTIMES, ncnn_call, ncnn_net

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


def runtime_forms(runtime: str, layer: Layer, threads: int) -> Forms:
    if runtime == "MNN" and layer.dtype != "float32":
        return
    for layout, model, x in onnx_models(layer):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "layer.onnx")
            path.write_bytes(model)
            yield layout, RUNTIMES[runtime](path, x, threads)


def ncnn_forms(layer: Layer, threads: int) -> Forms:
    if layer.dtype != "float32":
        return
    x, weight, bias = layer.arrays()
    net = ncnn_net(threads)
    values = [layer.filters, layer.taps, layer.dilation, layer.stride, layer.padding]
    values += [1, weight.size, layer.groups]  # the 1 says that there is a bias
    settings = " ".join(f"{key}={value}" for key, value in enumerate(values))
    kind = "ConvolutionDepthWise" if layer.groups > 1 else "Convolution"
    shape = f"0={layer.size[1]} 1={layer.size[0]} 2={layer.channels}"
    with tempfile.NamedTemporaryFile("w") as graph, tempfile.NamedTemporaryFile() as data:
        print(7767517, "2 2", f"Input x 0 1 in0 {shape}", sep="\n", file=graph)
        print(f"{kind} y 1 1 in0 out0 {settings}", file=graph, flush=True)
        np.concatenate([np.float32([0]), weight.ravel(), bias]).tofile(data)  # 0 tags float32
        net.load_param(graph.name)
        net.load_model(data.name)

    yield "NCHW", ncnn_call(net, x)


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
    **{name: partial(runtime_forms, name) for name in ("onnxruntime", "openvino", "MNN")},
    "ncnn": ncnn_forms,
    "cv2": opencv_forms,
}
PLAIN = {name: partial(PREPARED[name], plain=True) for name in ("convolt", "torch")}
