"""Data sets: an .npz file, a folder with one folder per class, or Darknet's data file."""

import math
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array, Shape, real_array
from convolt.darknet.network import Network
from convolt.darknet.training.boxes import read_all_boxes
from convolt.darknet.training.examples import Arrays, BoxedPictures, Examples, Pictures
from convolt.darknet.training.labels import labels_from_paths
from convolt.darknet.training.listing import DataFile, PictureList
from convolt.errors import ShapeError, error_context
from convolt.io.files import read_arrays
from convolt.io.npz import StoredRows
from convolt.io.picture_files import picture_files
from convolt.io.text import read_all_names
from convolt.train.data import check_class_numbers
from convolt.train.ranks import Ranks

_ALONE = Ranks()
_NAMES_IN_FOLDER = "classes.txt"  # as labelling tools leave it


class DataSet(NamedTuple):
    examples: Examples
    learned: Array
    """The indices of the examples to train on."""
    held_out: Array
    names: list[str] | None = None
    top: int = 1
    """Accuracy is also reported for so many of the best guesses."""
    held_share: float | None = None
    """Of each class. None if a list says what is held out."""
    files: Sequence[Path] = ()
    """All that it is read from, or that its data file names."""
    labels_file: Path | None = None


class Labelled(NamedTuple):
    """Pictures with their classes, or with their boxes."""

    paths: list[Path]
    truths: Sequence[Array] | Array
    label_files: Sequence[Path] = ()


class Source(NamedTuple):
    """What a folder or a data file holds."""

    lists: dict[str, Labelled]
    """Under "train" and "valid". A folder has only the first."""
    names: list[str] | None
    files: Sequence[Path] = ()
    labels_file: Path | None = None
    top: int = 1


def read_data_set(
    path: Path, network: Network, held_share: float, ranks: Ranks = _ALONE
) -> DataSet:
    """A share of each class is held out, unless a data file has a list for that."""
    if is_npz(path) and not network.heads:
        arrays = read_npz(path, network.shape, network.outputs, ranks)
        return _split(arrays, held_share)._replace(files=[path])
    if network.heads:
        network.check_detecting()
        if network.c not in (1, 3):
            raise ValueError(f"{network.section.about('channels')}, but a picture gives 1 or 3")
    classes = network.heads[0].classes if network.heads else network.outputs
    source = read_source(path, classes, has_boxes=bool(network.heads))
    lists = source.lists.values()
    paths, truths = (
        [x for one in lists for x in one.paths],
        [x for one in lists for x in one.truths],
    )
    pictures = (
        BoxedPictures(np.zeros(len(paths), int), paths, network, truths)
        if network.heads
        else Pictures(np.array(truths), paths, network)
    )
    if "valid" in source.lists:
        learned, held_out = np.split(np.arange(len(paths)), [len(source.lists["train"].paths)])
        data = DataSet(pictures, learned, held_out)
    else:
        data = _split(pictures, held_share)
    files = [*source.files, *paths, *(file for one in lists for file in one.label_files)]
    return data._replace(
        names=source.names, top=source.top, files=files, labels_file=source.labels_file
    )


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and not path.is_dir()


def read_source(path: Path, classes: int, *, has_boxes: bool, for_testing: bool = False) -> Source:
    """Reads a folder or a data file. For testing, it reads one list: "valid", if there is that."""
    if is_npz(path):
        raise ValueError(f"{path} holds no boxes; a detector needs a data file or a folder")
    if path.is_dir():
        return _boxed_folder(path, classes) if has_boxes else _class_folders(path, classes)
    file = DataFile(path)
    if file.classes != classes:
        counted = "classes" if has_boxes else "outputs"
        raise ValueError(f"{path} has {file.classes} classes, but the network {classes} {counted}")
    keys = ["names", "labels"] if has_boxes else ["labels", "names"]
    key = next((key for key in keys if key in file), None if has_boxes else "labels")
    labels_file = file.path(key) if key else None
    names = read_all_names(labels_file, classes) if labels_file else []

    def labelled(pictures: PictureList) -> Labelled:
        if has_boxes:
            return Labelled(pictures.paths, *read_all_boxes(pictures, classes))
        with error_context(str(pictures.source)):
            return Labelled(pictures.paths, labels_from_paths(pictures.paths, names, classes))

    wanted = ["train", "valid"] if "valid" in file else ["train"]
    if for_testing and "valid" not in file:
        warnings.warn(f"{path} has no valid list, so its train list is scored", stacklevel=2)
    lists = {key: labelled(file.pictures(key)) for key in (wanted[-1:] if for_testing else wanted)}
    top = file.options.whole("top", 1, 1)
    return Source(lists, names[:classes] or None, file.files, labels_file, top)


def _split(examples: Examples, share: float) -> DataSet:
    """The same for every seed, so that runs can be compared."""
    labels = examples.labels
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    is_held = np.diff(np.floor(np.arange(len(labels) + 1) * share)) > 0
    learned, held_out = np.sort(by_class[~is_held]), np.sort(by_class[is_held])
    return DataSet(examples, learned, held_out, held_share=share)


def read_npz(path: Path, shape: Shape, classes: int, ranks: Ranks = _ALONE) -> Arrays:
    """One of several ranks leaves `x` in the file, and reads only the examples that it needs."""
    with error_context(str(path)):
        y = real_array("y", read_arrays(path, ["x", "y"], unread="x")["y"])
        x: Array | StoredRows
        if ranks.size > 1 and not (x := StoredRows(path, "x")).is_fortran:
            real_array("x", np.zeros(0, x.dtype))
            x.verify(ranks.gathered(x.part_checksum(range(len(x))[ranks.share(len(x))])))
        else:
            x = real_array("x", read_arrays(path, ["x"])["x"])
            if x.size and not np.isfinite([x.min(), x.max()]).all():
                raise ValueError("x holds NaN or infinity")
        fits = x.shape[1:] in (shape, (math.prod(shape),)) or (1, *x.shape[1:]) == shape
        if not (fits and len(x)):
            raise ShapeError(f"x has shape {x.shape}, expected any number of {shape}")
        if y.shape not in (x.shape[:1], (len(x), 1)):
            raise ShapeError(f"y has shape {y.shape}, expected {len(x)} class numbers")
        check_class_numbers(y, classes)
    return Arrays(y.ravel().astype(np.int64), x, shape)


def _boxed_folder(folder: Path, classes: int) -> Source:
    if not (paths := picture_files(folder, deep=True)):
        raise ValueError(f"{folder} has no pictures")
    lists = {"train": Labelled(paths, *read_all_boxes(PictureList(folder, paths), classes))}
    if not (names := folder / _NAMES_IN_FOLDER).is_file():
        return Source(lists, None)
    return Source(lists, read_all_names(names, classes)[:classes], [names], names)


def _class_folders(folder: Path, count: int) -> Source:
    def natural(path: Path) -> list[str]:
        return [
            part.zfill(99) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)
        ]

    visible = (one for one in folder.iterdir() if not one.name.startswith((".", "__")))
    classes = sorted(filter(Path.is_dir, visible), key=natural)
    if len(classes) != count:
        raise ValueError(f"{folder} has {len(classes)} folders, but the network {count} classes")
    files = [picture_files(one, deep=True) for one in classes]
    labels = np.repeat(range(len(classes)), [len(paths) for paths in files])
    paths = [path for found in files for path in found]
    if not paths:
        raise ValueError(f"{folder} has no pictures")
    return Source({"train": Labelled(paths, labels)}, [one.name for one in classes])
