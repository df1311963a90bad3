"""`convolt evaluate`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from convolt.arrays import Array
from convolt.cli.inputs import made_up_inputs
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
from convolt.cli.terminal import print_table, printable
from convolt.darknet.training.datasets import is_npz, read_npz, read_source
from convolt.darknet.training.listing import DataFile
from convolt.detector import Detector
from convolt.io.files import atomic_write
from convolt.io.picture_files import read_picture
from convolt.train.data import read_ahead
from convolt.vision.scores import LEAST_PROBABILITY, label_places, matched, scored

_Report = dict[str, Any]


def evaluate(
    model: ModelArgument,
    data: Annotated[
        Path, typer.Option(help="What convolt train takes. Of a .data file, the valid list.")
    ],
    weights: WeightsArgument = None,
    report: Annotated[Path | None, typer.Option("--json", help="A file for all figures.")] = None,
    threshold: Annotated[
        float, typer.Option(min=0, max=1, help="The least probability of a box that counts.")
    ] = LEAST_PROBABILITY,
    nms: Annotated[float, typer.Option(min=0, max=1, help="The most that boxes overlap.")] = 0.45,
    mean: MeanOption = "0",
    std: DeviationOption = "1",
    algorithm: AlgorithmOption = "auto",
    precision: PrecisionOption = "highest",
) -> None:
    """Score a detector by its mean average precision, or a classifier by its accuracy."""
    loaded = Model(model, weights, mean, std, algorithm, precision)
    network = loaded.network
    check_outputs([report], [model, weights, data, *map(Path, network.data_files)])
    if len(network.inputs) != 1:
        raise ValueError(f"{model} has {len(network.inputs)} inputs, expected one for a picture")
    (x,) = made_up_inputs(network, []).values()
    output = network(x)
    has_several = isinstance(output, tuple)
    gives_one_vector = not has_several and output[0].size == max(output.shape[1:], default=1)
    if loaded.has_heads or not gives_one_vector:
        if (mean, std) != ("0", "1"):
            raise typer.BadParameter("--mean and --std are for classifiers")
        detector = Detector(loaded.darknet or network)
        figures = _score_detector(detector, data, report, threshold, nms)
    else:
        figures = _score_classifier(loaded, x, output[0].size, data, report)
    if report:
        with atomic_write(report) as file:
            file.write(json.dumps(figures, indent=1, allow_nan=False).encode())


def _score_detector(
    detector: Detector, data: Path, report: Path | None, threshold: float, nms: float
) -> _Report:
    classes = len(detector.names) or DataFile(data).classes
    source = read_source(data, classes, has_boxes=True, for_testing=True)
    ((paths, truths, label_files),) = source.lists.values()
    check_outputs([report], [*source.files, *paths, *label_files])
    if not any(map(len, truths)):
        raise ValueError(f"{data} has no box to find")
    found = detector.detect_each(read_ahead(read_picture, paths), threshold, nms)
    scores = scored(map(matched, found, truths), classes)
    names = source.names or detector.names or map(str, range(classes))
    by_class = [
        {
            "name": name,
            "boxes": int(count),
            "ap50": row[0] if count else None,
            "ap": row.mean() if count else None,
        }
        for name, count, row in zip(names, scores.counts, scores.precisions, strict=True)
    ]
    total = {"name": "mean", "boxes": scores.counts.sum(), "ap50": scores.map50, "ap": scores.map}
    rows = [
        [printable(one["name"]), f"{one['boxes']:,}", f"{one['ap50']:.1%}", f"{one['ap']:.1%}"]
        for one in [*by_class, total]
        if one["boxes"]
    ]
    print_table(["class", "boxes", "AP at 0.5", "AP over 0.5 to 0.95"], rows, text_columns=1)
    print(f"\nOf {len(paths):,} pictures.")
    return {"map50": scores.map50, "map": scores.map, "pictures": len(paths), "classes": by_class}


def _score_classifier(
    loaded: Model, example: Array, classes: int, data: Path, report: Path | None
) -> _Report:
    inputs: Iterator[Array]
    if is_npz(data):
        arrays = read_npz(data, example.shape[1:], classes)
        inputs, labels = (
            (loaded.normalized(arrays.image(at)[None]) for at in range(len(arrays))),
            arrays.labels,
        )
    else:
        source = read_source(data, classes, has_boxes=False, for_testing=True)
        ((paths, truths, _),), (name,) = source.lists.values(), loaded.network.inputs
        check_outputs([report], [*source.files, *paths])
        inputs, labels = read_ahead(lambda path: loaded.read(name, path), paths), np.asarray(truths)
    # A model may have a fixed batch, which one picture then fills.
    outputs = (loaded.network(x.repeat(len(example), 0))[0].reshape(1, -1) for x in inputs)
    places = np.concatenate(list(map(label_places, outputs, labels[:, None])))
    top1, top5 = (float((places < count).mean()) for count in (1, 5))
    print(f"Top 1: {top1:.1%}, top 5: {top5:.1%}, of {len(places):,} examples")
    return {"top1": top1, "top5": top5, "examples": len(places)}
