"""The curves that learning-rate schedules follow, for `Trainer` and every front end.

Each works on numbers and in a graph. Where `progress` or `step` is a node, the result is a node,
and the other arguments are numbers or nodes of the same dtype. `progress` is the number of steps
taken over the length of the curve.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from convolt.ir.node import Node, constant
from convolt.ir.ops.elementwise import apply, where

Scalar = TypeVar("Scalar", float, Node)

_ON_NUMBERS: dict[str, Callable[..., float]] = {
    "cos": math.cos,
    "floor": math.floor,
    "maximum": max,
    "minimum": min,
    "power": math.pow,
}


def _apply(function: str, *arguments: Node | float) -> Any:
    """An op if any argument is a node, and otherwise Python's own function."""
    if any(isinstance(argument, Node) for argument in arguments):
        return apply(function, *arguments)
    return _ON_NUMBERS[function](*arguments)


def exponential(
    progress: Scalar, rate: Scalar | float, factor: Scalar | float, *, staircase: bool = False
) -> Scalar:
    """`rate * factor**progress`. A staircase counts only whole units of progress."""
    exponent = _apply("floor", progress) if staircase else progress
    decay: Scalar = _apply("power", factor, exponent)
    return decay * rate


def polynomial(
    progress: Scalar, rate: Scalar | float, final: Scalar | float, power: Scalar | float
) -> Scalar:
    """From `rate` to `final` along `(1 - progress)**power`. It then stays at `final`."""
    remaining: Scalar = _apply("power", _apply("maximum", 1 - progress, 0), power)
    return remaining * (rate - final) + final


def cosine(
    progress: Scalar, rate: Scalar | float, final: Scalar | float, *, stops: bool = True
) -> Scalar:
    """Half a cosine from `rate` to `final`. Unless it `stops` there, it then rises again."""
    if stops:
        progress = _apply("minimum", progress, 1)
    wave: Scalar = _apply("cos", progress * math.pi)
    return (wave + 1) * (rate - final) / 2 + final


def warm_up(progress: Scalar, rate: Scalar | float, power: Scalar | float = 1) -> Scalar:
    """From zero to `rate` along `progress**power`. It then stays at `rate`."""
    share: Scalar = _apply("power", _apply("minimum", progress, 1), power)
    return share * rate


def piecewise(
    step: Scalar,
    boundaries: Sequence[Scalar | float],
    values: Sequence[Scalar | float],
    *,
    changes_at_boundary: bool = True,
) -> Scalar:
    """A rate that is constant between boundaries.

    Args:
        step: The number of the step.
        boundaries: Rising step numbers.
        values: The rate before the first boundary, and then the rate after each. In a graph, they
            are all numbers, or all nodes of one dtype, which need not be the step's.
        changes_at_boundary: Whether a boundary's own step has the later value.

    Raises:
        ValueError: There is not one more value than there are boundaries.
    """
    check_piecewise(boundaries, values)
    rate: Any = values[0]
    if isinstance(step, Node) and not isinstance(rate, Node):
        rate = constant(rate, step.dtype)
    for boundary, value in zip(boundaries, values[1:], strict=True):
        if isinstance(step, Node):
            comparison = "greater_equal" if changes_at_boundary else "greater"
            rate = where(apply(comparison, step, boundary), value, rate)
        elif step > boundary or (changes_at_boundary and step == boundary):
            rate = value
    return rate  # type: ignore[no-any-return]


def check_piecewise(boundaries: Sequence[object], values: Sequence[object]) -> None:
    """Raises a ValueError unless there is one more value than there are boundaries."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(f"there are {len(values)} values, expected one more than the boundaries")
