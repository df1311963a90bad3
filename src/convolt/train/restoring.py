"""The check that stored arrays fit a model, which comes before a restore changes anything."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol


class Typed(Protocol):
    """An array, a node, or anything else with a NumPy dtype and a shape."""

    @property
    def dtype(self) -> Any: ...

    @property
    def shape(self) -> Any: ...


class Mismatch(NamedTuple):
    """An array that does not fit. Each front end raises its own framework's error for it."""

    name: str
    found: str | None
    """The stored dtype and shape, such as "float32 (8, 3)". None if the array is missing."""
    expected: str | None
    """The model's dtype and shape. None if the model has no such array."""

    def __str__(self) -> str:
        return f"{self.name} is {self.found or 'absent'}, expected {self.expected or 'absent'}"


def first_mismatch(
    stored: Mapping[str, Typed],
    model: Mapping[str, Typed],
    *,
    allow_missing: bool = False,
    allow_extra: bool = False,
    allow_cast: bool = False,
) -> Mismatch | None:
    """Compares stored arrays with a model's, by name, dtype and shape.

    Args:
        stored: What a checkpoint or a caller offers.
        model: What the model holds.
        allow_missing: Whether `stored` may lack some of the model's arrays.
        allow_extra: Whether `stored` may have arrays that the model lacks.
        allow_cast: Whether dtypes may differ.

    Returns:
        The first mismatch in the model's order, then the first extra array, or None if all fit.
    """
    for name, expected in model.items():
        if name not in stored:
            if allow_missing:
                continue
            return Mismatch(name, None, _describe(expected))
        found = stored[name]
        dtype_fits = allow_cast or found.dtype == expected.dtype
        if not dtype_fits or tuple(found.shape) != tuple(expected.shape):
            return Mismatch(name, _describe(found), _describe(expected))
    if not allow_extra:
        for name, found in stored.items():
            if name not in model:
                return Mismatch(name, _describe(found), None)
    return None


def _describe(array: Typed) -> str:
    return f"{array.dtype} {tuple(array.shape)}"
