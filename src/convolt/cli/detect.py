"""`convolt detect`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from convolt.cli.boxes import corners, read_font, with_boxes
from convolt.cli.folders import Pictures
from convolt.cli.models import (
    AlgorithmOption,
    ModelArgument,
    NamesOption,
    PrecisionOption,
    WeightsArgument,
)
from convolt.cli.outputs import check_outputs
from convolt.cli.terminal import printable
from convolt.detector import Detector
from convolt.io.files import atomic_write
from convolt.io.picture_files import format_named_by, read_picture, write_picture
from convolt.io.pictures import Picture
from convolt.vision import Detection


def detect(
    model: ModelArgument,
    source: Annotated[Path, typer.Option("--input", "-i", help="A picture, or a folder of them.")],
    weights: WeightsArgument = None,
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
    precision: PrecisionOption = "highest",
) -> None:
    """Find objects in pictures with a YOLO network."""
    detector = Detector(model, weights, names=names, algorithm=algorithm, precision=precision)
    typeface = read_font(font) if font else None
    pictures = Pictures(source)
    targets = _targets(pictures.paths, output, pictures.is_folder)
    inputs = [model, weights, names, font, *map(Path, detector.data_files), *pictures.paths]
    check_outputs([*targets, report], inputs, output if pictures.is_folder else None)
    entries: list[dict[str, Any]] = []
    for path, target in zip(pictures.paths, targets, strict=True):
        with pictures.attempt():
            picture = read_picture(path)
            found = detector(picture, threshold, nms)
            classes = max((one.class_id + 1 for one in found), default=0)
            labels = [*detector.names, *map(str, range(len(detector.names), classes))]
            if target:
                write_picture(target, with_boxes(picture, found, labels, typeface))
            entries.append(_reported(path, picture, found, labels))
    if report:
        with atomic_write(report) as file:
            file.write(json.dumps(entries, indent=1, allow_nan=False).encode())
    pictures.check()


def _reported(
    path: Path, picture: Picture, found: list[Detection], labels: list[str]
) -> dict[str, Any]:
    """Prints what was found in a picture, and returns its entry for the JSON file."""
    print(printable(f"{path}: {len(found)} found"))
    for one in found:
        place = "left {}, top {}, right {}, bottom {}".format(*corners(one, picture))
        print(f"{one.prob:7.1%}  {printable(labels[one.class_id])}  ({place})")
    height, width, _ = picture.color.shape
    described = [
        {**one._asdict(), "name": labels[one.class_id], "corners": corners(one, picture)}
        for one in found
    ]
    return {"file": str(path), "width": width, "height": height, "detections": described}


def _targets(paths: list[Path], output: Path | None, is_folder: bool) -> list[Path | None]:
    if output is None:
        return [None] * len(paths)
    if is_folder or output.is_dir():
        return [output / path.name for path in paths]
    format_named_by(output)
    return [output]
