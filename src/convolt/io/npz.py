"""Arrays of an .npz file that are read a row at a time, for ranks that each need a few."""

import math
import shutil
import struct
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from convolt.arrays import Array

# The lengths of the name and of the extra field, with which a member's header ends.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZEROS = bytes(1 << 20)


class StoredRows:
    """One array in C order. A compressed one is first inflated into a temporary file.

    Raises:
        ValueError: The file has no such array of numbers.
    """

    def __init__(self, path: Path, name: str) -> None:
        try:
            with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
                entry = archive.getinfo(member.name)
                is_first_version = np.lib.format.read_magic(member) == (1, 0)
                read = getattr(np.lib.format, f"read_array_header_{2 - is_first_version}_0")
                self.shape, self.is_fortran, self.dtype = read(member)
                header_bytes = member.tell()
                member.seek(0)
                self._header_checksum = zlib.crc32(member.read(header_bytes))
                self._file, self._start = _opened(path, entry, member)
        except OSError:
            raise
        except Exception as error:  # the zip reader and NumPy's header parser raise many kinds
            raise ValueError(f"this is not an .npz file of numbers: {error}") from error
        weakref.finalize(self, self._file.close)
        self._reading = threading.Lock()
        self._checksum, self._row_bytes = entry.CRC, math.prod(self.shape[1:]) * self.dtype.itemsize
        if (
            self.dtype.hasobject
            or not self.shape
            or len(self) * self._row_bytes != entry.file_size - header_bytes
        ):
            raise ValueError(f"{name} is no array of numbers with a row for each example")

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: int) -> Array:
        with self._reading:
            self._file.seek(self._start + int(index) * self._row_bytes)
            data = self._file.read(self._row_bytes)
        if len(data) < self._row_bytes:
            raise ValueError("the .npz file has been cut short")
        return np.frombuffer(data, self.dtype).reshape(self.shape[1:])

    def part_checksum(self, rows: range) -> tuple[int, int]:
        """The CRC of these rows, and their bytes."""
        checksum = 0
        for index in rows:
            checksum = zlib.crc32(self[index].data, checksum)
        return checksum, len(rows) * self._row_bytes

    def verify(self, parts: Iterable[tuple[int, int]]) -> None:
        """Raises ValueError unless the checksums of all rows, in order, give the file's own."""
        total = self._header_checksum
        for checksum, size in parts:
            # A CRC is linear, so what its start adds to its end does not depend on the data.
            total = checksum ^ _over_zeros(size, total) ^ _over_zeros(size, 0)
        if total != self._checksum:
            raise ValueError("this is not an .npz file of numbers: its checksum is wrong")


def _opened(path: Path, entry: zipfile.ZipInfo, member: IO[bytes]) -> tuple[IO[bytes], int]:
    """A file with the rest of the member, and where in it that starts."""
    if entry.compress_type != zipfile.ZIP_STORED:
        inflated = tempfile.TemporaryFile()  # noqa: SIM115 (its owner closes it)
        shutil.copyfileobj(member, inflated)
        inflated.flush()
        return inflated, 0
    file = path.open("rb")
    file.seek(entry.header_offset)
    lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    return file, file.tell() + sum(lengths) + member.tell()


def _over_zeros(size: int, checksum: int) -> int:
    for done in range(0, size, len(_ZEROS)):
        checksum = zlib.crc32(memoryview(_ZEROS)[: size - done], checksum)
    return checksum
