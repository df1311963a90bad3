"""Expressions of the core's element-wise functions, and the code that computes them."""

import functools
import itertools

from convolt._core import Function

Expression = int | tuple[Function, "Expression", "Expression"]
"""An input's number, or a function of two expressions. A function of one has that twice."""

Code = tuple[tuple[Function, int, int, int], ...]
"""Each function with its two arguments and its target. The inputs are the first values."""

ROW_TOTALS = {"add": Function.row_sum, "maximum": Function.row_maximum}


@functools.lru_cache(1024)  # a network has a few dozen different ones
def compiled(expression: Expression, input_count: int) -> Code:
    """Returns code that computes each distinct part once, in as few temporaries as it can."""
    parts = _distinct_parts(expression)
    last_use = {argument: part for part in parts for argument in part[1:]}
    works_in_place = not any(function in ROW_TOTALS.values() for function, _, _ in parts)
    values: dict[Expression, int] = {number: number for number in range(input_count)}
    live: set[int] = set()
    code = []
    for part in parts:
        function, first, second = part
        dying = {values[argument] for argument in (first, second) if last_use[argument] is part}
        taken = live - dying if works_in_place else live
        values[part] = next(one for one in itertools.count(input_count) if one not in taken)
        live = (live - dying) | {values[part]}
        code.append((function, values[first], values[second], values[part]))
    return tuple(code)


def functions(expression: Expression) -> list[Function]:
    """An expression's functions, in the order in which they are applied."""
    return [function for function, _, _ in _distinct_parts(expression)]


def substituted(expression: Expression, inputs: list[Expression]) -> Expression:
    """The expression with these in the place of its inputs."""
    if isinstance(expression, int):
        return inputs[expression]
    function, first, second = expression
    left = substituted(first, inputs)
    return function, left, left if second == first else substituted(second, inputs)


def _distinct_parts(expression: Expression) -> list[tuple[Function, Expression, Expression]]:
    """Each part that is not an input, after its arguments."""
    found: dict[tuple[Function, Expression, Expression], None] = {}

    def visit(part: Expression) -> None:
        if isinstance(part, tuple) and part not in found:
            visit(part[1])
            visit(part[2])
            found[part] = None

    visit(expression)
    return list(found)
