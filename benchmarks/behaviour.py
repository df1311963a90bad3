"""How time responds to threads, a busy core, odd values and size, and what a tiny call costs."""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import convolt
import roofline
from convolt.cli.bench import median_seconds
from layers import LAYERS, Layer
from libraries import LAYOUTS, in_layout

NAMES = ["VGG, 256 at 56", "U-Net, 32 at 160", "ResNet, 7x7 stem", "gray 1080p, 7x7"]
CHOSEN = [layer for layer in LAYERS if layer.name in NAMES]
Call = Callable[[], object]


def prepared(layer: Layer, x_scale: float = 1, weight_scale: float = 1) -> Call:
    x, weight, bias = layer.arrays()
    conv = convolt.Conv2d(weight * weight_scale, bias, layout="NHWC", **layer.options)
    return partial(conv, in_layout(x * x_scale, "NHWC"))


def on_threads(count: int, call: Call) -> Call:
    return lambda: (convolt.set_num_threads(count), call())


def ratio(top: Call, bottom: Call) -> str:
    """The two take turns, so that a slow spell of the machine hits both."""
    return (
        f"{median(median_seconds(top, 0.05) / median_seconds(bottom, 0.05) for _ in range(9)):.2f}"
    )


def keep_busy() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    while True:
        pass


def threads_and_values() -> None:
    print(
        "| Layer | 1 thread over 2 | 2 over 1, a core busy | Subnormal input | Subnormal weights |"
    )
    print("|---|--:|--:|--:|--:|")
    for layer in CHOSEN:
        one, two = (on_threads(count, prepared(layer)) for count in (1, 2))
        cells = [layer.name, ratio(one, two)]
        neighbour = multiprocessing.get_context("spawn").Process(target=keep_busy, daemon=True)
        neighbour.start()
        cells.append(ratio(two, one))
        neighbour.kill()
        cells += [ratio(prepared(layer, *scales), two) for scales in [(1e-40, 1), (1, 1e-40)]]
        print("|", " | ".join(cells), "|")


def rounding_noise() -> None:
    """What "auto" pays to keep the noise of Winograd and FFT out of its results."""
    random = np.random.default_rng(0)
    image = Layer("", "gray 1080p, 25x25", 1, 1, (1080, 1920), 25)
    features = Layer("", "5x5, 48 to 64 at 35", 48, 64, (35, 35), 5)
    narrow = Layer("", "3x3, 16 at 160", 16, 16, (160, 160), 3)
    print('\n| Layer | Data | Weights | "auto" over its transform | over "direct" |')
    print("|---|---|---|--:|--:|")
    for layer in (image, features, narrow):
        x, mixed, _ = layer.arrays()
        rare = random.random(x.shape) < 2e-4
        levels = random.integers(0, 256, x.shape).astype(x.dtype)
        right_half = np.arange(x.shape[-1]) >= x.shape[-1] // 2
        box = np.full_like(mixed, 1 / mixed[0].size)
        for data_name, data, weight_name, weight in [
            ("normal", x, "normal", mixed),
            ("after ReLU", x.clip(0), "normal", mixed),
            ("8-bit levels", levels, "box", box),
            ("half black", levels * right_half, "box", box),
            ("sparse", np.abs(x) * rare, "box", box),
            ("outliers", np.where(rare, np.float32(1e20), x), "normal", mixed),
        ]:
            auto = convolt.Conv2d(weight, **layer.options)
            cells = [layer.name, data_name, weight_name]
            for algorithm in (auto.explain(x.shape).algorithm, "direct"):
                named = convolt.Conv2d(weight, algorithm=algorithm, **layer.options)
                cells.append(ratio(partial(auto, data), partial(named, data)))
            print("|", " | ".join(cells), "|")


def sizes() -> None:
    dense = Layer("", "3x3, 64 at 112", 64, 64, (112, 112), 3, batch=8)
    depthwise = dense._replace(name="depthwise 3x3, 64 at 112", groups=64, batch=12)
    image = Layer("", "gray image, 5x5", 1, 1, (2500, 4000), 5)
    print("\n| Ten times the | Layer | Time |\n|---|---|--:|")
    for what, small, large in [
        ("batch", dense, dense._replace(batch=80)),
        ("batch", depthwise, depthwise._replace(batch=120)),
        ("pixels", image, image._replace(size=(8000, 12500))),
    ]:
        print(f"| {what} | {small.name} | {ratio(prepared(large), prepared(small))} |")


