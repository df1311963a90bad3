"""TensorFlow's checkpoints.

Version 1 is a sorted table of tensors, or one such file for each shard. Version 2 is a table of
where the tensors lie in the shards. Both may hold a partitioned variable as several slices.
"""

import functools
import glob
import math
import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from convolt.arrays import Array, DType, Shape
from convolt.errors import error_context
from convolt.io.mapping import mapped
from convolt.io.protobuf import DAMAGED, Message
from convolt.io.sorted_tables import masked_checksum, read_table
from convolt.tf1.files import schema
from convolt.tf1.files.messages import read_dtype, read_elements, stored_shape

Extents = list[tuple[int, int]]
"""A slice's start and length along each axis. A length of -1 is the whole axis."""


class Entry(NamedTuple):
    """A stored variable."""

    dtype: DType
    shape: Shape
    read: Callable[[], Array]
    """Returns a new array, or raises a ValueError if the stored one is damaged."""


def checkpoint_files(prefix: str) -> list[str]:
    """The files that TensorFlow wrote for a prefix, or those of them that are left."""
    start = glob.escape(prefix.partition("-?????-of-")[0])  # as version 1 lists a sharded one
    patterns = start, f"{start}.index", f"{start}.data-?????-of-?????", f"{start}-?????-of-?????"
    return [path for one in patterns for path in sorted(glob.glob(one)) if os.path.isfile(path)]


def read_entries(prefix: str) -> dict[str, Entry]:
    """Lists a checkpoint's variables.

    Raises:
        ValueError: A file is damaged. The message names it.
        OSError: A file is missing, or cannot be read.
    """
    files = checkpoint_files(prefix)
    if any(path.startswith((f"{prefix}.index", f"{prefix}.data-")) for path in files):
        with error_context(f"{prefix}.index"):
            return _Bundle(prefix).entries()
    return _version_1_entries(files)


def _extents(message: Message) -> Extents:
    return [
        (one.integer("start"), one.integer("length") if one.parts("length") else -1)
        for one in message.messages("extent", schema.EXTENT)
    ]


def _assembled(dtype: DType, shape: Shape, slices: Iterable[tuple[Extents, Array]]) -> Array:
    """A whole variable, from the flat elements of its slices."""
    whole, is_set = np.empty(shape, dtype), np.zeros(shape, bool)
    for extents, elements in slices:
        if len(extents) != len(shape):
            raise ValueError(DAMAGED)
        place = *(slice(start, None if size < 0 else start + size) for start, size in extents), ...
        if elements.size != whole[place].size or elements.dtype != dtype:
            raise ValueError(DAMAGED)
        whole[place], is_set[place] = elements.reshape(whole[place].shape), True
    if not is_set.all():
        raise ValueError("a part of it is missing")
    return whole


def _version_1_entries(files: list[str]) -> dict[str, Entry]:
    declared: dict[str, Message] = {}
    slices: dict[str, list[Message]] = {}
    for path in files:
        with error_context(path):
            for _, value in read_table(mapped(path)):
                record = Message(value, schema.SAVED_SLICES)
                meta = record.message("meta", schema.SLICES_META)
                declared |= {x.text("name"): x for x in meta.messages("tensor", schema.SLICE_META)}
                for part in record.messages("data", schema.SAVED_SLICE):
                    slices.setdefault(part.text("name"), []).append(part)
    stem, is_sharded, count = files[0].rpartition("-of-")
    if is_sharded and count.isdecimal() and len(files) < int(count):
        raise ValueError(f"only {len(files)} files of {stem[:-5]}?????-of-{count} are there")

    def read(name: str, number: int, shape: Shape) -> Array:
        with error_context(f"{files[0]}: {name}"):
            parts = (
                (
                    _extents(part.message("slice", schema.SLICE)),
                    read_elements(part.message("data", schema.TENSOR), number),
                )
                for part in slices.get(name, ())
            )
            return _assembled(read_dtype(number), shape, parts)

    entries = {}
    for name, meta in declared.items():
        with error_context(f"{files[0]}: {name}"):
            dtype = read_dtype(number := meta.integer("type"))
            shape = stored_shape(meta.message("shape", schema.SHAPE), dtype)
        entries[name] = Entry(dtype, shape, functools.partial(read, name, number, shape))
    return entries


class _Bundle:
    """A checkpoint of version 2."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._records = dict(read_table(mapped(f"{prefix}.index")))
        if b"" not in self._records:
            raise ValueError(DAMAGED)
        header = Message(self._records.pop(b""), schema.BUNDLE_HEADER)
        if header.integer("endianness"):
            raise ValueError("it was written on a big-endian machine")
        self._shards = header.integer("num_shards")

    def entries(self) -> dict[str, Entry]:
        entries = {}
        for key, value in self._records.items():
            if not key.startswith(b"\0"):  # as the keys of slices do
                record = Message(value, schema.BUNDLE_ENTRY)
                dtype = read_dtype(record.integer("dtype"))
                shape = stored_shape(record.message("shape", schema.SHAPE), dtype)
                read = functools.partial(self._variable, key, record, dtype, shape)
                entries[key.decode(errors="backslashreplace")] = Entry(dtype, shape, read)
        return entries

    def _variable(self, key: bytes, record: Message, dtype: DType, shape: Shape) -> Array:
        with error_context(f"{self._prefix}: {key.decode(errors='backslashreplace')}"):
            if dtype.hasobject:
                raise ValueError("it holds no numbers, and convolt reads nothing else")
            if record.parts("slices"):
                extents = map(_extents, record.messages("slices", schema.SLICE))
                slices = ((one, self._elements(self._slice(key, one), dtype)) for one in extents)
                return _assembled(dtype, shape, slices)
            elements = self._elements(record, dtype)
            if elements.size != math.prod(shape):
                raise ValueError(DAMAGED)
            return elements.reshape(shape).copy()

    def _slice(self, name: bytes, extents: Extents) -> Message:
        """Its key is the variable's name and the extents, in a code that keeps their order."""
        numbers = b"".join(_ordered_code(number) for extent in extents for number in extent)
        rank = b"\1%c" % (len(extents) % 256) if extents else b"\0"
        key = b"\0" + name + b"\0\1" + rank + numbers
        if key not in self._records:
            raise ValueError("a part of it is missing")
        return Message(self._records[key], schema.BUNDLE_ENTRY)

    def _elements(self, record: Message, dtype: DType) -> Array:
        path = f"{self._prefix}.data-{record.integer('shard_id'):05d}-of-{self._shards:05d}"
        start, size = record.integer("offset"), record.integer("size")
        data = bytes(mapped(path)[start : start + size])
        if len(data) != size or size % dtype.itemsize:
            raise ValueError(f"{path} is cut short")
        if [masked_checksum(data)] != (record.fixed("crc32c", "<u4").tolist() or [0]):
            raise ValueError(f"its bytes in {path} have a wrong checksum")
        return np.frombuffer(data, dtype)


def _ordered_code(number: int) -> bytes:
    """Two's complement, in which a leading bit is flipped for each of its bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    header = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ header).to_bytes(size, "big")
