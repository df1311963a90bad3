"""Time `convolt.ndimage` and `convolt.signal` beside SciPy and OpenCV, and conv3d beside PyTorch.

Each result is checked against SciPy's. The libraries take turns, and the lowest median counts.
"""

import argparse
import importlib
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import cv2
import numpy as np

import convolt
from convolt.cli.bench import median_seconds
from layers import Array

FRAME = 1080, 1920
RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    function: str
    shape: tuple[int, ...]
    dtype: str
    argument: Any
    opencv: Callable[[Array, Any], Array] | None
    options: dict[str, Any] | None = None


def weights(*shape: int) -> Array:
    return RANDOM.dirichlet(np.ones(np.prod(shape))).reshape(shape).astype(np.float32)


def dense(x: Array, kernel: Array) -> Array:
    return cv2.filter2D(x, -1, kernel)


def gaussian(x: Array, sigma: int) -> Array:
    return cv2.GaussianBlur(x, (8 * sigma + 1,) * 2, sigma)


def box(x: Array, size: int) -> Array:
    return cv2.blur(x, (size, size))


def sobel(x: Array, axis: int) -> Array:
    return cv2.Sobel(x, -1, axis, 1 - axis)


CASES = {
    "3x3, bytes": Case("ndimage.correlate", FRAME, "u1", weights(3, 3), dense),
    "7x7": Case("ndimage.correlate", FRAME, "f4", weights(7, 7), dense),
    "Sobel": Case("ndimage.sobel", FRAME, "f4", 1, sobel),
    "Gaussian 2": Case("ndimage.gaussian_filter", FRAME, "f4", 2, gaussian),
    "Gaussian 8": Case("ndimage.gaussian_filter", FRAME, "f4", 8, gaussian),
    "Gaussian 2, RGB bytes": Case(
        "ndimage.gaussian_filter", (*FRAME, 3), "u1", 2, gaussian, {"axes": (0, 1)}
    ),
    "Gaussian 2, 128^3": Case("ndimage.gaussian_filter", (128,) * 3, "f4", 2, None),
    "Box 11": Case("ndimage.uniform_filter", FRAME, "f4", 11, box),
    "Box 101": Case("ndimage.uniform_filter", FRAME, "f4", 101, box),
    "Box 501": Case("ndimage.uniform_filter", FRAME, "f4", 501, box),
    "63x63": Case("signal.fftconvolve", FRAME, "f4", weights(63, 63), dense, {"mode": "same"}),
    "1,000 taps on 2M samples": Case("signal.oaconvolve", (2_000_000,), "f4", weights(1000), None),
    "50,000 taps on 2M samples": Case(
        "signal.oaconvolve", (2_000_000,), "f4", weights(50_000), None
    ),
    "31^3 on 96^3": Case("signal.fftconvolve", (96,) * 3, "f4", weights(31, 31, 31), None),
}


def calls_of(case: Case) -> list[Callable[[], Array]]:
    """Those of convolt, of SciPy, and of OpenCV if it has one."""
    x = RANDOM.uniform(0, 255, case.shape).astype(case.dtype)
    module, name = case.function.split(".")
    functions = [
        getattr(importlib.import_module(f"{top}.{module}"), name) for top in ("convolt", "scipy")
    ]
    calls = [partial(function, x, case.argument, **case.options or {}) for function in functions]
    np.testing.assert_allclose(calls[0](), calls[1](), 0, 2 if case.dtype == "u1" else 1e-2)
    return [*calls, partial(case.opencv, x, case.argument)] if case.opencv else [*calls]


def time_conv3d(seconds: float) -> None:
    import torch

    x, weight = (
        RANDOM.standard_normal(shape, np.float32)
        for shape in [(1, 32, 48, 48, 48), (32, 32, 3, 3, 3)]
    )
    ours = partial(convolt.conv3d, x, weight, padding=1)
    taken = median_seconds(ours, seconds)
    formats = torch.contiguous_format, torch.channels_last_3d
    inputs = [torch.tensor(x).contiguous(memory_format=one) for one in formats]
    theirs = [partial(torch.conv3d, one, torch.tensor(weight), padding=1) for one in inputs]
    np.testing.assert_allclose(ours(), theirs[0](), 0, 1e-2)
    best = min(median_seconds(call, seconds) for call in theirs)
    print(f"conv3d: {taken * 1e3:.1f} ms, PyTorch {best * 1e3:.1f} ms, ratio {best / taken:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.15, help="per library and round")
    args = parser.parse_args()
    print("| Filter | SciPy ms | OpenCV ms | convolt ms | Ratio |\n|---|--:|--:|--:|--:|")
    ratios = []
    for name, case in CASES.items():
        calls = calls_of(case)
        rounds = [
            [median_seconds(call, args.seconds) for call in calls] for _ in range(args.rounds)
        ]
        ours, *peers = np.min(rounds, axis=0) * 1e3
        ratios.append(min(peers) / ours)
        cells = [f"{one:.2f}" for one in peers] + [""] * (2 - len(peers))
        print(f"| {name} | {' | '.join(cells)} | {ours:.2f} | **{ratios[-1]:.2f}** |")
    print(
        f"\nMean {geometric_mean(min(ratio, 4) for ratio in ratios):.2f}, lowest {min(ratios):.2f}"
    )
    time_conv3d(4 * args.seconds)


if __name__ == "__main__":
    main()
