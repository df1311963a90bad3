"""`convolt classify`."""

import contextlib
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convolt.arrays import Array
from convolt.cli.folders import Pictures
from convolt.cli.models import (
    AlgorithmOption,
    DeviationOption,
    MeanOption,
    Model,
    ModelArgument,
    NamesOption,
    PrecisionOption,
    WeightsArgument,
)
from convolt.cli.terminal import printable
from convolt.io.text import read_names
from convolt.runtime.network import Network
from convolt.vision.yolo import class_names


def classify(
    model: ModelArgument,
    picture: Annotated[Path, typer.Option("--input", "-i", help="A picture, or a folder of them.")],
    weights: WeightsArgument = None,
    names: NamesOption = None,
    top: Annotated[int, typer.Option(min=1, help="How many classes to show.")] = 5,
    mean: MeanOption = "0",
    std: DeviationOption = "1",
    algorithm: AlgorithmOption = "auto",
    precision: PrecisionOption = "highest",
) -> None:
    """Show the likeliest classes of pictures."""
    loaded = Model(model, weights, mean, std, algorithm, precision)
    network = loaded.network
    if loaded.has_heads:
        raise ValueError(f"{model} is a detector; use convolt detect")
    if (len(network.inputs), len(network.outputs)) != (1, 1):
        raise ValueError(f"{model} is no classifier, which has one input and one output")
    pictures = Pictures(picture)
    labels: list[str] = []
    for path in pictures.paths:
        inputs = []
        with pictures.attempt():
            inputs = [loaded.read(name, path) for name in network.inputs]
        if not inputs:
            continue
        scores = _probabilities(model, network(*inputs), is_darknet=loaded.darknet is not None)
        labels = labels or _labels(network, names, len(scores))
        if pictures.is_folder:
            print(printable(f"{path}:"))
        for at in np.argsort(-scores, kind="stable")[:top]:
            print(f"{scores[at]:7.2%}  {printable(labels[at])}")
    pictures.check()


def _labels(network: Network, names: Path | None, classes: int) -> list[str]:
    """From the file, or else from the model if it has them as Ultralytics writes them."""
    if names:
        return read_names(names, classes)
    with contextlib.suppress(ValueError):
        if len(own := class_names(network.metadata)) == classes:
            return own
    return list(map(str, range(classes)))


def _probabilities(model: Path, output: Array, *, is_darknet: bool) -> Array:
    if output.size != max(output.shape, default=0) or not np.isfinite(output).all():
        raise ValueError(f"{model} gives shape {output.shape}, expected one finite score per class")
    scores = output.ravel().astype(float)
    # Darknet's outputs are shown as they are. Most ONNX files end before their softmax.
    if not is_darknet and (scores.min() < 0 or abs(scores.sum() - 1) > 0.01):
        scores = np.exp(scores - np.logaddexp.reduce(scores))
    return scores
