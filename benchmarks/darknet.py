"""Time Darknet networks beside ONNX Runtime and beside Darknet's own library.

    python benchmarks/darknet.py yolov4-tiny.cfg [--library /usr/lib/darknet/libdarknet.so]
    python benchmarks/darknet.py --growth

The weights are random, and the method is that of compare.py. ONNX Runtime gets batch norm folded
in, and is spared the [yolo] layers. With the library, a classifier's training step is timed too.
--growth times box suppression and the loading of a deep cfg, each at two sizes.
"""

import argparse
import ctypes
import math
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import convolt
from convolt.cli.bench import median_seconds
from convolt.darknet import Layer, Network, State
from convolt.vision.detection import suppressed
from processes import in_new_process

Call = Callable[[], Any]
FLOATS = ctypes.POINTER(ctypes.c_float)


def pictures(network: Network, count: int = 1) -> Any:
    return np.random.default_rng(0).random((count, *network.shape), np.float32)


def write_weights(cfg: Path, path: Path) -> None:
    """With the statistics of a few passes, so that values stay in range."""
    network = Network(cfg)
    state = State(pictures(network, 2), train=True)
    for layer in network.layers:
        for _ in range(40 if layer.batch_normalize else 1):
            layer.forward(state)
        state.input = layer.output
    network.save_weights(path)


def onnx_nodes(layer: Layer, inputs: list[str], arrays: dict[str, Any]) -> list[Any]:
    """Each is an operator, further inputs, and attributes. It reads the one before."""

    def stored(values: Any) -> str:
        arrays[f"array{len(arrays)}"] = np.asarray(values)
        return next(reversed(arrays))

    window = {"kernel_shape": [layer.size] * 2, "strides": [layer.stride_y, layer.stride_x]}
    if layer.type == "convolutional":
        weights, biases = layer.weights.reshape(layer.n, -1, layer.size, layer.size), layer.biases
        if layer.batch_normalize:
            factors = layer.scales / np.sqrt(layer.rolling_variance + np.float32(1e-5))
            weights, biases = (
                weights * factors[:, None, None, None],
                biases - layer.rolling_mean * factors,
            )
        options = window | {"group": layer.groups, "pads": [layer.pad] * 4}
        nodes = [("Conv", [stored(weights), stored(biases)], options)]
    elif layer.type == "maxpool":
        nodes = [
            ("MaxPool", [], window | {"pads": [layer.pad // 2] * 2 + [-(-layer.pad // 2)] * 2})
        ]
    elif layer.type == "route" and layer.groups > 1 and len(inputs) == 1:
        bounds = (stored([at * layer.out_c]) for at in (layer.group_id, layer.group_id + 1))
        nodes = [("Slice", [*bounds, stored([1])], {})]
    elif layer.type == "upsample":
        nodes = [("Resize", ["", stored(np.float32([1, 1, layer.stride_y, layer.stride_x]))], {})]
    else:
        plain = {
            "route": ("Concat", {"axis": 1}),
            "shortcut": ("Add", {}),
            "dropout": ("Identity", {}),
        }
        operator, options = (plain | {"yolo": plain["dropout"]})[layer.type]
        nodes = [(operator, inputs[1:], options)]
    activations = {
        "linear": [],
        "relu": [("Relu", [], {})],
        "leaky": [("LeakyRelu", [], {"alpha": 0.1})],
    }
    return nodes + activations[layer.activation]


def onnxruntime_call(network: Network, threads: int) -> tuple[Call, Any]:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    nodes, arrays, names = [], {}, ["input"]
    for layer in network.layers:
        inputs = [names[source.index + 1 if source else -1] for source in layer.sources]
        name = inputs[0]
        for operator, others, options in onnx_nodes(layer, inputs, arrays):
            nodes.append(helper.make_node(operator, [name, *others], [f"t{len(nodes)}"], **options))
            name = nodes[-1].output[0]
        names.append(name)
    graph = helper.make_graph(
        nodes,
        "darknet",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, *network.shape])],
        [helper.make_empty_tensor_value_info(names[head.index]) for head in network.heads],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session, feeds = (
        onnxruntime.InferenceSession(model.SerializeToString(), settings),
        {"input": pictures(network)},
    )
    network.heads[-1].forward(State(session.run(None, feeds)[-1]))
    return lambda: session.run(None, feeds), network.heads[-1].output


class Matrix(ctypes.Structure):
    _fields_ = (
        ("rows", ctypes.c_int),
        ("columns", ctypes.c_int),
        ("cells", ctypes.POINTER(FLOATS)),
    )

    @classmethod
    def of(cls, array: Any) -> "Matrix":
        rows = (FLOATS * len(array))(*(row.ctypes.data_as(FLOATS) for row in array))
        return cls(len(array), array[0].size, rows)


class Data(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_int * 2),
        ("x", Matrix),
        ("y", Matrix),
        ("rest", ctypes.c_void_p * 3),
    )


