"""Mapping a file into memory. Loading a model needs no other file code, and should import none."""

import mmap
import os


def mapped(path: str | os.PathLike[str]) -> memoryview:
    """A file's bytes, which are read only as they are used."""
    # A pipe or a device also has no size, and a read of one could wait for ever.
    if not os.stat(path).st_size:
        return memoryview(b"")
    with open(path, "rb") as file:
        try:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except OSError as error:
            error.filename = os.fspath(path)
            raise
