"""`convolt classify`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convolt.cli.models import (
    AlgorithmOption,
    DeviationOption,
    MeanOption,
    Model,
    ModelArgument,
    NamesOption,
    WeightsArgument,
)
from convolt.cli.terminal import printable
from convolt.io.text import read_names


def classify(
    model: ModelArgument,
    picture: Annotated[Path, typer.Option("--input", "-i", help="A picture.")],
    weights: WeightsArgument = None,
    names: NamesOption = None,
    top: Annotated[int, typer.Option(min=1, help="How many classes to show.")] = 5,
    mean: MeanOption = "0",
    std: DeviationOption = "1",
    algorithm: AlgorithmOption = "auto",
) -> None:
    """Show the likeliest classes of a picture."""
    loaded = Model(model, weights, mean, std, algorithm)
    network = loaded.network
    if loaded.darknet and loaded.darknet.heads:
        raise ValueError(f"{model} is a detector; use convolt detect")
    if (len(network.inputs), len(network.outputs)) != (1, 1):
        raise ValueError(f"{model} is no classifier, which has one input and one output")
    output = network(*(loaded.read(name, picture) for name in network.inputs))
    if output.size != max(output.shape, default=0) or not np.isfinite(output).all():
        raise ValueError(f"{model} gives shape {output.shape}, expected one finite score per class")
    scores = output.ravel().astype(float)
    # Darknet's outputs are shown as they are. Most ONNX files end before their softmax.
    if not loaded.darknet and (scores.min() < 0 or abs(scores.sum() - 1) > 0.01):
        scores = np.exp(scores - np.logaddexp.reduce(scores))
    labels = read_names(names, len(scores)) if names else None
    for at in np.argsort(-scores, kind="stable")[:top]:
        print(f"{scores[at]:7.2%}  {printable(labels[at]) if labels else at}")
