"""Paddle's files of arrays: its own stream of tensors, and pickles."""

import math
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from convolt.arrays import Array, DType
from convolt.errors import error_context
from convolt.io.mapping import mapped
from convolt.io.pickles import read_pickle
from convolt.io.protobuf import DAMAGED, Message
from convolt.ir.node import MAX_AXES
from convolt.paddle.files import schema
from convolt.paddle.primitives.stored_ops import stored_dtype

_NAMES, _PIECES = "StructuredToParameterName@@", "UnpackBigParamInfor@@"


def tensor_type(description: Message) -> tuple[DType, tuple[int, ...]]:
    """A dtype and a shape, in which -1 is an unknown size."""
    return np.dtype(stored_dtype(description.integer("data_type"))), description.few_integers(
        "dims"
    )


def _tensors(data: memoryview) -> Iterator[Array]:
    """Each is a version, its levels of detail, another version, its type, and its elements."""
    position = 0

    def take(size: int) -> memoryview:
        nonlocal position
        if not 0 <= size <= len(data) - position:
            raise ValueError(DAMAGED)
        position += size
        return data[position - size : position]

    while position < len(data):
        version, levels = struct.unpack("<IQ", take(12))
        for _ in range(levels):
            take(*struct.unpack("<Q", take(8)))
        tensor_version, size = struct.unpack("<Ii", take(8))
        if version or tensor_version:
            raise ValueError(f"this is not a file of Paddle's tensors, or {DAMAGED}")
        dtype, shape = tensor_type(Message(take(size), schema.TENSOR))
        if min(shape, default=0) < 0 or len(shape) > MAX_AXES or max(shape, default=0) > len(data):
            raise ValueError(DAMAGED)
        yield np.frombuffer(take(math.prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()


def read_combined(path: Path, names: Iterable[str]) -> dict[str, Array]:
    """Reads a file of several tensors, which lie in the order of their names."""
    with error_context(str(path)):
        listed, arrays = sorted(names), list(_tensors(mapped(path)))
        if len(arrays) != len(listed):
            raise ValueError(f"it holds {len(arrays)} tensors, expected {len(listed)}")
    return dict(zip(listed, arrays, strict=True))


def read_separate(folder: Path, names: Iterable[str]) -> dict[str, Array]:
    """Reads a file for each name."""
    arrays: dict[str, Array] = {}
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name:
            raise ValueError(f"the parameter {name!r} would lie outside {folder}")
        arrays |= read_combined(folder / name, [name])
    return arrays


def read_state(path: Path) -> Any:
    """Reads what `paddle.save` or `static.save` wrote, with an array for each tensor."""
    with error_context(str(path)):
        state = read_pickle(bytes(mapped(path)))
        if isinstance(state, dict):
            state.pop(_NAMES, None)
            if _PIECES in state:
                raise ValueError("a parameter is stored in pieces; save it with protocol=4")
    return state
