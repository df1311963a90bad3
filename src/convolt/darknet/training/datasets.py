"""Data sets: an .npz file, a folder with one folder per class, or Darknet's data file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array, real_array
from convolt.darknet.cfg import Section
from convolt.darknet.network import Network
from convolt.darknet.training.examples import Arrays, Examples, Pictures
from convolt.darknet.training.labels import labels_from_paths
from convolt.errors import ShapeError, error_context
from convolt.io.files import read_arrays
from convolt.io.picture_files import picture_files
from convolt.io.text import read_all_names, read_lines, unquoted, without_comment

# Three times the list of ImageNet's 1.3 million pictures.
_MAX_LIST_BYTES = 256 << 20
_FILE_KEYS = "train", "valid", "labels", "names"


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


def read_data_set(path: Path, network: Network, held_share: float) -> DataSet:
    """A share of each class is held out, unless a data file has a list for that."""
    if path.is_dir():
        examples, names = _from_folder(path, network)
        return _split(examples, held_share)._replace(names=names, files=examples.paths)
    if path.suffix.lower() != ".npz":
        return _from_data_file(path, network, held_share)
    return _split(_from_arrays(path, network), held_share)._replace(files=[path])


def _split(examples: Examples, share: float) -> DataSet:
    """The same for every seed, so that runs can be compared."""
    labels = examples.labels
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    is_held = np.diff(np.floor(np.arange(len(labels) + 1) * share)) > 0
    learned, held_out = np.sort(by_class[~is_held]), np.sort(by_class[is_held])
    return DataSet(examples, learned, held_out, held_share=share)


def _from_arrays(path: Path, network: Network) -> Arrays:
    with error_context(str(path)):
        x, y = (real_array(name, array) for name, array in read_arrays(path, ["x", "y"]).items())
        x = x[:, None] if x.ndim == 3 and network.c == 1 else x
        if not x.size or x.shape[1:] not in (network.shape, (network.inputs,)):
            raise ShapeError(f"x has shape {x.shape}, expected any number of {network.shape}")
        if y.shape not in (x.shape[:1], (len(x), 1)):
            raise ShapeError(f"y has shape {y.shape}, expected {len(x)} class numbers")
        if (wrong := y[~np.isin(y, np.arange(network.outputs))]).size:
            raise ValueError(
                f"y holds {wrong[0]}, expected classes from 0 to {network.outputs - 1}"
            )
        if not np.isfinite([x.min(), x.max()]).all():
            raise ValueError("x holds NaN or infinity")
    return Arrays(y.ravel().astype(np.int64), x.reshape(-1, *network.shape))


def _from_folder(folder: Path, network: Network) -> tuple[Pictures, list[str]]:
    def natural(path: Path) -> list[str]:
        return [
            part.zfill(99) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)
        ]

    visible = (one for one in folder.iterdir() if not one.name.startswith((".", "__")))
    classes = sorted(filter(Path.is_dir, visible), key=natural)
    if len(classes) != network.outputs:
        raise ValueError(
            f"{folder} has {len(classes)} folders, but the network {network.outputs} classes"
        )
    files = [picture_files(one, deep=True) for one in classes]
    labels = np.repeat(range(len(classes)), [len(paths) for paths in files])
    paths = [path for found in files for path in found]
    if not paths:
        raise ValueError(f"{folder} has no pictures")
    return Pictures(labels, paths, network), [one.name for one in classes]


def _path(text: str) -> Path:
    """It may be quoted, or written on Windows."""
    return Path(unquoted(text).replace("\\", "/"))


def _from_data_file(path: Path, network: Network, held_share: float) -> DataSet:
    options = Section(path, "data", 1)
    for number, written in read_lines(path)[0]:
        key, equals, value = re.sub(r"(^|\s)[#;].*", "", written).partition("=")
        if equals:
            options.add(key.strip().lower(), unquoted(value.strip()), number)
        elif key:
            raise ValueError(f"{path}, line {number}: found {written[:60]!r}, expected key=value")
    options.refuse("tree")
    if (classes := options.whole("classes", 2)) != network.outputs:
        raise ValueError(f"{path} has {classes} classes, but the network {network.outputs} outputs")
    has_labels = "labels" in options.options or "names" not in options.options
    labels_file = _path(options.text("labels" if has_labels else "names"))
    names = read_all_names(labels_file, classes)
    learned = _listed(_path(options.text("train")))
    held_out = _listed(_path(options.text("valid"))) if "valid" in options.options else []
    labels = [labels_from_paths(paths, names, classes) for paths in (learned, held_out) if paths]
    pictures = Pictures(np.concatenate(labels), learned + held_out, network)
    if held_out:
        indices = np.arange(len(pictures))
        data = DataSet(pictures, indices[: len(learned)], indices[len(learned) :])
    else:
        data = _split(pictures, held_share)
    named = [_path(options.text(key)) for key in _FILE_KEYS if key in options.options]
    return data._replace(
        names=names[:classes],
        top=options.whole("top", 1, 1),
        files=[path, *named, *pictures.paths],
        labels_file=labels_file,
    )


def _listed(path: Path) -> list[Path]:
    lines = (without_comment(line) for _, line in read_lines(path, _MAX_LIST_BYTES)[0])
    if not (paths := [_path(line) for line in lines if line]):
        raise ValueError(f"{path} lists no pictures")
    return paths
