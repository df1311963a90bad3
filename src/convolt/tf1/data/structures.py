"""The type of a data set's elements: tuples and dictionaries of tensors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from convolt.arrays import Array, DType
from convolt.ir.shapes import PartialShape, compatible, describe
from convolt.tf1.arguments import with_leaves
from convolt.tf1.dtypes import as_dtype, numpy_dtype
from convolt.tf1.tensor_shapes import TensorShape, partial_shape

Element = Sequence[Array]
"""The arrays of one element, in the order of its structure."""
Run = Callable[..., Any]
"""`Session.run`, with the feeds that an iterator was initialized with."""
Source = Callable[[Run], Callable[[], Iterator[Element]]]
"""Is called when an iterator is initialized. Each call of its result is one pass over the data."""


def components(like: Any, nested: Any) -> list[Any]:
    """What `nested` has in the places of the leaves of `like`. Here a list is one value."""
    if isinstance(like, Mapping):
        if not isinstance(nested, Mapping) or like.keys() != nested.keys():
            raise TypeError(f"{nested!r:.80} is not a dictionary of {', '.join(map(str, like))}")
        return [x for key in like for x in components(like[key], nested[key])]
    if isinstance(like, tuple):
        if not isinstance(nested, tuple | list) or len(like) != len(nested):
            raise TypeError(f"{nested!r:.80} is not a tuple of {len(like)}")
        return [x for pair in zip(like, nested, strict=True) for x in components(*pair)]
    return [nested]


def skeleton(nested: Any) -> Any:
    """The same tuples and dictionaries, with None for each value."""
    if isinstance(nested, Mapping):
        return {key: skeleton(value) for key, value in nested.items()}
    if not isinstance(nested, tuple):
        return None
    items = map(skeleton, nested)
    return type(nested)(*items) if hasattr(nested, "_fields") else tuple(items)


@dataclass(frozen=True)
class Structure:
    """A skeleton, and the dtype and shape of each of its values."""

    skeleton: Any
    dtypes: Sequence[DType]
    shapes: Sequence[PartialShape]

    @classmethod
    def declared(cls, output_types: Any, output_shapes: Any) -> Self:
        like = skeleton(tuple(output_types) if isinstance(output_types, list) else output_types)
        dtypes = [numpy_dtype(one) for one in components(like, output_types)]
        shapes = [None] * len(dtypes) if output_shapes is None else components(like, output_shapes)
        return cls(like, dtypes, [partial_shape(one) for one in shapes])

    def nested(self, values: Iterable[Any]) -> Any:
        return with_leaves(self.skeleton, iter(values))

    def with_shapes(self, change: Callable[[tuple[Any, ...]], PartialShape]) -> "Structure":
        """With every shape of known rank changed."""
        shapes = [None if shape is None else change(shape) for shape in self.shapes]
        return Structure(self.skeleton, self.dtypes, shapes)

    def order_of(self, other: "Structure") -> list[int]:
        """Where another structure has these values. Raises a TypeError unless its elements fit."""
        order = components(self.skeleton, other.nested(range(len(other.dtypes))))
        for at, dtype, shape in zip(order, self.dtypes, self.shapes, strict=True):
            fits = isinstance(at, int) and other.dtypes[at] == dtype
            if not (fits and compatible(other.shapes[at], shape)):
                raise TypeError(f"the data set has {other}, expected {self}")
        return order

    def __str__(self) -> str:
        return str(self.nested(map("{} {}".format, self.dtypes, map(describe, self.shapes))))


class Structured:
    """What data sets and iterators tell about their elements."""

    structure: Structure

    @property
    def output_types(self) -> Any:
        return self.structure.nested(map(as_dtype, self.structure.dtypes))

    @property
    def output_shapes(self) -> Any:
        return self.structure.nested(map(TensorShape, self.structure.shapes))
