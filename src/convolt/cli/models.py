"""What the commands that take a model share: its arguments, and both of its formats."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convolt import darknet, load
from convolt.arrays import Array
from convolt.cli.inputs import read_input
from convolt.ir.geometry import CPU_ALGORITHMS
from convolt.loading import is_darknet
from convolt.runtime.network import Network

_PER_CHANNEL = "One number, or three with commas between."

ModelArgument = Annotated[Path, typer.Argument(help="An ONNX file, or a Darknet cfg.")]
CfgArgument = Annotated[Path, typer.Argument(help="A Darknet cfg.")]
WeightsArgument = Annotated[Path | None, typer.Argument(help="The weights for a cfg.")]
NamesOption = Annotated[Path | None, typer.Option(help="A file with one class name per line.")]
MeanOption = Annotated[
    str, typer.Option(help=f"Taken from a picture's values, which go from 0 to 1. {_PER_CHANNEL}")
]
DeviationOption = Annotated[str, typer.Option(help=f"Divides them after that. {_PER_CHANNEL}")]


def _checked_algorithm(name: str | None) -> str | None:
    if name is not None and name not in CPU_ALGORITHMS:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(CPU_ALGORITHMS)}")
    return name


ALGORITHM_OPTION = typer.Option(
    callback=_checked_algorithm,
    metavar="|".join(CPU_ALGORITHMS),
    help="How to convolve. auto picks the fastest.",
)
AlgorithmOption = Annotated[str, ALGORITHM_OPTION]


class Model:
    def __init__(
        self, path: Path, weights: Path | None, mean: str, std: str, algorithm: str
    ) -> None:
        self._mean, self._deviation = _numbers("--mean", mean), _numbers("--std", std)
        if not self._deviation.all():
            raise ValueError(f"--std is {std!r}, expected no zero")
        self.darknet = darknet.Network(path, weights, algorithm=algorithm) if weights else None
        self.network = self.darknet.fused() if self.darknet else load(path, algorithm=algorithm)

    def read(self, name: str, path: Path) -> Array:
        """A .npy file as it is, or a picture as the format's own programs would fit it."""
        fit = self.darknet.fitted if self.darknet else None
        port = self.network.inputs[name]
        return read_input(path, name, port, self._mean, self._deviation, fit)


def for_timing(path: Path, weights: Path | None, algorithm: str) -> Network:
    """A cfg needs no weights for this."""
    if weights is not None or not is_darknet(path, weights):
        return load(path, weights, algorithm=algorithm)
    network = darknet.Network(path, algorithm=algorithm)
    for layer in network.layers:
        layer.rolling_variance = 1  # Darknet's zero would make every value overflow
    return network.fused()


def _numbers(option: str, text: str) -> Array:
    try:
        numbers = np.array([float(part) for part in text.split(",")])
    except ValueError:
        numbers = np.array([])
    if len(numbers) not in (1, 3) or not np.isfinite(numbers).all():
        raise ValueError(f"{option} is {text!r}, expected one number, or three with commas between")
    return numbers
