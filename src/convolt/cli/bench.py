"""`convolt bench`."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from convolt import Conv2d, _core, get_num_threads, set_num_threads
from convolt.cli.inputs import ShapeOption, input_text, made_up_inputs
from convolt.cli.models import AlgorithmOption, WeightsArgument, for_timing
from convolt.cli.terminal import print_table, shape_text
from convolt.runtime.network import Network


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
    model: Annotated[Path | None, typer.Argument(help="An ONNX file, or a Darknet cfg.")] = None,
    weights: WeightsArgument = None,
    shape: ShapeOption = None,
    threads: Annotated[int | None, typer.Option(min=1, help="Threads to use.")] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, max=60, help="Time spent on the model, or on each layer.")
    ] = None,
    algorithm: AlgorithmOption = "auto",
) -> None:
    """Show where a model's time goes. Without one, time typical float32 layers."""
    if threads is not None:
        set_num_threads(threads)
    heading = f"{_core.instruction_set()}, threads: {get_num_threads()}"
    if model is not None:
        network = for_timing(model, weights, algorithm)
        _bench_model(heading, network, shape or [], 2 if seconds is None else seconds)
    elif shape:
        raise typer.BadParameter("--shape needs a model")
    else:
        _bench_layers(heading, 0.2 if seconds is None else seconds, algorithm)
    print("FLOPs are those of direct summation, so Winograd and FFT can pass the CPU's peak.")


def _bench_model(heading: str, network: Network, shapes: list[str], seconds: float) -> None:
    inputs = made_up_inputs(network, shapes)
    whole = median_seconds(lambda: network(**inputs), seconds / 2)
    runs: list[list[float]] = []
    median_seconds(lambda: runs.append(network.profile(**inputs)), seconds / 2)
    steps = list(zip(network.explain(**inputs), np.median(runs, axis=0), strict=True))
    total = sum(taken for _, taken in steps)

    def figures(taken: float, flops: int) -> list[str]:
        rate = f"{flops / taken / 1e9:.0f}" if flops else ""
        return [f"{taken * 1e3:.3f}", f"{taken / total:.1%}", rate]

    print(heading)
    print_table(
        ["node", "operation", "algorithm", "output", "ms", "share", "GFLOP/s"],
        [
            [*step[:3], shape_text(step.output), *figures(taken, step.flops)]
            for step, taken in steps
        ],
        text_columns=4,
    )
    times: defaultdict[str, float] = defaultdict(float)
    flops: Counter[str] = Counter()
    for step, taken in steps:
        times[step.algorithm] += taken
        flops[step.algorithm] += step.flops
    slowest = sorted(times, key=times.__getitem__, reverse=True)
    print()
    print_table(
        ["algorithm", "ms", "share", "GFLOP/s"],
        [[name, *figures(times[name], flops[name])] for name in slowest],
    )
    print(f"\nOne call takes {whole * 1e3:.3f} ms, for {input_text(inputs)}.")


def _bench_layers(heading: str, seconds: float, algorithm: str) -> None:
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    rows = []
    for name, (channels, filters, size, taps, stride, groups) in _LAYERS.items():
        weight = normal((filters, channels // groups, taps, taps))
        shapes = {"NCHW": (1, channels, size, size), "NHWC": (1, size, size, channels)}
        for layout, shape in shapes.items():
            make = partial(Conv2d, weight, stride=stride, padding="same", groups=groups)
            try:
                layer = make(layout=layout, algorithm=algorithm)
                explanation = layer.explain(shape)
            except ValueError:  # as in a model, a layer that the algorithm cannot serve is direct
                layer = make(layout=layout, algorithm="direct")
                explanation = layer.explain(shape)
            taken = median_seconds(partial(layer, normal(shape)), seconds)
            rate = explanation.flops / taken / 1e9
            rows.append([name, layout, explanation.kernel, f"{taken * 1e3:.3f}", f"{rate:.0f}"])
    print(heading)
    print_table(["layer", "layout", "kernel", "ms", "GFLOP/s"], rows, text_columns=3)
