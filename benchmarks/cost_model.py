"""Check the cost model against the clock, on seeded random layers.

Times "auto" beside every algorithm that can be forced, and reports how often it is within 20% of
the best. With --kernels, each form of each algorithm is forced, which is the harder test.
With --high, it reports the layers on which precision="high" is slower than "highest".
"""

import argparse
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from convolt.conv.layer import cached_convolution
from convolt.conv.options import parse_options
from convolt.ir.geometry import Options

ALGORITHMS = ["direct", "winograd", "fft"]
KERNELS = ["dense", "depthwise", "row", "winograd4", "winograd6", "winograd8", "fft"]
SCALED = "scaled-int16"
Case = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any], Options]


def random_cases(seed: int) -> Iterator[Case]:
    pick = random.Random(seed).choice
    widths = [8, 12, 16, 24, 32, 48, 64, 96, 128, 200, 256, 384, 512]
    while True:
        size, groups = pick([7, 10, 14, 19, 28, 40, 56, 75, 112, 160]), 1
        channels, filters, taps = pick(widths), pick(widths), pick([1, 2, 3, 3, 3, 3, 4, 5, 7])
        match pick(["dense", "dense", "dense", "first", "grouped", "depthwise", "image"]):
            case "first":
                channels, size = pick([1, 2, 3, 4]), pick([28, 96, 224])
            case "grouped":
                groups = pick([2, 4, 8, 32])
                channels = filters = groups * pick([2, 4, 8, 16, 32])
            case "depthwise":
                groups, filters, taps = channels, channels, pick([3, 3, 5, 7, 9, 13, 21, 31])
            case "image":
                channels, size = pick([1, 3]), pick([256, 600, 1200])
                filters, groups = pick([(channels, channels), (1, 1), (4, 1)])
                taps = pick([3, 5, 7, 9, 11, 15, 25, 45])
        stride, dilation = pick([(1, 1)] * 6 + [(2, 1), (1, 2), (1, 4)])
        batch, layout = pick([1, 1, 1, 4, 16]), pick(["NCHW", "NHWC"])
        dtype = np.dtype(pick([np.float32] * 4 + [np.float16, np.float64]))
        weight_shape = filters, channels // groups, taps, taps
        shape = (batch, channels, size, size) if layout == "NCHW" else (batch, size, size, channels)
        if 2e6 < batch * (size / stride) ** 2 * np.prod(weight_shape) < 1.5e9:
            options = parse_options(stride, "same", dilation, groups, layout, None, "auto")
            yield shape, weight_shape, dtype, options


def best_times(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The calls take turns, so that a slow spell of the machine hits them alike."""
    samples: dict[str, list[float]] = defaultdict(list)
    for _ in range(7):
        for name, call in calls.items():
            call()
            start, count = time.perf_counter(), 0
            while not count or time.perf_counter() < start + 1e-3:
                call()
                count += 1
            samples[name].append((time.perf_counter() - start) / count)
    return {name: statistics.median_low(sorted(found)[:3]) for name, found in samples.items()}


def measure(
    case: Case, names: list[str], plain: bool
) -> tuple[str, dict[str, tuple[float, float]]]:
    """The kernel that "auto" picks, and each kernel's seconds and estimated cycles."""
    shape, weight_shape, dtype, options = case
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32).astype(dtype)
    weight = rng.standard_normal(weight_shape, np.float32).astype(dtype)
    calls: dict[str, Callable[[], object]] = {}
    estimates: dict[str, float] = {}
    for name in ["auto", *names]:
        try:
            forced = options._replace(algorithm=name)
            convolution = cached_convolution(shape, x.dtype, weight_shape, forced, plain, False)
        except ValueError:
            continue
        _, kernel, cycles, packing = convolution.native.candidates[0]
        estimates[kernel] = cycles + plain * packing
        # Timing a kernel that is expected to take ten times as long would only cost time.
        if kernel not in calls and estimates[kernel] < 10 * min(estimates.values()):
            kept = None if plain else convolution.pack(weight, None)
            calls[kernel] = lambda c=convolution, k=kept: c.run(k or c.pack(weight, None), x)
    times = best_times(calls)
    return next(iter(calls)), {name: (times[name], estimates[name]) for name in times}


def compare_precisions(cases: Iterator[Case], layers: int) -> None:
    """Times both precisions on the layers where they choose different kernels."""
    gains: list[float] = []
    for case in islice(cases, 100 * layers):  # on some CPUs, they never do
        shape, weight_shape, dtype, options = case
        high = options._replace(algorithm="auto+high")
        convolution = cached_convolution(shape, dtype, weight_shape, high, False, False)
        if convolution.native.candidates[0][1] != SCALED:
            continue
        chosen, found = measure(case, [SCALED], plain=False)
        gains.append(found[chosen][0] / found[SCALED][0])
        if gains[-1] < 0.97:
            print(
                f"{gains[-1]:.2f}x beside {chosen}, for {options.layout} {shape} * {weight_shape}"
            )
        if len(gains) == layers:
            break
    if not gains:
        return print("This CPU gains nothing from 16-bit integers.")
    mean, slower = statistics.geometric_mean(gains), sum(gain < 0.97 for gain in gains)
    print(f"{mean:.2f} times as fast, and over 3% slower on {slower} of {len(gains)} layers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kernels", action="store_true", help="force every form of an algorithm")
    parser.add_argument("--plain", action="store_true", help="pack the weights on every call")
    parser.add_argument("--high", action="store_true", help='compare "high" with "highest"')
    args = parser.parse_args()
    if args.high:
        return compare_precisions(random_cases(args.seed), args.layers)

    losses: list[float] = []
    rates: dict[str, list[float]] = defaultdict(list)
    for _, case in zip(range(args.layers), random_cases(args.seed), strict=False):
        chosen, found = measure(case, KERNELS if args.kernels else ALGORITHMS, args.plain)
        best = min(found, key=found.__getitem__)
        losses.append(found[chosen][0] / found[best][0])
        for kernel, (seconds, cycles) in found.items():
            rates[kernel].append(cycles / seconds / 1e9)
        if losses[-1] > 1.2:
            shape, weight_shape, dtype, options = case
            print(
                f"{losses[-1]:.2f}x: {chosen}, not {best} (estimated "
                f"{found[best][1] / found[chosen][1]:.2f}x), for {dtype} {options.layout} {shape} "
                f"* {weight_shape}, stride {options.stride[0]}, dilation {options.dilation[0]}"
            )

    print("Estimated cycles per nanosecond, which a perfect model would hold equal:")
    for kernel, found_rates in sorted(rates.items()):
        low, middle, high = np.percentile(found_rates, [10, 50, 90])
        print(f"  {kernel:10} {middle:.1f}, with 80% of layers from {low:.1f} to {high:.1f}")
    share = sum(loss <= 1.2 for loss in losses) / len(losses)
    print(f"auto is within 20% of the best on {share:.0%} of {len(losses)} layers")
    print(f"mean loss {statistics.geometric_mean(losses):.3f}x, worst {max(losses):.2f}x")


if __name__ == "__main__":
    main()
