"""`convolt bench`."""

import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from convolt import Conv2d, _core, get_num_threads, set_num_threads
from convolt.arrays import Array
from convolt.cli.inputs import ShapeOption, input_text, made_up_inputs
from convolt.cli.models import AlgorithmOption, PrecisionOption, WeightsArgument, for_timing
from convolt.cli.terminal import print_table, printable, shape_text
from convolt.runtime.network import Network

_Record = dict[str, Any]


class _Layer(NamedTuple):
    channels: int
    filters: int
    size: int
    taps: int
    stride: int = 1
    groups: int = 1


_LAYERS = {
    "3x3, 64 channels at 56": _Layer(64, 64, 56, 3),
    "3x3, 256 channels at 14": _Layer(256, 256, 14, 3),
    "1x1, 64 to 256 at 56": _Layer(64, 256, 56, 1),
    "7x7 stem at 224": _Layer(3, 64, 224, 7, stride=2),
    "depthwise 3x3 at 56": _Layer(144, 144, 56, 3, groups=144),
    "depthwise 31x31 at 56": _Layer(64, 64, 56, 31, groups=64),
    "5x5 gray image at 1024": _Layer(1, 1, 1024, 5),
}


def median_seconds(call: Callable[[], object], budget: float) -> float:
    call()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def bench(
    model: Annotated[
        Path | None, typer.Argument(help="An ONNX, TensorFlow or Paddle model, or a cfg.")
    ] = None,
    weights: WeightsArgument = None,
    shape: ShapeOption = None,
    threads: Annotated[int | None, typer.Option(min=1, help="Threads to use.")] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, max=60, help="Time spent on the model, or on each layer.")
    ] = None,
    algorithm: AlgorithmOption = "auto",
    top: Annotated[int, typer.Option(min=0, help="How many of a model's layers to show.")] = 20,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every figure as JSON, and no table.")
    ] = False,
    precision: PrecisionOption = "highest",
) -> None:
    """Show where a model's time goes. Without one, time typical float32 layers."""
    if threads is not None:
        set_num_threads(threads)
    if model is None and shape:
        raise typer.BadParameter("--shape needs a model")
    report: _Record = {"instruction_set": _core.instruction_set(), "threads": get_num_threads()}
    if model is None:
        report["layers"] = _time_layers(0.2 if seconds is None else seconds, algorithm, precision)
    else:
        network = for_timing(model, weights, algorithm).with_precision(precision)
        inputs = made_up_inputs(network, shape or [])
        report |= _time_model(network, inputs, 2 if seconds is None else seconds)
    if as_json:
        print(json.dumps(report, indent=2))
        return
    print(f"{report['instruction_set']}, threads: {report['threads']}")
    if model is None:
        _print_layers(report["layers"])
    else:
        _print_model(report, top)
        print(f"\nOne call takes {report['ms']:.3f} ms, for {input_text(inputs)}.")
    print("FLOPs are those of direct summation, so Winograd and FFT can pass the CPU's peak.")


def _time_model(network: Network, inputs: Mapping[str, Array], seconds: float) -> _Record:
    whole = median_seconds(lambda: network(**inputs), seconds / 2)
    runs: list[list[float]] = []
    median_seconds(lambda: runs.append(network.profile(**inputs)), seconds / 2)
    timed = zip(network.explain(**inputs), np.median(runs, axis=0), strict=True)
    layers = [summary._asdict() | {"ms": taken * 1e3} for summary, taken in timed]
    groups: defaultdict[str, list[_Record]] = defaultdict(list)
    for layer in layers:
        groups[_operator(layer)].append(layer)
    operators = [
        {"operator": name, "count": len(group)}
        | {key: sum(layer[key] for layer in group) for key in ("flops", "ms")}
        for name, group in groups.items()
    ]
    return {
        "inputs": {name: array.shape for name, array in inputs.items()},
        "ms": whole * 1e3,
        "layers": sorted(layers, key=itemgetter("ms"), reverse=True),
        "operators": sorted(operators, key=itemgetter("ms"), reverse=True),
    }


def _operator(layer: _Record) -> str:
    """The ONNX operator or the Darknet section. A convolution is told by its window and kernel."""
    if layer["flops"]:
        return f"{layer['operation'].partition(',')[0]}, {layer['algorithm']}"
    kind, is_node, _ = layer["name"].partition(" node ")
    return str(kind if is_node else layer["operation"])


def _print_model(report: _Record, top: int) -> None:
    layers = report["layers"]
    total = sum(layer["ms"] for layer in layers)

    def figures(record: _Record) -> list[str]:
        return [f"{record['ms']:.3f}", f"{record['ms'] / total:.1%}", _rate(record)]

    # The widths add up to 100 columns. The end of a name tells most, and the start of an operation.
    rows = [
        [
            _clipped(printable(layer["name"])[::-1], 22)[::-1],
            _clipped(layer["operation"], 18),
            _clipped(layer["algorithm"], 15),
            _clipped(shape_text(layer["output"]), 13),
            *figures(layer),
        ]
        for layer in layers[:top]
    ]
    if others := layers[top:]:
        rest = {key: sum(layer[key] for layer in others) for key in ("flops", "ms")}
        rows.append([f"{len(others)} more", "", "", "", *figures(rest)])
    headings = ["node", "operation", "algorithm", "output", "ms", "share", "GFLOP/s"]
    print_table(headings, rows, text_columns=4)
    print()
    print_table(
        ["operator", "count", "ms", "share", "GFLOP/s"],
        [
            [_clipped(printable(one["operator"]), 50), str(one["count"]), *figures(one)]
            for one in report["operators"]
        ],
    )


def _clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 2] + ".."


def _rate(record: _Record) -> str:
    return f"{record['flops'] / record['ms'] / 1e6:.0f}" if record["flops"] else ""


def _print_layers(layers: list[_Record]) -> None:
    rows = [
        [one["name"], one["layout"], one["kernel"], f"{one['ms']:.3f}", _rate(one)]
        for one in layers
    ]
    print_table(["layer", "layout", "kernel", "ms", "GFLOP/s"], rows, text_columns=3)


def _time_layers(seconds: float, algorithm: str, precision: str) -> list[_Record]:
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    layers: list[_Record] = []
    for name, (channels, filters, size, taps, stride, groups) in _LAYERS.items():
        weight = normal((filters, channels // groups, taps, taps))
        shapes = {"NCHW": (1, channels, size, size), "NHWC": (1, size, size, channels)}
        for layout, shape in shapes.items():
            make = partial(
                Conv2d, weight, stride=stride, padding="same", groups=groups, precision=precision
            )
            try:
                layer = make(layout=layout, algorithm=algorithm)
                explanation = layer.explain(shape)
            except ValueError:  # as in a model, a layer that the algorithm cannot serve is direct
                layer = make(layout=layout, algorithm="direct")
                explanation = layer.explain(shape)
            taken = median_seconds(partial(layer, normal(shape)), seconds)
            record: _Record = {"name": name, "layout": layout, "kernel": explanation.kernel}
            layers.append(record | {"flops": explanation.flops, "ms": taken * 1e3})
    return layers