def measure(who: str, trains: bool, cfg: Path, weights: Path, args: argparse.Namespace) -> Any:
    """The seconds of a call, and the first one's result."""
    convolt.set_num_threads(args.threads)
    network = Network(cfg, weights)
    x = pictures(network, network.batch if trains else 1)
    truth = np.float32(np.arange(len(x))[:, None] == np.arange(network.outputs))
    if who == "ONNX Runtime":
        call, result = onnxruntime_call(network, args.threads)
    elif who == "convolt":
        model = network.fused()
        call = (lambda: network.train_batch(x, truth)) if trains else (lambda: model(x))
        result = call() if trains or len(network.heads) < 2 else call()[-1]
    else:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # it prints its layers
        library = ctypes.CDLL(args.library)
        library.load_network.restype, library.network_predict.restype = ctypes.c_void_p, FLOATS
        library.train_network.restype = ctypes.c_float
        net = ctypes.c_void_p(library.load_network(bytes(cfg), bytes(weights), 0))
        data, first = Data(x=Matrix.of(x), y=Matrix.of(truth)), x.ctypes.data_as(FLOATS)
        if not trains:
            library.set_batch_network(net, 1)

        def call() -> Any:
            return (
                library.train_network(net, data) if trains else library.network_predict(net, first)
            )

        result = call() if trains else np.array(call()[: network.outputs])
    return median_seconds(call, args.seconds), np.ravel(result)


def compare(peer: str, trains: bool, cfg: Path, weights: Path, args: argparse.Namespace) -> None:
    times = {"convolt": math.inf, peer: math.inf}
    for _ in range(args.rounds):
        found = {who: in_new_process(measure, who, trains, cfg, weights, args) for who in times}
        times = {who: min(times[who], found[who][0]) for who in times}
        got, want = (result for _, result in found.values())
        # Darknet's older batch norm has another epsilon, and its dropout draws other numbers.
        limit = (0.1 if trains else 1e-2 if peer == "Darknet" else 1e-3) * np.abs(want).max()
        np.testing.assert_allclose(got, want, 0, limit)
    ours, theirs = (seconds * 1e3 for seconds in times.values())
    task = "training step" if trains else "inference"
    print(f"| {cfg.stem} | {task} | {peer} | {theirs:.2f} | {ours:.2f} | **{theirs / ours:.2f}** |")


def suppression_seconds(count: int) -> float:
    """Of one class. The boxes shrink as they get more, so that about half of them are kept."""
    random = np.random.default_rng(0)
    sides = random.uniform(0.5, 1.5, (count, 2)) * 3.5 / math.sqrt(count)
    boxes, scores = np.hstack([random.random((count, 2)), sides]), random.random((count, 1))
    return median_seconds(lambda: suppressed(boxes, scores, 0, 0.45, None), 0)


def loading_seconds(layers: int) -> dict[str, float]:
    """Of a chain of small convolutions with batch norm."""
    head = "[net]\nwidth=8\nheight=8\nchannels=3\n"
    layer = "[convolutional]\nbatch_normalize=1\nfilters=3\nsize=3\npad=1\nactivation=leaky\n"
    seconds = {}

    def timed(task: str, call: Call) -> Any:
        start = time.perf_counter()
        result = call()
        seconds[task] = time.perf_counter() - start
        return result

    with tempfile.TemporaryDirectory() as folder:
        cfg, weights = Path(folder, "deep.cfg"), Path(folder, "deep.weights")
        cfg.write_text(head + layer * layers)
        Network(cfg).save_weights(weights)
        timed("`darknet.Network`", lambda: Network(cfg, weights))
        model = timed("`convolt.load`", lambda: convolt.load(cfg, weights))
        timed("The first call after that", lambda: model(np.ones((1, 3, 8, 8), np.float32)))
    return seconds


def show_growth() -> None:
    print("| Task | Sizes | Small, s | Large, s | Ratio |\n|---|---|--:|--:|--:|")

    def show(task: str, sizes: str, small: float, large: float) -> None:
        print(f"| {task} | {sizes} | {small:.3f} | {large:.3f} | {large / small:.1f} |")

    show("Box suppression", "8,000 and 80,000 boxes", *map(suppression_seconds, (8_000, 80_000)))
    shallow, deep = (in_new_process(loading_seconds, layers) for layers in (500, 5_000))
    for task in deep:
        show(task, "500 and 5,000 layers", shallow[task], deep[task])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cfgs", nargs="*", type=Path)
    parser.add_argument("--growth", action="store_true", help="in place of the comparison")
    parser.add_argument("--library", help="Darknet's shared library, in place of ONNX Runtime")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5)
    args = parser.parse_args()
    if args.growth == bool(args.cfgs):
        parser.error("give either cfgs or --growth")
    if args.growth:
        show_growth()
        return

    print("| Network | Task | Peer | Peer ms | ms | Ratio |\n|---|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for cfg in args.cfgs:
            in_new_process(write_weights, cfg, weights := Path(folder, "random.weights"))
            compare("Darknet" if args.library else "ONNX Runtime", False, cfg, weights, args)
            if args.library and not (network := Network(cfg)).heads and network.batch > 1:
                compare("Darknet", True, cfg, weights, args)


if __name__ == "__main__":
    main()
