"""Static shapes, as TensorFlow 1 shows them."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from convolt.ir import shapes

__all__ = ["Dimension", "TensorShape"]


def _arithmetic(function: Callable[[int, int], int], *, reflected: bool = False) -> Any:
    def method(self: "Dimension", other: object) -> Any:
        if not (other is None or hasattr(other, "__index__")):
            return NotImplemented
        if self.value is None or (size := _size(other)) is None:
            return Dimension(None)
        return Dimension(function(size, self.value) if reflected else function(self.value, size))

    return method


def _comparison(function: Callable[[int, int], bool]) -> Any:
    def method(self: "Dimension", other: object) -> Any:
        try:
            size = _size(other)
        except (TypeError, ValueError):
            return NotImplemented
        return None if self.value is None or size is None else function(self.value, size)

    return method


def _size(value: Any) -> int | None:
    if value is None or isinstance(value, Dimension):
        return None if value is None else value.value
    if not hasattr(value, "__index__"):
        raise TypeError(f"a size is {value!r}, expected a whole number or None")
    if (size := operator.index(value)) < 0:
        raise ValueError(f"a size is {size}, expected at least 0")
    return size


class Dimension:
    """A size that may be unknown. Arithmetic on that is unknown, and a comparison gives None."""

    def __init__(self, value: Any) -> None:
        self.value: int | None = _size(value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("this size is not known until the graph runs")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    def is_compatible_with(self, other: object) -> bool:
        return shapes.compatible((self.value,), (_size(other),))

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, reflected=True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, reflected=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


def partial_shape(dims: Any) -> shapes.PartialShape:
    """From any spelling of a static shape. A single size stands for a vector."""
    if dims is None or isinstance(dims, TensorShape):
        return None if dims is None else dims.sizes
    return tuple(map(_size, dims if isinstance(dims, Iterable) else [dims]))


class TensorShape:
    def __init__(self, dims: Any) -> None:
        self.sizes: shapes.PartialShape = partial_shape(dims)

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self.sizes is None else list(self)

    @property
    def ndims(self) -> int | None:
        return None if self.sizes is None else len(self.sizes)

    rank = ndims

    def as_list(self) -> list[int | None]:
        if self.sizes is None:
            raise ValueError("the shape has an unknown rank, so its sizes cannot be listed")
        return list(self.sizes)

    def num_elements(self) -> int | None:
        return None if self.sizes is None else shapes.product(self.sizes)

    def is_fully_defined(self) -> bool:
        return self.num_elements() is not None

    def is_compatible_with(self, other: object) -> bool:
        return shapes.compatible(self.sizes, partial_shape(other))

    def merge_with(self, other: object) -> "TensorShape":
        if not self.is_compatible_with(other):
            raise ValueError(f"shapes {self} and {TensorShape(other)} are not compatible")
        return TensorShape(shapes.merged(self.sizes, partial_shape(other)))

    def with_rank(self, rank: int) -> "TensorShape":
        return self.merge_with([None] * rank)

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_is_compatible_with(self, other: object) -> None:
        self.merge_with(other)

    def concatenate(self, other: object) -> "TensorShape":
        added = partial_shape(other)
        return TensorShape(None if self.sizes is None or added is None else self.sizes + added)

    __add__ = concatenate

    def __radd__(self, other: object) -> "TensorShape":
        return TensorShape(other).concatenate(self)

    def __getitem__(self, key: Any) -> Any:
        kind = TensorShape if isinstance(key, slice) else Dimension
        return kind(None if self.sizes is None else self.sizes[key])

    def __iter__(self) -> Iterator[Dimension]:
        return map(Dimension, self.as_list())

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __eq__(self, other: object) -> bool:
        try:
            return self.sizes == partial_shape(other)
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __str__(self) -> str:
        return "<unknown>" if self.sizes is None else shapes.describe(self.sizes)

    def __repr__(self) -> str:
        return f"TensorShape({self.dims})"