def memory_bound() -> None:
    copy_rate = roofline.bandwidth(1 << 30, 2)
    print(f"\n| Far past the caches | GB/s | Share of a copy's {copy_rate / 1e9:.0f} GB/s |")
    print("|---|--:|--:|")
    for layer in [
        Layer("", "RGB to gray, 1x1", 3, 1, (4000, 6000), 1),
        Layer("", "gray image, 3x3", 1, 1, (6000, 8000), 3),
        Layer("", "depthwise 3x3, 64 at 112", 64, 64, (112, 112), 3, groups=64, batch=64),
    ]:
        x, weight, bias = layer.arrays()
        moved, rates = x.nbytes * (1 + layer.filters / layer.channels), []
        for layout in LAYOUTS:
            conv = convolt.Conv2d(weight, bias, layout=layout, **layer.options)
            rates.append(moved / median_seconds(partial(conv, in_layout(x, layout)), 1))
        print(f"| {layer.name} | {max(rates) / 1e9:.0f} | {max(rates) / copy_rate:.0%} |")


def c_interface() -> None:
    library = ctypes.CDLL(Path(convolt._core.__file__).with_name("lib") / "libconvolt.so")
    print("\n| Layer | C call over `conv2d` |\n|---|--:|")
    for layer in [Layer("", "3x3, 16 at 16", 16, 16, (16, 16), 3), LAYERS[0], *CHOSEN[2:]]:
        x, weight, bias = layer.arrays()
        python = partial(convolt.conv2d, x, weight, bias, **layer.options)
        out = python()
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (x, weight, bias, out)]
        pairs = np.repeat([layer.taps, layer.stride, layer.padding, layer.dilation], 2).tolist()
        arguments = pointers[0], *x.shape, pointers[1], *pairs, *pointers[2:], layer.filters
        c = partial(library.conv2d_fp32, *arguments)
        print(f"| {layer.name} | {ratio(c, python)} |")
        assert library.convolt_last_error() == 0


def overheads() -> None:
    import torch

    x, weight = np.ones((1, 1, 6, 6), np.float32), np.ones((1, 1, 3, 3), np.float32)
    calls = {
        "Conv2d": partial(convolt.Conv2d(weight), x),
        "conv2d": partial(convolt.conv2d, x, weight),
        "PyTorch": partial(torch.conv2d, torch.tensor(x), torch.tensor(weight)),
    }
    rounds = [[timeit.timeit(call, number=1000) for call in calls.values()] for _ in range(30)]
    best = zip(calls, np.min(rounds, axis=0), strict=True)
    print("\nA 6x6 input:", ", ".join(f"{name} {total * 1e3:.1f} µs" for name, total in best))
    code = "import numpy, timeit; print(timeit.timeit('import convolt', number=1))"
    imports = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9)]
    print(f"Importing convolt after NumPy: {median(imports) * 1e3:.1f} ms")


def small_filters() -> None:
    import scipy.ndimage

    from convolt import ndimage

    print("\n| Image side | Sobel, SciPy µs | convolt µs | Gaussian 2, SciPy µs | convolt µs |")
    print("|--:|--:|--:|--:|--:|")
    for side in 16, 64, 128:
        x = np.random.default_rng(0).random((side, side), np.float32)
        seconds = [
            median_seconds(partial(getattr(module, name), x, argument), 0.3)
            for name, argument in [("sobel", 1), ("gaussian_filter", 2)]
            for module in (scipy.ndimage, ndimage)
        ]
        print(f"| {side} |", " | ".join(f"{one * 1e6:.0f}" for one in seconds), "|")


if __name__ == "__main__":
    threads_and_values()
    rounding_noise()
    sizes()
    memory_bound()
    c_interface()
    overheads()
    small_filters()
