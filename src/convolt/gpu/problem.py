"""What a kernel is compiled for: everything but the number of images.

Divisions are then by constants, and the compiler knows which loads are aligned.
"""

from dataclasses import dataclass

from convolt.conv.geometry import Dimension


@dataclass(frozen=True)
class Axis:
    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    outputs: int

    @classmethod
    def of(cls, dimension: Dimension) -> "Axis":
        return cls(*dimension[:5], dimension.outputs)


@dataclass(frozen=True)
class Strides:
    """In elements. A weight's filters stand in the place of images."""

    image: int
    channel: int
    row: int
    column: int


@dataclass(frozen=True)
class Problem:
    filters: int
    width: int
    """The filters of one group."""
    depth: int
    """The channels of one group."""
    terms: int
    """The products in one output."""
    rows: Axis
    columns: Axis
    x: Strides
    weight: Strides
    y: Strides
    is_wide: bool
    """Whether offsets need 64 bits."""
    precision: str
    """Of float32 on the tensor cores: "tf32", or "ieee" to stay off them."""
    activation: str
    parameter: float
