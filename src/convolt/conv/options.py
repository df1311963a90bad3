"""The options of a convolution, in every spelling, reduced to one form."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from convolt import _core
from convolt.arguments import MAX_INTEGER, one_of, whole_number

PairLike = int | Sequence[int]
PaddingLike = int | str | Sequence[PairLike]
ActivationLike = str | tuple[str, float] | None

Pair = tuple[int, int]
Activation = tuple[str, float]

NO_ACTIVATION: Activation = ("none", 0.0)
LAYOUTS = ("NCHW", "NHWC")
GPU_ALGORITHMS = ("triton", "cudnn")
ALGORITHMS = ("auto", "direct", "winograd", "fft", *GPU_ALGORITHMS)
ACTIVATIONS = tuple(
    function.name
    for function in _core.Function
    if 0 < function.value <= _core.Function.softplus.value
)
DEFAULT_PARAMETERS = {"leaky_relu": 0.01, "elu": 1.0}


class Options(NamedTuple):
    stride: Pair
    padding: tuple[Pair, Pair] | None  # None is "same", which depends on the image
    dilation: Pair
    groups: int
    layout: str
    activation: Activation
    algorithm: str


def parse_options(
    stride: PairLike,
    padding: PaddingLike,
    dilation: PairLike,
    groups: int,
    layout: str,
    activation: ActivationLike,
    algorithm: str,
) -> Options:
    return Options(
        parse_pair("stride", stride, minimum=1),
        _padding(padding),
        parse_pair("dilation", dilation, minimum=1),
        whole_number("groups", groups, minimum=1),
        one_of("layout", layout, LAYOUTS),
        parse_activation(activation),
        one_of("algorithm", algorithm, ALGORITHMS),
    )


def _two(name: str, value: object, expected: str) -> tuple[object, object]:
    """Both items of a pair, or a single value twice."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} is {value!r}, expected {expected}")
    return value[0], value[1]


def parse_pair(name: str, value: object, *, minimum: int) -> Pair:
    if (
        type(value) is int and minimum <= value <= MAX_INTEGER
    ):  # the usual case, on every plain call
        return value, value
    first, second = _two(name, value, "a whole number or a pair of them")
    return whole_number(name, first, minimum=minimum), whole_number(name, second, minimum=minimum)


def _padding(value: object) -> tuple[Pair, Pair] | None:
    expected = "a whole number, (height, width), ((top, bottom), (left, right)), 'same' or 'valid'"
    if isinstance(value, str):
        if value.lower() not in ("same", "valid"):
            raise ValueError(f"padding is {value!r}, expected {expected}")
        return None if value.lower() == "same" else ((0, 0), (0, 0))
    rows, columns = _two("padding", value, expected)
    return parse_pair("padding", rows, minimum=0), parse_pair("padding", columns, minimum=0)


def parse_activation(value: object) -> Activation:
    if value is None:
        return NO_ACTIVATION
    if not isinstance(value, tuple | list):
        name = one_of("activation", value, ACTIVATIONS)
        return name, DEFAULT_PARAMETERS.get(name, 0.0)
    match value:
        case [str(name), Real() as number] if name in DEFAULT_PARAMETERS and math.isfinite(number):
            return name, float(number)
    raise ValueError(
        f"activation is {value!r}, expected a name, ('leaky_relu', slope) or ('elu', scale)"
    )
