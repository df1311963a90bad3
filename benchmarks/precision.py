"""Time precision="high" and quantized models, and print their errors beside their speed.

The method is that of networks.py. The trained ResNet-50, 100 MB, comes from Hugging Face.
"""

import argparse
import logging
import os
import tempfile
import types
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from layers import Array
from networks import NETWORKS, export, picture
from processes import in_new_process
from runtimes import RUNTIMES

PEERS = "onnxruntime", "openvino"
QUANTIZED = "ResNet-18", "ResNet-50", "MobileNetV2", "EfficientNet-B0", "U-Net"
PHOTOGRAPHS = "astronaut", "cat", "coffee", "rocket", "hubble_deep_field", "immunohistochemistry"


def measure(runtime: str, name: str, path: Path, args: argparse.Namespace) -> tuple[float, float]:
    """The milliseconds of a call, and its error as a share of the largest exact output."""
    import convolt
    from convolt.cli.bench import median_seconds

    x, exact = picture(name), np.load(path.with_suffix(".npy"))
    if runtime == "high":
        network = convolt.load(path, precision="high", threads=args.threads)
        call = lambda: network(x)  # noqa: E731
    else:
        call = RUNTIMES[runtime](path, x, args.threads)
    error = np.abs(call() - exact).max() / np.abs(exact).max()
    return 1e3 * median_seconds(call, args.seconds), error


def quantize(name: str, path: Path) -> None:
    """Replaces a model, and its result with that of the quantized operators as they are written."""
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    feeds = iter([{"x": picture(name)}])
    reader = types.SimpleNamespace(get_next=lambda: next(feeds, None))
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        onnx.load(path), path, reader, per_channel=True, activation_type=unsigned
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    exact, *_ = onnxruntime.InferenceSession(path, options).run(None, {"x": picture(name)})
    np.save(path.with_suffix(".npy"), exact)


def print_table(ours: str, folder: Path, args: argparse.Namespace) -> None:
    """Of "high" beside float32, or of "convolt" on quantized models."""
    runtimes = (ours, *PEERS, *["convolt"] * (ours == "high"))
    print("\n| Network |", " | ".join(f"{one} ms | error" for one in runtimes), "| Ratio |")
    ratios = []
    for name in NETWORKS if ours == "high" else QUANTIZED:
        path = folder / "net.onnx"
        in_new_process(export, name, path)
        if ours != "high":
            in_new_process(quantize, name, path)
        rounds = [
            [in_new_process(measure, one, name, path, args) for one in runtimes]
            for _ in range(args.rounds)
        ]
        best = np.min(rounds, 0)
        ratios.append(best[1:3, 0].min() / best[0, 0])
        cells = " | ".join(f"{ms:.1f} | {error:.0e}" for ms, error in best)
        print(f"| {name} | {cells} | **{ratios[-1]:.2f}** |", flush=True)
    print(f"\nMean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


def trained_resnet50() -> Any:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch import nn

    from tests.support import architectures

    stored = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
    names = ["conv1", "bn1"]
    for stage, blocks in enumerate([3, 4, 6, 3], 1):
        for block in range(blocks):
            parts = ["conv1", "bn1", "conv2", "bn2", "conv3", "bn3"]
            parts += ["downsample.0", "downsample.1"] * (block == 0)
            names += [f"layer{stage}.{block}.{part}" for part in parts]
    model = architectures.resnet([3, 4, 6, 3], bottleneck=True)
    layers = [
        one for one in model.modules() if isinstance(one, nn.Conv2d | nn.BatchNorm2d | nn.Linear)
    ]
    for name, layer in zip([*names, "fc"], layers, strict=True):
        layer.load_state_dict({key: stored[f"{name}.{key}"] for key in layer.state_dict()})
    return model.eval()


def print_trained_errors(path: Path) -> None:
    import skimage.data
    import torch
    from PIL import Image, ImageOps

    import convolt

    def prepared(name: str) -> Array:
        photograph = ImageOps.fit(Image.fromarray(getattr(skimage.data, name)()), (224, 224))
        pixels = (np.asarray(photograph) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return np.float32(pixels.transpose(2, 0, 1)[None])

    torch.onnx.export(trained_resnet50(), (torch.zeros(1, 3, 224, 224),), path, verbose=False)
    high, highest = (convolt.load(path, precision=one) for one in ("high", "highest"))
    print("\n| Photograph | Class | The same class | Largest change of a logit |")
    for name in PHOTOGRAPHS:
        found, exact = high(prepared(name)), highest(prepared(name))
        change = np.abs(found - exact).max() / np.abs(exact).max()
        print(f"| {name} | {exact.argmax()} | {found.argmax() == exact.argmax()} | {change:.1e} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.3, help="per runtime and round")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(print_trained_errors, Path(folder, "trained.onnx"))
        for ours in "high", "convolt":
            print_table(ours, Path(folder), args)


if __name__ == "__main__":
    main()
