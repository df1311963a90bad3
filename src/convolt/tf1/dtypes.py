"""Element types. Strings are arrays of `bytes` objects."""

import builtins
from typing import Any

import numpy as np

from convolt import arrays

__all__ = [
    "DType", "as_dtype", "bool", "double", "float16", "float32", "float64", "half", "int8", "int16",
    "int32", "int64", "resource", "string", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

_BY_NAME: dict[str, "DType"] = {}


class DType:
    """A variable's type ends in `_ref`. Every function takes that for the plain type."""

    def __init__(self, name: str, numpy: arrays.DType | None) -> None:
        self.name, self._numpy = name, numpy
        kind = "" if numpy is None else numpy.kind
        self.is_floating, self.is_integer = kind == "f", kind in ("i", "u")
        self.is_unsigned, self.is_bool, self.is_complex = kind == "u", kind == "b", False
        _BY_NAME[name] = self

    @property
    def numpy(self) -> arrays.DType:
        if self._numpy is None:
            raise TypeError(f"no tensor holds values of {self.name}")
        return self._numpy

    @property
    def as_numpy_dtype(self) -> type:
        return object if self.numpy.hasobject else self.numpy.type

    @property
    def base_dtype(self) -> "DType":
        return _BY_NAME[self.name.removesuffix("_ref")]

    @property
    def size(self) -> int:
        return self.numpy.itemsize

    @property
    def min(self) -> Any:
        return self._limits().min

    @property
    def max(self) -> Any:
        return self._limits().max

    def _limits(self) -> Any:
        if not (self.is_floating or self.is_integer):
            raise TypeError(f"{self.name} has no least or greatest value")
        return np.finfo(self.numpy) if self.is_floating else np.iinfo(self.numpy)

    def is_compatible_with(self, other: object) -> builtins.bool:
        return self in (as_dtype(other), as_dtype(other).base_dtype)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __reduce__(self) -> tuple[object, ...]:
        return as_dtype, (self.name,)


def _define(name: str, numpy: arrays.DType | None) -> DType:
    DType(f"{name}_ref", numpy)
    return DType(name, numpy)


def _numbers(names: str) -> list[DType]:
    return [_define(name, np.dtype(name)) for name in names.split()]


float16, float32, float64, bool = _numbers("float16 float32 float64 bool")
int8, int16, int32, int64 = _numbers("int8 int16 int32 int64")
uint8, uint16, uint32, uint64 = _numbers("uint8 uint16 uint32 uint64")
string, resource = _define("string", np.dtype(object)), _define("resource", None)
half, double = float16, float64
_BY_NAME.update(half=half, float=float32, double=double)


def as_dtype(type_value: Any) -> DType:
    name = type_value
    if isinstance(type_value, DType):
        return type_value
    if type_value is float:
        return float32
    if isinstance(type_value, type | np.dtype) and type_value is not int:
        numpy = np.dtype(type_value)
        name = "string" if numpy.kind in "OSU" else numpy.name
    if not isinstance(name, str) or name not in _BY_NAME:
        raise TypeError(f"{type_value!r} is not a dtype that convolt.tf1 offers")
    return _BY_NAME[name]


def numpy_dtype(type_value: object) -> arrays.DType:
    return as_dtype(type_value).numpy
