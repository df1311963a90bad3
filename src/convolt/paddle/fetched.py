"""Results of one element, which programs use as numbers."""

from typing import Any

import numpy as np

from convolt.arrays import Array


class _OneElement(np.ndarray[Any, Any]):
    """An array that converts to a number, as every array of one element did before NumPy 2.4."""

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item() if spec else self.view(np.ndarray), spec)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return as_result(plain) if plain.ndim else plain[()]


def as_result(array: Array) -> Array:
    """The array, such that `float` and "%f" take it if it has one element."""
    return array.view(_OneElement) if array.ndim and array.size == 1 else array
