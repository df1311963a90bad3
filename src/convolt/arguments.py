"""Checks of plain arguments. A message names the argument, its value and what was expected."""

import math
import operator
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any

# A product of two such numbers still fits the core's 64-bit arithmetic.
MAX_INTEGER = 2**31 - 1


def whole_number(name: str, value: Any, *, minimum: int, maximum: int = MAX_INTEGER) -> int:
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
    """One that is not negative."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}, expected a number")
    if not 0 <= float(value) < below:
        bound = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} is {value!r}, expected at least 0 and {bound}")
    return float(value)


def whole_numbers(name: str, shape: Iterable[Any]) -> tuple[int, ...]:
    if not isinstance(shape, Iterable):
        raise TypeError(f"{name} is {shape!r}, expected a sequence of sizes")
    return tuple(
        whole_number(f"a size in {name}", size, minimum=0, maximum=2**58) for size in shape
    )


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}, expected one of {', '.join(map(repr, choices))}")
    return value
