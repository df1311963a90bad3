"""`convolt run`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convolt import load
from convolt.arrays import Array
from convolt.cli.inputs import by_input, read_input
from convolt.cli.terminal import printable, shape_text
from convolt.files import write_arrays

_PER_CHANNEL = "One number, or three with commas between."


def run(
    model: Annotated[Path, typer.Argument(help="An ONNX file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="An .npz file, with each output under its name.")
    ],
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--input", "-i", metavar="[NAME=]FILE", help="A .npy file or a picture, for each input."
        ),
    ] = None,
    mean: Annotated[
        str,
        typer.Option(help=f"Taken from a picture's values, which go from 0 to 1. {_PER_CHANNEL}"),
    ] = "0",
    std: Annotated[str, typer.Option(help=f"Divides them after that. {_PER_CHANNEL}")] = "1",
) -> None:
    """Run a model on arrays or on a picture."""
    if output.suffix.lower() != ".npz":
        raise ValueError(f"{output} does not end in .npz, the format of the outputs")
    center, deviation = _numbers("--mean", mean), _numbers("--std", std)
    if not deviation.all():
        raise ValueError(f"--std is {std!r}, expected no zero")
    network = load(model)
    paths = by_input(network, "--input", files or [])
    if missing := [name for name in network.inputs if name not in paths]:
        raise ValueError(f"{model} needs an --input for {', '.join(map(repr, missing))}")
    inputs = {
        name: read_input(Path(paths[name]), name, port, center, deviation)
        for name, port in network.inputs.items()
    }
    results = network(**inputs)
    arrays = results if isinstance(results, tuple) else [results]
    # A name in a zip file ends at its first NUL, so control characters are spelled out.
    outputs = dict(zip(map(printable, network.outputs), arrays, strict=True))
    write_arrays(output, outputs)
    listed = (
        f"{name} ({array.dtype}, {shape_text(array.shape)})" for name, array in outputs.items()
    )
    print(f"Wrote {printable(str(output))}: {', '.join(listed)}")


def _numbers(option: str, text: str) -> Array:
    try:
        numbers = np.array([float(part) for part in text.split(",")])
    except ValueError:
        numbers = np.array([])
    if len(numbers) not in (1, 3) or not np.isfinite(numbers).all():
        raise ValueError(f"{option} is {text!r}, expected one number, or three with commas between")
    return numbers
