"""Checks of plain arguments. A message names the argument, its value and what was expected."""

import math
import operator
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any

import numpy as np

from convolt.arrays import Pair

# A product of two such numbers still fits the core's 64-bit arithmetic.
MAX_INTEGER = 2**31 - 1


def whole_number(name: str, value: Any, *, minimum: int, maximum: int = MAX_INTEGER) -> int:
    """Checks that a value is an integer, and no bool, within these bounds."""
    try:
        if value is True or value is False:
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, expected a whole number") from None
    if not minimum <= number <= maximum:
        bound = f"at least {minimum}" if number < minimum else f"at most {maximum}"
        raise ValueError(f"{name} is {number}, expected {bound}")
    return number


def real_number(name: str, value: Any, *, below: float = math.inf) -> float:
    """Checks that a value is a number from 0 up to `below`."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}, expected a number")
    if not 0 <= float(value) < below:
        bound = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} is {value!r}, expected at least 0 and {bound}")
    return float(value)


def whole_numbers(name: str, shape: Iterable[Any]) -> tuple[int, ...]:
    """Checks the sizes of a shape."""
    if not isinstance(shape, Iterable):
        raise TypeError(f"{name} is {shape!r}, expected a sequence of sizes")
    return tuple(
        whole_number(f"a size in {name}", size, minimum=0, maximum=2**58) for size in shape
    )


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """Checks that a value is one of these strings."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}, expected one of {', '.join(map(repr, choices))}")
    return value


def check_tensor_names(names: Iterable[str], known: Collection[str]) -> None:
    """Raises a ValueError for the names that a model lacks, with some that resemble the first."""
    if unknown := [name for name in names if name not in known]:
        import difflib

        similar = ", ".join(map(repr, difflib.get_close_matches(unknown[0], known)))
        hint = f"; similar names are {similar}" if similar else ""
        raise ValueError(f"no tensor is named {', '.join(map(repr, unknown))}{hint}")


def two_items(name: str, value: object, expected: str) -> tuple[object, object]:
    """Both items of a pair, or a single value twice. `expected` completes the error's message."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} is {value!r}, expected {expected}")
    return value[0], value[1]


def parse_pair(name: str, value: object, *, minimum: int) -> Pair:
    """Checks one whole number for the rows and the columns, or one for each."""
    # The usual case comes first, since every plain call passes here.
    if type(value) is int and minimum <= value <= MAX_INTEGER:
        return value, value
    first, second = two_items(name, value, "a whole number or a pair of them")
    return whole_number(name, first, minimum=minimum), whole_number(name, second, minimum=minimum)
