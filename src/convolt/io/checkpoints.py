"""Checkpoints: safetensors files of named arrays, with a format version."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from convolt.arrays import Array
from convolt.io.files import atomic_write

# A single key, since safetensors writes several in any order, and equal runs give equal files.
_KEY, VERSION = "convolt-checkpoint", "1"


def write_checkpoint(path: Path, arrays: Mapping[str, Array]) -> None:
    """Stores the arrays' values, whatever their strides and byte order."""
    # safetensors writes an array's memory as it lies, without a look at the strides.
    stored = {
        name: np.asarray(array, array.dtype.newbyteorder("="), order="C")
        for name, array in arrays.items()
    }
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(stored, {_KEY: VERSION}))


def read_checkpoint(path: Path) -> dict[str, Array]:
    path.open("rb").close()  # for the system's own error, with the file's name
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version = (file.metadata() or {}).get(_KEY)
            if version is None:
                raise ValueError("this safetensors file is not a convolt checkpoint")
            if version != VERSION:
                raise ValueError(f"its format is version {version}, expected {VERSION}")
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, MemoryError) as error:  # safetensors leaves out the file's name
        raise ValueError(f"it cannot be read: {error}") from error
    except safetensors.SafetensorError as error:
        raise ValueError(f"this is not a checkpoint, or it is damaged: {error}") from error
