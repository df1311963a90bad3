"""`convolt detect`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from convolt.cli.boxes import corners, read_font, with_boxes
from convolt.cli.models import AlgorithmOption, CfgArgument, NamesOption
from convolt.cli.outputs import check_outputs
from convolt.cli.terminal import complain, printable
from convolt.darknet import Network
from convolt.io.files import atomic_write
from convolt.io.picture_files import format_named_by, picture_files, read_picture, write_picture
from convolt.io.text import read_names


def detect(
    cfg: CfgArgument,
    weights: Annotated[Path, typer.Argument(help="Its weights.")],
    source: Annotated[Path, typer.Option("--input", "-i", help="A picture, or a folder of them.")],
    names: NamesOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The picture with its boxes, or a folder for them."),
    ] = None,
    report: Annotated[Path | None, typer.Option("--json", help="A file for all boxes.")] = None,
    threshold: Annotated[float, typer.Option(min=0, max=1, help="The least probability.")] = 0.25,
    nms: Annotated[float, typer.Option(min=0, max=1, help="The most that boxes overlap.")] = 0.45,
    font: Annotated[
        Path | None,
        typer.Option(exists=True, help="A TrueType font, for names beyond the Latin alphabet."),
    ] = None,
    algorithm: AlgorithmOption = "auto",
) -> None:
    """Find objects in pictures with a YOLO network."""
    network = Network(cfg, weights, algorithm=algorithm)
    network.check_detecting()
    classes = network.heads[0].classes
    labels = read_names(names, classes) if names else list(map(str, range(classes)))
    typeface = read_font(font) if font else None
    paths = picture_files(source) if source.is_dir() else [source]
    if not paths:
        raise ValueError(f"{source} has no pictures")
    targets = _targets(paths, output, source.is_dir())
    new_folder = output if source.is_dir() else None
    check_outputs([*targets, report], [cfg, weights, names, font, *paths], new_folder)
    entries: list[dict[str, Any]] = []
    for path, target in zip(paths, targets, strict=True):
        try:
            picture = read_picture(path)
            found = network.detect(picture, threshold, nms)
            if target:
                write_picture(target, with_boxes(picture, found, labels, typeface))
        except (ValueError, OSError) as error:
            if len(paths) == 1:
                raise
            complain(error)
            continue
        print(printable(f"{path}: {len(found)} found"))
        for one in found:
            place = "left {}, top {}, right {}, bottom {}".format(*corners(one, picture))
            print(f"{one.prob:7.1%}  {printable(labels[one.class_id])}  ({place})")
        height, width, _ = picture.color.shape
        described = [
            {**one._asdict(), "name": labels[one.class_id], "corners": corners(one, picture)}
            for one in found
        ]
        entries.append(
            {"file": str(path), "width": width, "height": height, "detections": described}
        )
    if report:
        with atomic_write(report) as file:
            file.write(json.dumps(entries, indent=1, allow_nan=False).encode())
    if len(entries) < len(paths):
        raise ValueError(f"{len(paths) - len(entries)} of {len(paths)} pictures failed")


def _targets(paths: list[Path], output: Path | None, is_folder: bool) -> list[Path | None]:
    if output is None:
        return [None] * len(paths)
    if is_folder or output.is_dir():
        return [output / path.name for path in paths]
    format_named_by(output)
    return [output]
