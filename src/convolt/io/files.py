"""Reading files up to a limit, and writing files that are whole or absent."""

import os
import secrets
import shutil
import stat
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from convolt.arrays import Array
from convolt.io.system import flush_to_disk, replace_file

PARTIAL_NAMES = ".convolt-*.partial"
"""Of files that are being written. A killed process leaves one behind."""


def read_bytes(path: Path, most_bytes: int) -> bytes:
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise ValueError(f"{path} is larger than the limit of {most_bytes:,} bytes")
    return data


def read_array(path: Path) -> Array:
    try:
        # Mapped, so that a false header cannot claim memory. This form never unpickles.
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError:
        raise
    except Exception as error:  # NumPy's header parser raises many kinds
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from error


def read_arrays(path: Path, names: Sequence[str], unread: str = "") -> dict[str, Array]:
    """From an .npz file. It never unpickles. Of `unread`, it only checks the name."""
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                present = archive.files
                found = {
                    name: archive[name] for name in names if name in present and name != unread
                }
        except Exception as error:  # the zip reader and NumPy's header parser raise many kinds
            raise ValueError(f"this is not an .npz file of numbers: {error}") from error
    if not {*names} <= {*present}:
        raise ValueError(
            f"it holds {', '.join(present) or 'nothing'}, expected {' and '.join(names)}"
        )
    return found


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As `np.savez`, which would take an array named "file" for its own argument."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def real_path(path: Path) -> Path:
    """Where a write to `path` lands. Unlike `Path.resolve`, it never raises for links in a loop."""
    return Path(os.path.realpath(path))


def check_writable(path: Path) -> None:
    """Raises the OSError that `atomic_write` would start with, and leaves nothing behind."""
    with _partial_beside(path) as partial:
        partial.touch(exist_ok=False)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is complete and on disk."""
    target = real_path(path)  # write through a link, not over it
    with _partial_beside(path) as partial:
        with partial.open("xb+") as file:
            yield file
            file.flush()
            flush_to_disk(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        replace_file(partial, target)


@contextmanager
def _partial_beside(path: Path) -> Iterator[Path]:
    """A free name for a file that is to replace `path`. Whatever is left there is removed."""
    target = real_path(path)
    partial = target.parent / PARTIAL_NAMES.replace("*", secrets.token_hex(8))
    try:
        with suppress(FileNotFoundError):
            mode = target.stat().st_mode
            if not stat.S_ISREG(mode):  # a rename would remove a device or a pipe
                raise OSError("it is a folder" if stat.S_ISDIR(mode) else "it is no regular file")
        yield partial
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
