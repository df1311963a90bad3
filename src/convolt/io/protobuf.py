"""The Protocol Buffers encoding, read in place, and written.

The onnx package would copy every weight three times on the way to an array. That and its import
take several times as long as all else before a network's first result.
"""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from convolt.arrays import Array
from convolt.io.mapping import mapped

Fields = Mapping[str, int]
"""The number of each field that is read."""

_Value = int | float | str | bytes

_VARINT, _FIXED_64, _WITH_LENGTH, _FIXED_32 = 0, 1, 2, 5
_FIXED_SIZES = {_FIXED_64: 8, _FIXED_32: 4}
_LONGEST_VARINT = 10
_FEW_BYTES = 64
# The limit of Protocol Buffers. Larger models keep their weights in other files.
_MAX_BYTES = 1 << 31
# The largest image models have about ten thousand.
MAX_NODES = 100_000
# Several times the nodes and weights of the largest graph that is accepted.
_MAX_FIELDS = 400_000
DAMAGED = "it is damaged or cut short"


def message_bytes(source: str | os.PathLike[str] | bytes) -> memoryview:
    """Those of a model's file, or the given ones. Raises ValueError if they are too many."""
    if isinstance(source, str | os.PathLike):
        _check_size(os.stat(source).st_size)
        return mapped(source)
    _check_size(len(source))
    return memoryview(source)


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {_MAX_BYTES:,} bytes")


def check_node_count(count: int) -> None:
    if count > MAX_NODES:
        raise ValueError(f"the model has more than {MAX_NODES:,} nodes")


class Message:
    """One level of a message. Each field is kept as its bytes, so packed or not is all the same."""

    def __init__(self, data: memoryview, fields: Fields) -> None:
        self._numbers = fields
        self._parts: dict[int, list[memoryview]] = {}
        parts, position, end = self._parts, 0, len(data)
        for _ in range(_MAX_FIELDS):
            if position == end:
                return
            # Nearly every tag, length and number has one byte, and is read without a call.
            tag, start = data[position], position + 1
            if tag >= 0x80:
                tag, start = varint(data, position)
            kind = tag & 7
            if kind in (_WITH_LENGTH, _VARINT):
                if start < end and data[start] < 0x80:
                    value, position = data[start], start + 1
                else:
                    value, position = varint(data, start)
                if kind == _WITH_LENGTH:
                    start, position = position, position + value
            else:
                position = start + _FIXED_SIZES.get(kind, end)
            if tag < 8 or position > end:
                raise ValueError(DAMAGED)
            parts.setdefault(tag >> 3, []).append(data[start:position])
        raise ValueError(f"a part of the file has {_MAX_FIELDS:,} fields or more")

    def parts(self, name: str) -> list[memoryview]:
        return self._parts.get(self._numbers[name], [])

    def with_parts(self, **parts: list[memoryview]) -> "Message":
        """A message with these parts in the place of some fields' own."""
        other = Message(memoryview(b""), self._numbers)
        other._parts = self._parts | {self._numbers[name]: new for name, new in parts.items()}
        return other

    def joined(self, name: str) -> memoryview:
        parts = self.parts(name)
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def message(self, name: str, fields: Fields) -> "Message":
        return Message(self.joined(name), fields)

    def messages(self, name: str, fields: Fields) -> Iterator["Message"]:
        return (Message(part, fields) for part in self.parts(name))

    def texts(self, name: str) -> list[str]:
        return [str(part, "utf-8", "backslashreplace") for part in self.parts(name)]

    def text(self, name: str) -> str:
        parts = self._parts.get(self._numbers[name])
        return str(parts[-1], "utf-8", "backslashreplace") if parts else ""

    def integer(self, name: str) -> int:
        parts = self.parts(name)
        return _signed(varint(parts[-1], 0)[0]) if parts else 0

    def few_integers(self, name: str) -> tuple[int, ...]:
        """As Python's numbers, which for a shape or an attribute is quicker than an array."""
        data = self.joined(name)
        if len(data) > _FEW_BYTES:
            return tuple(self.integers(name).tolist())
        values, position = [], 0
        while position < len(data):
            value, position = varint(data, position)
            values.append(_signed(value))
        return tuple(values)

    def integers(self, name: str) -> Array:
        """As int64, all at once, since a tensor may have millions."""
        data = np.frombuffer(self.joined(name), np.uint8)
        if data.max(initial=0) < 0x80:
            return data.astype(np.int64)
        ends = np.flatnonzero(data < 0x80) + 1
        lengths = np.diff(ends, prepend=0)
        if data[-1] >= 0x80 or lengths.max() > _LONGEST_VARINT:
            raise ValueError(DAMAGED)
        values = np.zeros(len(ends), np.int64)
        for back in range(1, lengths.max() + 1):  # the last byte has the highest bits
            longer = lengths >= back
            values[longer] = values[longer] << 7 | data[ends[longer] - back] & 0x7F
        return values

    def fixed(self, name: str, dtype: str) -> Array:
        data = self.joined(name)
        if len(data) % np.dtype(dtype).itemsize:
            raise ValueError(DAMAGED)
        return np.frombuffer(data, dtype)


def encoded(fields: Fields, **values: _Value | Sequence[_Value]) -> bytes:
    """A message with these fields. A list repeats its field, and a float has 32 bits."""
    parts: list[bytes] = []
    for name, given in values.items():
        for value in [given] if isinstance(given, _Value) else given:
            if isinstance(value, int):
                parts += _as_varint(fields[name] << 3 | _VARINT), _as_varint(value % 2**64)
            elif isinstance(value, float):
                parts += _as_varint(fields[name] << 3 | _FIXED_32), struct.pack("<f", value)
            else:
                data = value.encode(errors="backslashreplace") if isinstance(value, str) else value
                parts += _as_varint(fields[name] << 3 | _WITH_LENGTH), _as_varint(len(data)), data
    return b"".join(parts)


def _as_varint(value: int) -> bytes:
    *first, last = (value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7))
    return bytes([*(bits | 0x80 for bits in first), last])


def _signed(value: int) -> int:
    return value if value < 2**63 else (value + 2**63) % 2**64 - 2**63


def varint(data: memoryview, position: int) -> tuple[int, int]:
    """The unsigned number at a position, and where it ends."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = shift = 0
    for byte in data[position : position + _LONGEST_VARINT]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, position + shift // 7
    raise ValueError(DAMAGED)
