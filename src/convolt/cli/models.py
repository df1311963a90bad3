"""What the commands that take a model share: its arguments, and both of its formats."""

import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convolt import darknet, load
from convolt.arrays import Array
from convolt.cli.inputs import read_input
from convolt.errors import error_context
from convolt.io.pictures import Picture
from convolt.ir.geometry import CPU_ALGORITHMS
from convolt.ir.precision import PRECISIONS
from convolt.loading import is_darknet
from convolt.runtime.network import Network
from convolt.vision.description import Description

# Networks that make pictures pass black and white by some levels, and further in a few pixels.
_OVERSHOOT, _OUTLIERS = 32, 0.01
_PER_CHANNEL = "One number, or three with commas between."

ModelArgument = Annotated[
    Path, typer.Argument(help="An ONNX, TensorFlow or Paddle model, or a cfg.")
]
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


def _checked_precision(name: str) -> str:
    if name not in PRECISIONS:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(PRECISIONS)}")
    return name


ALGORITHM_OPTION = typer.Option(
    callback=_checked_algorithm,
    metavar="|".join(CPU_ALGORITHMS),
    help="How to convolve. auto picks the fastest.",
)
AlgorithmOption = Annotated[str, ALGORITHM_OPTION]
PrecisionOption = Annotated[
    str,
    typer.Option(
        callback=_checked_precision,
        metavar="|".join(PRECISIONS),
        help="high lets float32 layers run on 16-bit integers, with errors of up to 1e-3.",
    ),
]


class Model:
    def __init__(
        self, path: Path, weights: Path | None, mean: str, std: str, algorithm: str, precision: str
    ) -> None:
        self._mean, self._deviation = _numbers("--mean", mean), _numbers("--std", std)
        if not self._deviation.all():
            raise ValueError(f"--std is {std!r}, expected no zero")
        self.darknet = None
        if weights is not None and is_darknet(path, weights):
            self.darknet = darknet.Network(path, weights, algorithm=algorithm, precision=precision)
            self.network = self.darknet.fused()
        else:
            self.network = load(path, weights, algorithm=algorithm, precision=precision)
        with error_context(str(path)):
            described = self.darknet or Description.of(self.network.metadata)
        self._fitting = described.fitting if described else None
        """How Darknet fits a picture, for a cfg or for its export."""
        self.has_heads = self._fitting in ("stretch", "letterbox")

    def read(self, name: str, path: Path) -> Array:
        """A .npy file as it is, or a picture as the format's own programs would fit it."""
        port = self.network.inputs[name]
        return read_input(path, name, port, self._mean, self._deviation, self._fitting)

    def normalized(self, images: Array) -> Array:
        """With `--mean` and `--std`, along whichever axis has the channels."""
        is_planar = images.ndim == 4 and images.shape[1] in (1, 3)
        shape = (-1, 1, 1) if is_planar else (-1,)
        result: Array = (images - self._mean.reshape(shape)) / self._deviation.reshape(shape)
        return result

    def as_picture(self, output: Array) -> Picture:
        """Bytes stay as they are. Floats go from 0 to 1, once `--mean` and `--std` are undone."""
        pixels = output[0] if output.ndim == 4 and len(output) == 1 else output
        pixels = pixels[None] if pixels.ndim == 2 else pixels
        if pixels.ndim == 3 and len(pixels) in (1, 3):
            pixels = np.moveaxis(pixels, 0, 2)
        if pixels.ndim != 3 or pixels.shape[2] not in (1, 3) or not pixels.size:
            raise ValueError(f"the output has shape {output.shape}, which is no picture; use .npz")
        if pixels.dtype.kind in "iu":  # such as the class of each pixel
            levels = pixels
        elif pixels.dtype.kind == "f" and pixels.shape[2] >= max(
            self._mean.size, self._deviation.size
        ):
            levels = (pixels * self._deviation + self._mean) * 255
        else:
            levels = pixels * 255.0
        if np.mean(~((levels >= -_OVERSHOOT) & (levels <= 255 + _OVERSHOOT))) > _OUTLIERS:
            low, high = output.min(), output.max()
            warnings.warn(
                f"the output goes from {low:.3g} to {high:.3g}, and is clipped", stacklevel=1
            )
        return Picture(np.rint(np.nan_to_num(levels).clip(0, 255)).astype(np.uint8), None, {})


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
