"""Time whole networks beside every installed runtime, and print the tables of docs/performance.md.

The method is that of compare.py. Results are checked against ONNX Runtime's.
"""

import argparse
import importlib
import importlib.util
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from layers import Array
from processes import in_new_process, memory
from runtimes import RUNTIMES

sys.path.append(str(Path(__file__).parents[1]))

TOLERANCE, PEER_TOLERANCE = 1e-4, 5e-3
# The side of the input, and how to build the network from tests/support/architectures.py.
NETWORKS: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "ResNet-18": (224, lambda zoo: zoo.resnet([2, 2, 2, 2])),
    "ResNet-50": (224, lambda zoo: zoo.resnet([3, 4, 6, 3], bottleneck=True)),
    "ResNeXt-50": (224, lambda zoo: zoo.resnet([3, 4, 6, 3], bottleneck=True, groups=32)),
    "MobileNetV2": (224, lambda zoo: zoo.mobilenet_v2()),
    "EfficientNet-B0": (224, lambda zoo: zoo.efficientnet_b0()),
    "ConvNeXt-T": (224, lambda zoo: zoo.convnext([3, 3, 9, 3])),
    "ViT-Tiny": (224, lambda zoo: zoo.VisionTransformer()),
    "Segmenter": (384, lambda zoo: zoo.Segmenter()),
    "Style transfer": (256, lambda zoo: zoo.style_transfer()),
    "U-Net": (256, lambda zoo: zoo.unet()),
    "Detector": (640, lambda zoo: zoo.Detector()),
}


def picture(name: str) -> Array:
    side = NETWORKS[name][0]
    return np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)


def export(name: str, path: Path) -> None:
    from tests.support import architectures

    x, (_, build) = picture(name), NETWORKS[name]
    # Every peer's converter reads what the older exporter writes.
    architectures.export(
        lambda: build(architectures), x.shape, path, dynamo=False, opset_version=17
    )
    np.save(path.with_suffix(".npy"), RUNTIMES["onnxruntime"](path, x, 1)())


def time_network(runtime: str, name: str, path: Path, args: argparse.Namespace) -> float:
    from convolt.cli.bench import median_seconds

    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # some peers chatter
    call, exact = (
        RUNTIMES[runtime](path, picture(name), args.threads),
        np.load(path.with_suffix(".npy")),
    )
    error = np.abs(np.reshape(call(), exact.shape) - exact).max() / np.abs(exact).max()
    if not error <= (TOLERANCE if runtime == "convolt" else PEER_TOLERANCE):
        raise ValueError(f"it is off by {error:.1e}")
    return median_seconds(call, args.seconds)


def time_runtimes(name: str, path: Path, args: argparse.Namespace) -> dict[str, float]:
    times = {runtime: math.inf for runtime in RUNTIMES if importlib.util.find_spec(runtime)}
    for runtime in list(times) * args.rounds:
        try:
            seconds = in_new_process(time_network, runtime, name, path, args)
            times[runtime] = min(times[runtime], seconds)
        except (ValueError, RuntimeError, BrokenProcessPool) as error:
            if runtime == "convolt":
                raise
            print(f"{runtime} is not timed on {name}: {error}", file=sys.stderr)
    return times


def cold_start(runtime: str, name: str, path: Path, threads: int) -> tuple[float, float, float]:
    """Seconds to import and from then to the first result, and the process's peak in bytes."""
    x, start = picture(name), time.perf_counter()
    importlib.import_module("convolt.onnx" if runtime == "convolt" else runtime)
    imported = time.perf_counter()
    call = RUNTIMES[runtime](path, x, threads)
    call()
    first = time.perf_counter()
    for _ in range(5):
        call()
    return imported - start, first - imported, memory("VmHWM")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", action="append", choices=NETWORKS)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.4, help="per runtime and round")
    args = parser.parse_args()

    print("| Network | Side |", " | ".join(f"{name} ms" for name in RUNTIMES), "| Ratio |")
    print("|---" + "|--:" * (len(RUNTIMES) + 2) + "|")
    ratios, starts = [], []
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(args.network or NETWORKS):
            path = Path(folder, f"net{index}.onnx")
            in_new_process(export, name, path)
            times = time_runtimes(name, path, args)
            cells = [f"{times.get(one, math.inf) * 1e3:.2f}".replace("inf", "") for one in RUNTIMES]
            ours = times.pop("convolt")
            ratios.append(min(times.values()) / ours)
            print(
                f"| {name} | {NETWORKS[name][0]} |", " | ".join(cells), f"| **{ratios[-1]:.2f}** |"
            )
            for runtime in ("convolt", "onnxruntime") * (name == "ResNet-50"):
                runs = [
                    in_new_process(cold_start, runtime, name, path, args.threads) for _ in range(7)
                ]
                imports, first, peak = map(median, zip(*runs, strict=True))
                starts.append(
                    f"| {runtime} | {imports * 1e3:.0f} | {first * 1e3:.0f} | {peak / 1e6:.0f} |"
                )
    print(f"\nMean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
    if starts:
        print("\n| ResNet-50 | Import ms | First result ms | Peak MB |\n|---|--:|--:|--:|")
        print(*starts, sep="\n")


if __name__ == "__main__":
    main()
