"""LevelDB's sorted tables, in which TensorFlow keeps its checkpoints' indices."""

from collections.abc import Iterator

import google_crc32c

from convolt.io.protobuf import DAMAGED, varint

_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER_BYTES = 48
# Each key may repeat all of the one before it, so a small table could otherwise hold gigabytes.
_LONGEST_KEY = 4096


def masked_checksum(data: bytes) -> int:
    """CRC-32C, rotated and offset as LevelDB stores it."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def read_table(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yields each key with its value.

    Raises:
        ValueError: This is no table, a checksum is wrong, or a block is compressed.
    """
    if len(data) < _FOOTER_BYTES or data[-len(_MAGIC) :] != _MAGIC:
        raise ValueError(f"this is not a checkpoint, or {DAMAGED}")
    footer = data[-_FOOTER_BYTES:]
    _, _, position = _extent(footer, 0)  # of a block that TensorFlow leaves empty
    start, end, _ = _extent(footer, position)
    earlier_end = 0
    for _, handle in _entries(data, start, end):
        block_start, block_end, _ = _extent(handle, 0)
        if block_start < earlier_end:
            raise ValueError(DAMAGED)
        earlier_end = block_end
        yield from _entries(data, block_start, block_end)


def _extent(data: memoryview, position: int) -> tuple[int, int, int]:
    """Where a block starts and ends, and where these two numbers end."""
    start, position = varint(data, position)
    size, position = varint(data, position)
    return start, start + size, position


def _entries(data: memoryview, start: int, end: int) -> Iterator[tuple[bytes, memoryview]]:
    # One byte for the compression follows a block, and then the checksum of both.
    if end - start < 4 or end + 5 > len(data):
        raise ValueError(DAMAGED)
    if masked_checksum(bytes(data[start : end + 1])) != _word(data, end + 1):
        raise ValueError("a block has a wrong checksum")
    if data[end]:
        raise ValueError("a block is compressed, which convolt does not read")
    # It ends with a list of the entries at which a search may begin, and their number.
    block = data[start : max(start, end - 4 - 4 * _word(data, end - 4))]
    key, position = b"", 0
    while position < len(block):
        shared, position = varint(block, position)
        unshared, position = varint(block, position)
        size, position = varint(block, position)
        value_start = position + unshared
        if shared > len(key) or shared + unshared > _LONGEST_KEY or value_start + size > len(block):
            raise ValueError(DAMAGED)
        key = key[:shared] + block[position:value_start]
        position = value_start + size
        yield key, block[value_start:position]


def _word(data: memoryview, position: int) -> int:
    return int.from_bytes(data[position : position + 4], "little")
