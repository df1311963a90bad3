"""Checks of plain arguments. A message names the argument, its value and what was expected."""

from collections.abc import Collection
from typing import SupportsIndex

import numpy as np

# A product of two such numbers still fits the core's 64-bit arithmetic.
LARGEST = 2**31 - 1


def whole_number(name: str, value: object, *, least: int, most: int = LARGEST) -> int:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, SupportsIndex) or isinstance(value, bool | np.bool_ | np.ndarray):
        raise TypeError(f"{name} is {value!r}, expected a whole number")
    number = value.__index__()
    if not least <= number <= most:
        bound = f"at least {least}" if number < least else f"at most {most}"
        raise ValueError(f"{name} is {number}, expected {bound}")
    return number


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}, expected one of {', '.join(map(repr, choices))}")
    return value
