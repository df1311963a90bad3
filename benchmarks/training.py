"""Time training beside PyTorch, and print the tables of docs/performance.md.

The method is that of compare.py. Each side is timed in both memory formats, and its better counts.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import convolt
from convolt.cli.bench import median_seconds
from layers import TRAINED_LAYERS, Layer
from libraries import LAYOUTS, in_layout
from processes import in_new_process, memory

sys.path.append(str(Path(__file__).parents[1]))

VGG_WIDTHS = 64, 128, 256
TORCH_MODELS: dict[str, Callable[[Any], Any]] = {
    "ResNet-18": lambda zoo: zoo.resnet([2, 2, 2, 2]),
    "MobileNetV3": lambda zoo: zoo.mobilenet_v3(),
    "ConvNeXt-T": lambda zoo: zoo.convnext([3, 3, 9, 3]),
}
Call = Callable[[], Any]


class Outcome(NamedTuple):
    seconds: float
    results: list[Any]
    """Of the first three calls."""
    added_bytes: int
    """The peak, above what the process held with its imports."""


def as_format(layout: str) -> Any:
    import torch

    return torch.channels_last if layout == "NHWC" else torch.contiguous_format


def layer_step(layer: Layer, library: str, layout: str) -> Call:
    """The forward pass and both gradients, from plain weights. It gives a sample of each."""
    (x, weight, bias), options = layer.arrays(), layer.options
    shape = convolt.Conv2d(weight, **options).explain(x.shape).output_shape
    grad = np.random.default_rng(1).standard_normal(shape, np.float32)
    if library == "convolt":
        x, grad, options = (
            in_layout(x, layout),
            in_layout(grad, layout),
            options | {"layout": layout},
        )
        middle = (0, 1, 1, slice(None)) if layout == "NHWC" else (0, slice(None), 1, 1)
        return lambda: [
            convolt.conv2d(x, weight, bias, **options)[middle].copy(),
            convolt.conv2d_grad_input(grad, weight, x.shape, **options)[middle].copy(),
            convolt.conv2d_grad_weight(x, grad, weight.shape, **options)[0].copy(),
        ]
    import torch

    x, weight, grad = (
        torch.tensor(a).to(memory_format=as_format(layout)) for a in (x, weight, grad)
    )
    pairs = ([size] * 2 for size in (layer.stride, layer.padding, layer.dilation))
    geometry, shifts = (*pairs, False, [0, 0], layer.groups), torch.tensor(bias)

    def step() -> list[Any]:
        y = torch.convolution(x, weight, shifts, *geometry)
        wanted = [True, True, False]
        back, change, _ = torch.ops.aten.convolution_backward(
            grad, x, weight, None, *geometry, wanted
        )
        return [part.numpy().copy() for part in (y[0, :, 1, 1], back[0, :, 1, 1], change[0])]

    return step


def torch_step(model: Any, x: Any, labels: Any, rate: float) -> Call:
    import torch

    optimizer = torch.optim.SGD(model.parameters(), rate, momentum=0.9)

    def step() -> list[float]:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return step


def accelerated(name: str, trains: bool, library: str, layout: str) -> Call:
    import torch

    import convolt.torch
    from tests.support import architectures

    torch.manual_seed(0)
    model = TORCH_MODELS[name](architectures).to(memory_format=as_format(layout)).train(trains)
    x = torch.randn((16, 3, 128, 128) if trains else (1, 3, 224, 224))
    x = x.to(memory_format=as_format(layout))
    if library != "torch":
        convolt.torch.accelerate(model)
    if library == "own pool":
        convolt.torch.team._entry_points = lambda: None
    if trains:
        return torch_step(model, x, torch.arange(16), 1e-4)
    return torch.no_grad()(lambda: [model(x).numpy()])


def vgg(library: str, layout: str) -> Call:
    from convolt.train import SGD, Trainer

    def network(layers: Any, x: Any) -> Any:
        for width in VGG_WIDTHS:
            for _ in range(2):
                x = layers.relu(layers.batch_norm(layers.conv(x, width, bias=False)))
            x = layers.max_pool(x)
        return layers.dense(x, 10)

    x, labels = np.random.default_rng(0).random((64, 3, 32, 32), np.float32), np.arange(64) % 10
    trainer = Trainer(network, x.shape[1:], SGD(1e-4, momentum=0.9))
    if library == "convolt":
        return lambda: [trainer.step(x, labels)]
    import torch

    from tests.support.architectures import unit

    layers = []
    for channels, width in zip((3, *VGG_WIDTHS), VGG_WIDTHS, strict=False):
        relu = partial(torch.nn.ReLU, inplace=True)
        layers += [unit(size, width, 3, activation=relu) for size in (channels, width)]
        layers.append(torch.nn.MaxPool2d(2))
    model = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(16 * width, 10))
    arrays = (array for name, array in trainer.arrays().items() if name.startswith("parameters/"))
    for parameter, array in zip(model.parameters(), arrays, strict=True):
        parameter.data = torch.from_numpy(array)
    images = torch.tensor(x).to(memory_format=as_format(layout))
    return torch_step(model.to(memory_format=as_format(layout)), images, torch.tensor(labels), 1e-4)


def measure(prepare: Any, library: str, layout: str, args: argparse.Namespace) -> Outcome:
    convolt.set_num_threads(args.threads)
    if library == "torch" or getattr(prepare, "func", None) is accelerated:
        import torch._dynamo  # which the optimizers load

        torch.set_num_threads(args.threads)
    before = memory("VmRSS")
    call = prepare(library, layout)
    results = [part for _ in range(3) for part in call()]
    return Outcome(median_seconds(call, args.seconds), results, memory("VmHWM") - before)


def compare(prepare: Any, libraries: list[str], args: argparse.Namespace) -> list[Outcome]:
    """Each library's best, once its results are seen to match the first one's."""
    found: dict[str, list[Outcome]] = {library: [] for library in libraries}
    for layout in LAYOUTS * args.rounds:
        for library, outcomes in found.items():
            outcomes.append(in_new_process(measure, prepare, library, layout, args))
            for got, want in zip(outcomes[-1].results, found[libraries[0]][0].results, strict=True):
                limit = 1e-3 if np.isscalar(want) else 1e-4 * np.abs(want).max()
                np.testing.assert_allclose(got, want, 0, limit, err_msg=library)
    return [min(outcomes, key=lambda outcome: outcome.seconds) for outcomes in found.values()]


def row(name: str, theirs: Outcome, ours: Outcome) -> float:
    ratio = theirs.seconds / ours.seconds
    print(f"| {name} | {theirs.seconds * 1e3:.2f} | {ours.seconds * 1e3:.2f} | **{ratio:.2f}** |")
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["layers", "networks"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="per format and round")
    args = parser.parse_args()

    heading = "| PyTorch ms | ms | Ratio |\n|---|--:|--:|--:|"
    if args.only != "networks":
        print("| Forward and both gradients", heading)
        ratios = [
            row(layer.name, *compare(partial(layer_step, layer), ["torch", "convolt"], args))
            for layer in TRAINED_LAYERS
        ]
        print(f"\nMean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}\n")
    if args.only != "layers":
        print("| Network", heading)
        for name, trains in (("training step", True), ("inference", False)):
            theirs, ours, apart = compare(
                partial(accelerated, "ResNet-18", trains), ["torch", "convolt", "own pool"], args
            )
            row(f"ResNet-18 {name}, through `accelerate`", theirs, ours)
            row("The same, with a second pool of threads", theirs, apart)
        for name in "MobileNetV3", "ConvNeXt-T":
            outcomes = compare(partial(accelerated, name, True), ["torch", "convolt"], args)
            row(f"{name} training step, through `accelerate`", *outcomes)
        theirs, ours = compare(vgg, ["torch", "convolt"], args)
        row("VGG training step, on convolt's graph", theirs, ours)
        added = (f"{outcome.added_bytes / 1e6:.0f} MB" for outcome in (ours, theirs))
        print("\nVGG adds {}, and {} in PyTorch.".format(*added))


if __name__ == "__main__":
    main()
