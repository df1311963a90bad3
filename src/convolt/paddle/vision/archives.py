"""The archives of CIFAR and Oxford's flowers, in the places to which Paddle downloads them."""

import gzip
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from convolt.arrays import Array
from convolt.errors import error_context, needs_extra
from convolt.io.pickles import read_pickle

# Several times the largest member of these archives, which has 148 MB.
_MAX_MEMBER_BYTES = 1 << 29


def data_folder(name: str) -> Path:
    """Where Paddle keeps a data set."""
    return Path.home() / ".cache/paddle/dataset" / name


def data_file(given: str | Path | None, folder: str, name: str) -> Path:
    """The given file, or else Paddle's. Raises FileNotFoundError if it is not there."""
    path = Path(given) if given else data_folder(folder) / name
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing, and convolt does not download it")
    return path


def _members(path: Path, pattern: str) -> Iterator[tuple[str, bytes]]:
    """The files of an archive whose names match. Nothing is written to the disk."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = member.name.rpartition("/")[2]
                file = archive.extractfile(member) if member.isfile() else None
                if file and re.fullmatch(pattern, name):
                    if member.size > _MAX_MEMBER_BYTES:
                        raise ValueError(f"{name} is past the limit of {_MAX_MEMBER_BYTES:,} bytes")
                    yield name, file.read()
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"it is damaged or cut short: {error}") from None


def read_cifar(given: str | Path | None, classes: int, part: str) -> tuple[Array, Array]:
    """Pictures as (N, 3, 32, 32) bytes, and labels. `part` is "train" or "test"."""
    path = data_file(given, "cifar", f"cifar-{classes}-python.tar.gz")
    pattern = r"train|data_batch_\d+" if part == "train" else "test|test_batch"
    with error_context(str(path)):
        batches = [read_pickle(data) for _, data in sorted(_members(path, pattern))]
        try:
            batches = [{os.fsdecode(key): one[key] for key in one} for one in batches]
            pictures = np.concatenate([one["data"] for one in batches])
            labels = np.concatenate([one.get("labels") or one["fine_labels"] for one in batches])
            return pictures.reshape(len(labels), 3, 32, 32), labels.astype(np.int64)
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"it does not hold the {part} batches of CIFAR-{classes}") from None


def read_flowers(
    pictures: str | Path | None, labels: str | Path | None, parts: str | Path | None, part: str
) -> list[tuple[bytes, int]]:
    """Each JPEG file with its label, which counts from 1. `part` is "train", "test" or "valid"."""
    # Paddle trains on the test set, which is the larger one.
    key = {"train": "tstid", "test": "trnid", "valid": "valid"}[part]
    numbers = _vector(data_file(parts, "flowers", "setid.mat"), key)
    classes = _vector(data_file(labels, "flowers", "imagelabels.mat"), "labels")
    path, names = (
        data_file(pictures, "flowers", "102flowers.tgz"),
        {f"image_{n:05d}.jpg": n for n in numbers},
    )
    with error_context(str(path)):
        files = {name: data for name, data in _members(path, r"image_\d+\.jpg") if name in names}
        if lacking := [name for name, n in names.items() if name not in files or n > len(classes)]:
            raise ValueError(f"{lacking[0]} or its label is missing")
    return [(files[name], classes[number - 1]) for name, number in names.items()]


def _vector(path: Path, key: str) -> list[int]:
    with needs_extra("paddle"):
        import scipy.io

    try:
        return [int(number) for number in scipy.io.loadmat(path)[key].ravel()]
    except Exception as error:  # SciPy raises many kinds for a damaged file
        raise ValueError(f"{path}: its vector {key!r} cannot be read: {error!r}") from None
