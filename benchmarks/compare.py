"""Time convolt beside every installed peer, and print the table of docs/performance.md.

Each library runs in a process of its own, because idle thread pools spin. The libraries take turns
for several rounds, and a time is the lowest of the rounds' medians. Every result is first checked
against a float64 reference.
"""

import argparse
import importlib.util
import math
import os
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import convolt
import roofline
from convolt.cli.bench import median_seconds
from layers import LAYERS, Layer
from libraries import LAYOUTS, PLAIN, PREPARED, in_layout
from processes import in_new_process

sys.path.append(str(Path(__file__).parents[1]))
from tests.support import reference

# Some peers use inexact Winograd forms. They are timed as long as they are roughly right.
PEER_TOLERANCE = 5e-3
# So that one layer which every peer serves badly cannot carry the mean.
MAX_RATIO = 4
Times = dict[tuple[Layer, str], float]  # by layer and layout


class Row(NamedTuple):
    layer: Layer
    peer: str
    peer_seconds: float
    seconds: float
    layout_ratios: list[float | None]

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def time_library(library: str, layers: list[Layer], args: argparse.Namespace, folder: str) -> Times:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # some peers chatter
    times: Times = {}
    for index, layer in enumerate(layers):
        exact = np.load(f"{folder}/{index}.npy")
        promised = reference.TOLERANCE[np.dtype(layer.dtype).type]
        tolerance = promised if library == "convolt" else PEER_TOLERANCE
        for layout, call in (PLAIN if args.plain else PREPARED)[library](layer, args.threads):
            error = np.abs(np.array(call()) - in_layout(exact, layout)).max() / np.abs(exact).max()
            if error <= tolerance:
                seconds = median_seconds(call, args.seconds)
                times[layer, layout] = min(seconds, times.get((layer, layout), math.inf))
            elif library == "convolt":
                raise AssertionError(f"{layer.name}, {layout}: the error is {error:.1e}")
            else:
                print(f"{library} is off by {error:.1e} on {layer.name}", file=sys.stderr)
    return times


def measure(layers: list[Layer], args: argparse.Namespace) -> dict[str, Times]:
    wanted = PLAIN if args.plain else PREPARED
    found: dict[str, Times] = {name: {} for name in wanted if importlib.util.find_spec(name)}
    print(
        f"Timing {', '.join(found)}. Not installed: {', '.join(wanted.keys() - found) or 'none'}."
    )
    with tempfile.TemporaryDirectory() as folder:
        for index, layer in enumerate(layers):
            np.save(f"{folder}/{index}.npy", reference.conv2d(*layer.arrays(), **layer.options))
        for library in list(found) * args.rounds:
            times = in_new_process(time_library, library, layers, args, folder)
            for key, seconds in times.items():
                found[library][key] = min(seconds, found[library].get(key, math.inf))
    return found


def summarize(layer: Layer, found: dict[str, Times]) -> Row:
    ours = {layout: found["convolt"][layer, layout] for layout in LAYOUTS}
    peers = sorted(
        (seconds, library, layout)
        for library, times in found.items()
        for (timed, layout), seconds in times.items()
        if timed == layer and library != "convolt"
    )
    if not peers:
        sys.exit(f"No installed peer runs {layer.name}.")
    ratios = [
        next((seconds / ours[layout] for seconds, _, used in peers if used == layout), None)
        for layout in LAYOUTS
    ]
    return Row(layer, peers[0][1], peers[0][0], min(ours.values()), ratios)


def print_table(rows: list[Row], threads: int) -> None:
    peak = roofline.peak_flops(threads)
    print(f"\n{convolt._core.instruction_set()}, {threads} threads: peak {peak / 1e9:.0f} GFLOP/s")
    print(f"Memory: {roofline.bandwidth(1 << 30, threads) / 1e9:.0f} GB/s\n")
    print("| Family | Layer | Fastest peer | Peer ms | ms | Ratio | NCHW | NHWC | Peak | Copy |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for row in rows:
        layer, (x, weight, _) = row.layer, row.layer.arrays()
        explanation = convolt.Conv2d(weight, **layer.options).explain(x.shape)
        moved = (x.size + weight.size + math.prod(explanation.output_shape)) * x.itemsize
        flops = explanation.flops / row.seconds / (peak / 2 if layer.dtype == "float64" else peak)
        traffic = moved / row.seconds / roofline.bandwidth(moved, threads)
        cells = [layer.family, layer.name, row.peer, f"{row.peer_seconds * 1e3:.3f}"]
        cells += [f"{row.seconds * 1e3:.3f}", f"**{row.ratio:.2f}**"]
        cells += [f"{ratio:.2f}" if ratio else "" for ratio in row.layout_ratios]
        print("|", " | ".join([*cells, f"{flops:.0%}", f"{traffic:.0%}"]), "|")

    def mean(ratios: list[float | None]) -> str:
        return f"{geometric_mean(min(ratio, MAX_RATIO) for ratio in ratios if ratio):.2f}"

    print(
        f"\nMean {mean([row.ratio for row in rows])}, lowest {min(row.ratio for row in rows):.2f}"
    )
    for index, layout in enumerate(LAYOUTS):
        print(f"  {layout} {mean([row.layout_ratios[index] for row in rows])}")
    for family in dict.fromkeys(row.layer.family for row in rows):
        print(f"  {family} {mean([row.ratio for row in rows if row.layer.family == family])}")


def draw_chart(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [f"{row.layer.family}: {row.layer.name}" for row in rows],
        [min(row.ratio, MAX_RATIO) for row in rows],
        color=["#2a78b5" if row.ratio >= 1 else "#d1603d" for row in rows],
    )
    axes.bar_label(bars, [f"{row.ratio:.2f}" for row in rows], padding=3, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="The fastest peer's time over convolt's", xlim=(0, MAX_RATIO + 0.4))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    families = sorted({layer.family for layer in LAYERS})
    parser.add_argument("--family", action="append", choices=families)
    parser.add_argument("--plain", action="store_true", help="conv2d beside PyTorch's, unprepared")
    parser.add_argument("--threads", type=int, default=convolt.get_num_threads())
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=0.1, help="per form and round")
    parser.add_argument("--chart", type=Path, help="also draw the ratios to this file")
    args = parser.parse_args()

    layers = [layer for layer in LAYERS if layer.family in (args.family or families)]
    found = measure(layers, args)
    rows = [summarize(layer, found) for layer in layers]
    print_table(rows, args.threads)
    if args.chart:
        draw_chart(rows, args.chart)


if __name__ == "__main__":
    main()
