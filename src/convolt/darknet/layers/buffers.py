"""A layer's arrays. They are made when first used, and an assignment writes into them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array
from convolt.errors import ShapeError


class ArrayField:
    """The layer's `buffer` method makes the array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type | None = None) -> Array:
        return self if layer is None else layer.buffer(self._name)  # type: ignore[return-value]

    def __set__(self, layer: Any, values: ArrayLike) -> None:
        array, given = self.__get__(layer), np.asarray(values)
        if given.ndim and given.size != array.size:
            raise ShapeError(f"{self._name} has {array.size} elements, but {given.size} are given")
        array[...] = given.reshape(array.shape) if given.ndim else given


class OneCell(np.ndarray[Any, Any]):
    """Darknet's `cost` points to one number, so both `cost[0]` and `float(cost)` work."""

    def __float__(self) -> float:
        return float(self.item())
