"""`convolt run`."""

from pathlib import Path
from typing import Annotated

import typer

from convolt.cli.inputs import by_input
from convolt.cli.models import (
    AlgorithmOption,
    DeviationOption,
    MeanOption,
    Model,
    ModelArgument,
    PrecisionOption,
    WeightsArgument,
)
from convolt.cli.outputs import check_outputs
from convolt.cli.terminal import printable, shape_text
from convolt.io.files import write_arrays
from convolt.io.picture_files import format_named_by, write_picture


def run(
    model: ModelArgument,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="An .npz file for all outputs by name, or a picture."),
    ],
    weights: WeightsArgument = None,
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--input", "-i", metavar="[NAME=]FILE", help="A .npy file or a picture, for each input."
        ),
    ] = None,
    mean: MeanOption = "0",
    std: DeviationOption = "1",
    algorithm: AlgorithmOption = "auto",
    precision: PrecisionOption = "highest",
) -> None:
    """Run a model on arrays or on a picture."""
    is_picture = output.suffix.lower() != ".npz"
    if is_picture:
        try:
            format_named_by(output)
        except ValueError:
            raise ValueError(f"{output} does not end in .npz, or in a picture's suffix") from None
    loaded = Model(model, weights, mean, std, algorithm, precision)
    network = loaded.network
    if is_picture and len(network.outputs) > 1:
        raise ValueError(f"{model} has {len(network.outputs)} outputs, which need an .npz file")
    if any(port.dtype.hasobject for port in network.outputs.values()):
        raise ValueError(f"{model} gives a sequence, which no such file can hold")
    paths = by_input(network, "--input", files or [])
    if missing := [name for name in network.inputs if name not in paths]:
        raise ValueError(f"{model} needs an --input for {', '.join(map(repr, missing))}")
    check_outputs([output], [model, weights, *map(Path, [*network.data_files, *paths.values()])])
    results = network(**{name: loaded.read(name, Path(path)) for name, path in paths.items()})
    arrays = results if isinstance(results, tuple) else [results]
    # A name in a zip file ends at its first NUL, so control characters are spelled out.
    outputs = dict(zip(map(printable, network.outputs), arrays, strict=True))
    if is_picture:
        write_picture(output, loaded.as_picture(results))
    else:
        write_arrays(output, outputs)
    listed = (
        f"{name} ({array.dtype}, {shape_text(array.shape)})" for name, array in outputs.items()
    )
    print(f"Wrote {printable(str(output))}: {', '.join(listed)}")
