"""Time a Darknet detector's training step beside the same network's in PyTorch.

    python benchmarks/detector_training.py yolov4-tiny.cfg

convolt reads and augments JPEGs of 640x480, none of them kept in memory, and computes the whole
loss. PyTorch gets a batch that is ready, and the mean square of its outputs as the loss. It is
timed in both memory formats, and its better counts.
"""

import argparse
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from convolt.darknet import Network
from processes import in_new_process

PICTURES, BOXES = 48, 7  # an average picture of COCO has so many
ACTIVATIONS = {"leaky": "leaky_relu", "logistic": "sigmoid", "swish": "silu"}


def write_pictures(folder: Path, classes: int) -> None:
    import skimage.data

    random = np.random.default_rng(0)
    photographs = skimage.data.astronaut(), skimage.data.coffee(), skimage.data.cat()
    for number in range(PICTURES):
        picture = Image.fromarray(photographs[number % 3]).resize((640, 480))
        picture.save(folder / f"{number}.jpg", quality=92)
        boxes = random.uniform((0.2, 0.2, 0.05, 0.05), (0.8, 0.8, 0.4, 0.4), (BOXES, 4))
        np.savetxt(
            folder / f"{number}.txt",
            np.column_stack([random.integers(classes, size=BOXES), boxes]),
            "%g",
        )


def convolt_step(network: Network, folder: Path) -> Callable[[], object]:
    from convolt.darknet.training import examples
    from convolt.darknet.training.batches import batches
    from convolt.darknet.training.datasets import read_data_set

    examples._MAX_KEPT_BYTES = 0
    stream = batches(network, read_data_set(folder, network, 0), list(range(network.batch)))
    return lambda: network.train_batch(*next(stream))


def torch_step(network: Network, layout: str) -> Callable[[], object]:
    import torch
    from torch import nn
    from torch.nn import functional

    convolutions = {}
    for one in (layer for layer in network.layers if layer.type == "convolutional"):
        sizes = one.c, one.n, one.size, one.stride_x, one.pad
        first = nn.Conv2d(*sizes, groups=one.groups, bias=not one.batch_normalize)
        convolutions[one.label] = nn.Sequential(
            first, *[nn.BatchNorm2d(one.n)] * one.batch_normalize
        )
    form = torch.channels_last if layout == "NHWC" else torch.contiguous_format
    model = nn.ModuleDict(convolutions).to(memory_format=form)
    optimizer = torch.optim.SGD(model.parameters(), 1e-5, momentum=0.9, weight_decay=5e-4)
    images = torch.rand(network.batch, *network.shape).to(memory_format=form)

    def output(layer: Any, x: Any, *others: Any) -> Any:
        match layer.type:
            case "convolutional":
                y, name = model[layer.label](x), str(layer.activation)
                options = {"negative_slope": 0.1, "inplace": True} if name == "leaky" else {}
                return (
                    y
                    if name == "linear"
                    else getattr(functional, ACTIVATIONS.get(name, name))(y, **options)
                )
            case "maxpool" if layer.stride_x == layer.size:
                return functional.max_pool2d(x, layer.size)
            case "maxpool":
                padded = functional.pad(
                    x, [layer.pad // 2, layer.pad - layer.pad // 2] * 2, "replicate"
                )
                return functional.max_pool2d(padded, layer.size, layer.stride_x)
            case "route":
                parts = [one.chunk(layer.groups, 1)[layer.group_id] for one in (x, *others)]
                return torch.cat(parts, 1) if others else parts[0]
            case "shortcut":
                return x + others[0]
            case "upsample":
                return functional.interpolate(x, scale_factor=layer.stride_x)
            case "dropout":
                return functional.dropout(x, layer.probability)
            case "yolo":
                return x
        raise ValueError(f"[{layer.type}] is not timed")

    def step() -> None:
        optimizer.zero_grad()
        results = {None: images}
        for layer in network.layers:
            results[layer] = results[None] = output(layer, *map(results.get, layer.sources))
        loss = sum(results[head].square().mean() for head in network.heads)
        results.clear()
        loss.backward()
        optimizer.step()

    return step


def seconds(library: str, folder: Path, args: argparse.Namespace) -> float:
    network = Network(folder / "net.cfg")
    step = convolt_step(network, folder) if library == "convolt" else torch_step(network, library)
    times = []
    for _ in range(2 + args.steps):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cfg", type=Path)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    os.environ["CONVOLT_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(args.threads)

    text = args.cfg.read_text()
    for key, value in {"batch": args.batch, "subdivisions": 1, "random": 0}.items():
        text = re.sub(rf"(?m)^{key} *=.*", f"{key}={value}", text)
    with tempfile.TemporaryDirectory() as name:
        (cfg := Path(name, "net.cfg")).write_text(text)
        write_pictures(cfg.parent, Network(cfg).heads[0].classes)
        ours, *peers = (
            in_new_process(seconds, one, cfg.parent, args) for one in ("convolt", "NCHW", "NHWC")
        )
    print("| Network | PyTorch ms | convolt ms | Ratio |\n|---|--:|--:|--:|")
    print(
        f"| {args.cfg.stem} | {min(peers) * 1e3:.0f} | {ours * 1e3:.0f} "
        f"| **{min(peers) / ours:.2f}** |"
    )


if __name__ == "__main__":
    main()
