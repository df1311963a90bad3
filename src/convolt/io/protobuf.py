"""The Protocol Buffers encoding, read in place.

The onnx package would copy every weight three times on the way to an array. That and its import
take several times as long as all else before a network's first result.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from convolt.arrays import Array

Fields = Mapping[str, int]
"""The number of each field that is read."""

_VARINT, _WITH_LENGTH, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}
_LONGEST_VARINT = 10
# Several times the nodes and weights of the largest graph that is accepted.
_MAX_FIELDS = 400_000
DAMAGED = "this is not an ONNX file, or it is damaged or cut short"


class Message:
    """One level of a message. Each field is kept as its bytes, so packed or not is all the same."""

    def __init__(self, data: memoryview, fields: Fields) -> None:
        self._numbers = fields
        self._parts: dict[int, list[memoryview]] = {}
        position = 0
        for _ in range(_MAX_FIELDS):
            if position == len(data):
                return
            tag, start = _varint(data, position)
            number, kind = divmod(tag, 8)
            if kind == _WITH_LENGTH:
                length, start = _varint(data, start)
            elif kind == _VARINT:
                length = _varint(data, start)[1] - start
            else:
                length = _FIXED_SIZES.get(kind, len(data))
            position = start + length
            if number == 0 or position > len(data):
                raise ValueError(DAMAGED)
            self._parts.setdefault(number, []).append(data[start:position])
        raise ValueError(f"a part of the file has {_MAX_FIELDS:,} fields or more")

    def parts(self, name: str) -> list[memoryview]:
        return self._parts.get(self._numbers[name], [])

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
        return "".join(self.texts(name)[-1:])

    def integer(self, name: str) -> int:
        parts = self.parts(name)
        return (_varint(parts[-1], 0)[0] + 2**63) % 2**64 - 2**63 if parts else 0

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


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """The value, and where it ends."""
    value = shift = 0
    for byte in data[position : position + _LONGEST_VARINT]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, position + shift // 7
    raise ValueError(DAMAGED)
