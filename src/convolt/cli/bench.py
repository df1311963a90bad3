"""`convolt bench`."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import typer

from convolt import Conv2d, _core, get_num_threads, set_num_threads
from convolt.cli.terminal import print_table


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
    threads: Annotated[int | None, typer.Option(min=1, help="Threads to use.")] = None,
    seconds: Annotated[float, typer.Option(min=0, max=60, help="Time spent on each row.")] = 0.2,
) -> None:
    """Time typical float32 layers on this machine, in both layouts."""
    if threads is not None:
        set_num_threads(threads)
    heading = f"{_core.instruction_set()}, threads: {get_num_threads()}"
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    rows = []
    for name, (channels, filters, size, taps, stride, groups) in _LAYERS.items():
        weight = normal((filters, channels // groups, taps, taps))
        shapes = {"NCHW": (1, channels, size, size), "NHWC": (1, size, size, channels)}
        for layout, shape in shapes.items():
            layer = Conv2d(weight, stride=stride, padding="same", groups=groups, layout=layout)
            plan = layer.explain(shape)
            taken = median_seconds(partial(layer, normal(shape)), seconds)
            rate = plan.flops / taken / 1e9
            rows.append([name, layout, plan.kernel, f"{taken * 1e3:.3f}", f"{rate:.0f}"])
    print(heading)
    print_table(["layer", "layout", "kernel", "ms", "GFLOP/s"], rows, text_columns=3)
    print("FLOPs are those of direct summation, so Winograd and FFT can pass the CPU's peak.")
