"""`convolt export`."""

from pathlib import Path
from typing import Annotated

import typer

from convolt import darknet, load
from convolt.cli.models import ModelArgument, NamesOption, WeightsArgument
from convolt.cli.outputs import check_outputs
from convolt.cli.terminal import printable
from convolt.darknet.exporting import for_export
from convolt.io.text import read_all_names, read_names
from convolt.loading import is_darknet


def export(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The ONNX file to write.")],
    weights: WeightsArgument = None,
    names: NamesOption = None,
    boxes: Annotated[
        bool,
        typer.Option(
            "--boxes", help="Decode a Darknet detector's boxes in the file, as YOLOv5 does."
        ),
    ] = False,
) -> None:
    """Write a network as an ONNX file."""
    check_outputs([output], [model, weights, names])
    if weights is not None and is_darknet(model, weights):
        source = darknet.Network(model, weights)
        classes = source.heads[0].classes if source.heads else source.outputs
        network = for_export(
            source, read_names(names, classes) if names else [], decodes_boxes=boxes
        )
    elif boxes:
        raise typer.BadParameter("--boxes needs a Darknet cfg and its weights")
    else:
        network = load(model, weights)
        check_outputs([output], map(Path, network.data_files))
        if names:
            network.metadata = {
                **network.metadata,
                "names": repr(dict(enumerate(read_all_names(names)))),
            }
    network.export(output)
    print(printable(f"Wrote {output}"))
