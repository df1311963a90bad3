"""Paddle's spellings of a sliding window: its size, stride, padding and dilation."""

from typing import Any

from convolt.arguments import one_of, parse_pair
from convolt.arrays import Pair
from convolt.compat.data_format import Layout
from convolt.errors import ShapeError
from convolt.ir.windows import Window
from convolt.paddle.primitives.registry import frozen


def pair(name: str, value: Any, minimum: int = 1) -> Pair:
    """Parses one whole number, or one for the rows and one for the columns."""
    value = frozen(value)
    if isinstance(value, tuple) and len(value) != 2:
        raise ShapeError(f"{name} is {value!r}, expected a whole number or a pair of them")
    return parse_pair(name, value, minimum=minimum)


def parse_window(layout: Layout, stride: Any, padding: Any, dilation: Any = 1) -> Window:
    """Checks the arguments and makes a window. As in Paddle, "SAME" turns any dilation off."""
    strides, dilations = pair("stride", stride), pair("dilation", dilation)
    if not isinstance(padding, str):
        return Window(strides, _parse_padding(layout, frozen(padding)), dilations)
    if one_of("padding", padding.upper(), ("SAME", "VALID")) == "SAME":
        return Window(strides, "same")
    return Window(strides, ((0, 0), (0, 0)), dilations)


def _parse_padding(layout: Layout, padding: Any) -> tuple[Pair, Pair]:
    """Takes one number, one per image axis, one per side, or a pair for each of the four axes."""
    if not isinstance(padding, tuple) or len(padding) != 4:
        rows, columns = pair("padding", padding, minimum=0)
        return (rows, rows), (columns, columns)
    if isinstance(padding[0], tuple):
        return layout.padding(padding)
    return pair("padding", padding[:2], minimum=0), pair("padding", padding[2:], minimum=0)
