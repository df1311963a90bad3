"""Time layers and networks on 1, 2, 4, ... threads, beside PyTorch and ONNX Runtime.

Each library and thread count has a process of its own. Results are checked by compare.py and
networks.py, which time the same calls.
"""

import argparse
import math
import os
import tempfile
from pathlib import Path

import networks
from layers import LAYERS
from libraries import PREPARED
from processes import in_new_process
from runtimes import RUNTIMES

LIBRARIES = ["convolt", "torch", "onnxruntime"]
LAYER_NAMES = [
    "ResNet, 64 at 56",
    "ResNet, 512 at 7",
    "VGG, 256 at 56",
    "ResNet, 256 to 1024 at 14",
    "ResNet, 7x7 stem",
    "ConvNeXt, 7x7, 96 at 56",
    "gray 1080p, 7x7",
]
NETWORK_NAMES = ["ResNet-18", "ResNet-50", "MobileNetV2", "U-Net"]


def export_networks(folder: str) -> None:
    for index, name in enumerate(NETWORK_NAMES):
        networks.export(name, Path(folder, f"{index}.onnx"))


def time_library(library: str, threads: int, folder: str, seconds: float) -> dict[str, float]:
    """By the name of the layer or network, each in the library's better layout."""
    from convolt.cli.bench import median_seconds

    times = {}
    for layer in LAYERS:
        if layer.name in LAYER_NAMES:
            forms = PREPARED[library](layer, threads)
            times[layer.name] = min(median_seconds(call, seconds) for _, call in forms)
    if library in RUNTIMES:
        for index, name in enumerate(NETWORK_NAMES):
            call = RUNTIMES[library](Path(folder, f"{index}.onnx"), networks.picture(name), threads)
            times[name] = median_seconds(call, 4 * seconds)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", help="by default, powers of two")
    parser.add_argument("--seconds", type=float, default=0.05, help="per layer and form")
    args = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    counts = args.threads or [1 << power for power in range(cores.bit_length())]

    with tempfile.TemporaryDirectory() as folder:
        in_new_process(export_networks, folder)
        times = {
            (library, count): in_new_process(time_library, library, count, folder, args.seconds)
            for count in counts
            for library in LIBRARIES
        }
    first, *more = counts
    print("In brackets is the faster peer's time over convolt's.\n")
    print(f"| | ms on {first} |", " | ".join(f"Speed-up on {count}" for count in more), "|")
    print("|---" + "|--:" * len(counts) + "|")
    for name, alone in times["convolt", first].items():
        cells = []
        for count in counts:
            ours, *peers = (times[library, count].get(name, math.inf) for library in LIBRARIES)
            figure = f"{ours * 1e3:.2f}" if count == first else f"{alone / ours:.1f}"
            cells.append(f"{figure} ({min(peers) / ours:.2f})")
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
