"""IDX files, in which MNIST and its look-alikes come. Nothing is downloaded."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from convolt.arrays import Array
from convolt.errors import error_context

# Three times the largest file of EMNIST. A small compressed file could claim far more.
MAX_BYTES = 1 << 31
_BYTES_MAGIC = b"\0\0\x08"
_GZIP_MAGIC = b"\x1f\x8b"


def read_digits(
    folder: Path,
    part: str,
    images_file: str | Path | None = None,
    labels_file: str | Path | None = None,
) -> tuple[Array, Array]:
    """Pictures as (N, H, W) and labels as (N,), both uint8. `part` is "train" or "t10k".

    The files have their usual names in the folder, unless they are given.
    """
    images = _read(Path(images_file or _found(folder, f"{part}-images", 3)), 3)
    labels = _read(Path(labels_file or _found(folder, f"{part}-labels", 1)), 1)
    if len(images) != len(labels):
        raise ValueError(f"{folder} has {len(images)} {part} pictures, but {len(labels)} labels")
    return images, labels


def _found(folder: Path, stem: str, rank: int) -> Path:
    # Unpacking restores the name with a dot, and some browsers unpack without renaming.
    names = [f"{stem}{mark}idx{rank}-ubyte{end}" for end in (".gz", "") for mark in "-."]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise FileNotFoundError(f"{folder / names[0]} is missing, and convolt does not download it")
    return path


def _read(path: Path, rank: int) -> Array:
    with error_context(str(path)), path.open("rb") as stored:
        file = gzip.GzipFile(fileobj=stored) if stored.peek().startswith(_GZIP_MAGIC) else stored
        try:
            magic, *shape = struct.unpack(f">4s{rank}I", file.read(4 + 4 * rank))
            if magic != _BYTES_MAGIC + bytes([rank]):
                raise ValueError(f"this is not an IDX file of bytes with {rank} axes")
            size = math.prod(shape)
            if size > MAX_BYTES:
                raise ValueError(f"shape {tuple(shape)} is past the limit of {MAX_BYTES:,} bytes")
            content = file.read(size + 1)
        except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"it is cut short or damaged: {error}") from error
        if len(content) != size:
            raise ValueError(f"it does not hold the {size:,} bytes of shape {tuple(shape)}")
    return np.frombuffer(content, np.uint8).reshape(shape).copy()
