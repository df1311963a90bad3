"""What `convolt train` checks and reports before its first step."""

import warnings
from pathlib import Path

import numpy as np

from convolt.arrays import Array
from convolt.cli.outputs import check_outputs, is_same_file
from convolt.cli.terminal import printable
from convolt.darknet.training import folder
from convolt.darknet.training.datasets import DataSet
from convolt.darknet.training.examples import BoxedPictures
from convolt.io.files import real_path
from convolt.io.picture_files import is_hidden
from convolt.train.ranks import Ranks

_MAX_LISTED = 5  # in one line of an error or a warning


def check_outside_data(out: Path, data: Path) -> None:
    """In a folder of classes, the run would become a class, or its chart one of the pictures."""
    run, classes = real_path(out), real_path(data)
    is_inside = run != classes and run.is_relative_to(classes)
    if is_inside and classes.is_dir() and not is_hidden(run.relative_to(classes)):
        raise ValueError(f"--out {out} lies among the classes in {data}; choose another folder")


def writes_names(out: Path, data: DataSet) -> bool:
    """Not if the labels were read from that very file, which then stays as it is."""
    is_input = data.labels_file is not None and is_same_file(out / folder.NAMES, data.labels_file)
    return data.names is not None and not is_input


def check_run_outputs(out: Path, data: DataSet, model_files: list[Path | None]) -> None:
    names = [folder.CHECKPOINT, folder.FINAL, folder.CHART]
    if isinstance(data.examples, BoxedPictures):
        names.append(folder.BEST)
    if writes_names(out, data):
        names.append(folder.NAMES)
    check_outputs([out / name for name in names], [*model_files, *data.files])


def checksums(data: DataSet, ranks: Ranks) -> Array:
    """Of all examples. Reading them now also keeps a bad one from ending the run hours later."""
    own = range(len(data.examples))[ranks.share(len(data.examples))]
    return np.concatenate(ranks.gathered(np.fromiter(map(data.examples.checksum, own), np.int64)))


def report_changes(changes: list[str], accepted: bool) -> None:
    """Refuses to resume with any differences, or only warns of them if they are accepted."""
    if not changes:
        return
    summary = _first_few(changes, "; ")
    if not accepted:
        raise ValueError(
            f"it is of another run: {summary}. Choose another --out, or add --accept-changes"
        )
    warnings.warn(f"the run goes on with changes: {summary}", stacklevel=1)


def show_classes(data: DataSet, classes: int) -> None:
    """Prints each class's examples or boxes, and warns of any with none to train on."""
    names = data.names or [f"class {number}" for number in range(classes)]
    counted, labels, learned = "Examples", data.examples.labels, data.examples.labels[data.learned]
    if isinstance(data.examples, BoxedPictures):
        counted, labels = "Boxes", data.examples.box_classes(range(len(data.examples)))
        learned = data.examples.box_classes(data.learned)
    counts = np.bincount(labels, minlength=classes)
    listed = ", ".join(f"{name}: {count}" for name, count in zip(names, counts, strict=True))
    print(printable(f"{counted} per class: {listed}"), flush=True)
    unlearned = np.setdiff1d(np.arange(classes), learned)
    if unlearned.size:
        empty = _first_few([names[number] for number in unlearned], ", ")
        warnings.warn(f"a class is empty, with no example to train on: {empty}", stacklevel=1)


def _first_few(items: list[str], separator: str) -> str:
    shown = items[:_MAX_LISTED]
    if len(items) > _MAX_LISTED:
        shown.append(f"and {len(items) - _MAX_LISTED:,} more")
    return separator.join(shown)
