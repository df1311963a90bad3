"""Pickles of arrays and plain containers, read without running any code.

NumPy's own classes are never given a file's state, which they trust. Stand-ins collect it, and the
arrays are made from that afterwards.
"""

import functools
import io
import math
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from convolt.arrays import Array

_PLAIN = str, bytes, bytearray, int, float, type(None)
_NUMBERS = re.compile(r"b1|[iu][1248]|f[248]")


class _Parts:
    """Stands for a dtype or an array: the arguments that it is made with, and then its state."""

    def __init__(self, kind: str, *arguments: Any) -> None:
        self.kind, self.arguments = kind, arguments
        self.state: Any = ()

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _latin1(text: str, _: str) -> bytes:
    """Protocol 2 stores bytes as text."""
    return str.encode(text, "latin1")


_BUILDERS: dict[tuple[str, str], Any] = {
    ("_codecs", "encode"): _latin1,
    ("builtins", "bytes"): lambda: b"",
    ("builtins", "tuple"): tuple,
    ("collections", "OrderedDict"): dict,
    ("numpy", "dtype"): functools.partial(_Parts, "dtype"),
    ("numpy", "ndarray"): functools.partial(_Parts, "class"),
    ("numpy.core.multiarray", "_reconstruct"): functools.partial(_Parts, "array"),
    ("numpy.core.multiarray", "scalar"): functools.partial(_Parts, "scalar"),
    ("numpy.core.numeric", "_frombuffer"): functools.partial(_Parts, "buffer"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins"), name
        if key not in _BUILDERS:
            raise ValueError(f"it names {module}.{name}, but only arrays and containers are read")
        return lambda *arguments: _BUILDERS[key](*arguments)  # a new one, for a file may alter it


def read_pickle(data: bytes) -> Any:
    """Returns dictionaries, lists and tuples of numbers, texts and arrays.

    Raises:
        ValueError: The pickle is damaged, or holds anything else.
    """
    try:
        _check_sizes(data)
        return _finished(_Unpickler(io.BytesIO(data), encoding="latin1").load(), {})
    except Exception as error:  # the pickle module may raise any for a damaged file
        raise ValueError(f"this pickle cannot be read: {error}") from None


def _check_sizes(data: bytes) -> None:
    """The unpickler would reserve all the memory that a length or an index claims."""
    for count, (op, argument, _) in enumerate(pickletools.genops(data)):
        if op.name.endswith("PUT") and int(argument or 0) > count:
            raise ValueError("it is damaged")


def _finished(value: Any, seen: dict[int, Any]) -> Any:
    """The value with arrays in place of their parts. What is shared is made once."""
    if isinstance(value, _PLAIN):
        return value
    if id(value) not in seen:
        if isinstance(value, dict) and all(isinstance(key, _PLAIN) for key in value):
            seen[id(value)] = {key: _finished(item, seen) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            seen[id(value)] = type(value)(_finished(item, seen) for item in value)
        elif isinstance(value, _Parts) and value.kind in ("array", "buffer", "scalar"):
            seen[id(value)] = _array(value)
        else:
            raise ValueError("it holds more than arrays and containers")
    return seen[id(value)]


def _array(parts: _Parts) -> Any:
    if parts.kind == "array":
        _, shape, dtype, is_fortran, data = parts.state
    elif parts.kind == "buffer":
        data, dtype, shape, order = parts.arguments
        is_fortran = order == "F"
    else:
        (dtype, data), shape, is_fortran = parts.arguments, (), False
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if not _NUMBERS.fullmatch(code):
        raise ValueError(f"an array has dtype {code}, expected numbers")
    flat: Array = np.frombuffer(
        _latin1(data, "") if isinstance(data, str) else data, ">" * (byte_order == ">") + code
    )
    if flat.size != math.prod(map(int, shape)):
        raise ValueError(f"an array of shape {shape} has {flat.size:,} elements")
    array = flat.reshape(shape, order="F" if is_fortran else "C").astype(code, order="C")
    return array[()] if parts.kind == "scalar" else array
