"""The options of a convolution, in every spelling, reduced to one form."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from convolt.arguments import one_of, parse_pair, two_items, whole_number
from convolt.arrays import Pair
from convolt.ir.activation import ACTIVATIONS, DEFAULT_PARAMETERS, NO_ACTIVATION, Activation
from convolt.ir.geometry import CPU_ALGORITHMS, GPU_ALGORITHMS
from convolt.ir.geometry import Options as Options  # stored layers name it here
from convolt.ir.windows import Window

PairLike = int | Sequence[int]
PaddingLike = int | str | Sequence[PairLike]
ActivationLike = str | tuple[str, float] | None

LAYOUTS = ("NCHW", "NHWC")
ALGORITHMS = CPU_ALGORITHMS + GPU_ALGORITHMS


def parse_options(
    stride: PairLike,
    padding: PaddingLike,
    dilation: PairLike,
    groups: int,
    layout: str,
    activation: ActivationLike,
    algorithm: str,
) -> Options:
    """Checks each option. Raises TypeError or ValueError with the name of a wrong one."""
    return Options(
        parse_pair("stride", stride, minimum=1),
        _padding(padding),
        parse_pair("dilation", dilation, minimum=1),
        whole_number("groups", groups, minimum=1),
        one_of("layout", layout, LAYOUTS),
        parse_activation(activation),
        one_of("algorithm", algorithm, ALGORITHMS),
    )


def _padding(value: object) -> tuple[Pair, Pair] | None:
    expected = "a whole number, (height, width), ((top, bottom), (left, right)), 'same' or 'valid'"
    if isinstance(value, str):
        if value.lower() not in ("same", "valid"):
            raise ValueError(f"padding is {value!r}, expected {expected}")
        return None if value.lower() == "same" else ((0, 0), (0, 0))
    rows, columns = two_items("padding", value, expected)
    return parse_pair("padding", rows, minimum=0), parse_pair("padding", columns, minimum=0)


def parse_window(rank: int, stride: PairLike, padding: PaddingLike, dilation: PairLike) -> Window:
    """Checks these options for any number of spatial axes."""

    def per_axis(name: str, value: object) -> list[object]:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(value, tuple | list):
            return [value] * rank
        if len(value) != rank:
            raise ValueError(f"{name} is {value!r}, expected one value, or a sequence of {rank}")
        return list(value)

    def steps(name: str, value: object) -> tuple[int, ...]:
        return tuple(whole_number(name, one, minimum=1) for one in per_axis(name, value))

    if isinstance(padding, str):
        is_same = one_of("padding", padding.lower(), ("same", "valid")) == "same"
        pads: tuple[Pair, ...] | str = "same" if is_same else ((0, 0),) * rank
    else:
        pads = tuple(parse_pair("padding", one, minimum=0) for one in per_axis("padding", padding))
    return Window(steps("stride", stride), pads, steps("dilation", dilation))


def parse_activation(value: object) -> Activation:
    """Checks an activation, which is None, a name, or a name with its parameter."""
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
