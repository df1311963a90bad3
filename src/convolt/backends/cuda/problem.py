"""What a kernel is compiled for: everything but the number of images.

Divisions are then by constants, and the compiler knows which loads are aligned.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from convolt.arrays import Shape
from convolt.ir.activation import NO_ACTIVATION, Activation
from convolt.ir.geometry import Dimension, Geometry

Order = tuple[int, int, int, int]
"""The axes of (images or filters, channels, height, width) as they lie in memory, slowest first."""

PLAIN: Order = 0, 1, 2, 3
CHANNELS_LAST: Order = 0, 2, 3, 1
FILTERS_LAST: Order = 1, 2, 3, 0

# Half of what 32 bits hold, which leaves room for a tile's overhang.
_MAX_NARROW_OFFSET = 1 << 30
# No tile is wider, in outputs along one axis.
_MAX_OVERHANG = 1024


class Layout(NamedTuple):
    """A tensor's sizes and strides in elements, both in NCHW order."""

    shape: Shape
    strides: Shape

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        return cls(tensor.shape, tensor.stride())

    @classmethod
    def dense(cls, shape: Shape, order: Order) -> "Layout":
        faster_axes = (order[order.index(axis) + 1 :] for axis in range(4))
        return cls(shape, tuple(math.prod(shape[axis] for axis in axes) for axes in faster_axes))

    @property
    def span(self) -> int:
        """The elements from the first to the last."""
        return 1 + sum((size - 1) * step for size, step in zip(*self, strict=True))

    def is_adjacent(self, axis: int) -> bool:
        """Whether neighbours along the axis are neighbours in memory."""
        return self.strides[axis] == 1 or self.shape[axis] == 1

    @property
    def has_flat_planes(self) -> bool:
        """Whether each row starts where the last one ends."""
        return self.shape[2] == 1 or self.strides[2] == self.shape[3] * self.strides[3]


@dataclass(frozen=True)
class Axis:
    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    outputs: int
    is_padded: bool
    """Whether any output reads past either end."""

    @classmethod
    def of(cls, dimension: Dimension) -> "Axis":
        return cls(*dimension[:5], dimension.outputs, max(dimension.exact_padding) > 0)


@dataclass(frozen=True)
class Strides:
    """In elements. A weight's filters stand in the place of images."""

    image: int
    channel: int
    row: int
    column: int
    has_flat_planes: bool

    @classmethod
    def of(cls, layout: Layout) -> "Strides":
        """The stride of an axis with one element may be anything, so it is left out."""
        image, channel, row, column = (
            step if size > 1 else 0 for size, step in zip(*layout, strict=True)
        )
        return cls(image, channel, row, column, layout.has_flat_planes and column > 0)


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
    is_pointwise: bool
    """Whether each output reads just the input pixel at its own position."""
    x: Strides
    weight: Strides
    y: Strides
    is_wide: bool
    """Whether offsets need 64 bits."""
    precision: str
    """Of float32 on the tensor cores: "tf32", or "ieee" to stay off them."""
    activation: str
    parameter: float

    @classmethod
    def of(
        cls,
        geometry: Geometry,
        x: Layout,
        weight: Layout,
        y: Layout,
        tf32: bool,
        activation: Activation = NO_ACTIVATION,
        *,
        parts: int = 1,
    ) -> "Problem":
        """`parts` counts the partial sums of a weight gradient, which lie one after another."""
        _, depth, *taps = geometry.weight_shape
        axes = geometry.rows, geometry.columns
        extents = [x.span, y.span, math.prod(y.shape), parts * weight.span]
        extents += [abs(one.before) + one.padded + one.stride * _MAX_OVERHANG for one in axes]
        return cls(
            filters=geometry.filters,
            width=geometry.filters // geometry.groups,
            depth=depth,
            terms=depth * math.prod(taps),
            rows=Axis.of(geometry.rows),
            columns=Axis.of(geometry.columns),
            is_pointwise=is_pointwise(geometry),
            x=Strides.of(x),
            weight=Strides.of(weight),
            y=Strides.of(y),
            is_wide=max(extents) > _MAX_NARROW_OFFSET,
            precision="tf32" if tf32 else "ieee",
            activation=activation[0],
            parameter=activation[1],
        )


def is_pointwise(geometry: Geometry) -> bool:
    return all(
        one.taps == one.stride == 1 and one.before == one.after == 0
        for one in (geometry.rows, geometry.columns)
    )
