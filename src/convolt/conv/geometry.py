"""Shapes and options, checked against each other. Every back end starts from a `Geometry`."""

import math
from typing import NamedTuple

from convolt.arrays import Shape
from convolt.conv.options import Options, Pair
from convolt.errors import ShapeError


class Dimension(NamedTuple):
    """The geometry along the rows or along the columns."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @classmethod
    def of(cls, size: int, taps: int, stride: int, dilation: int, pads: Pair | None) -> "Dimension":
        """Without `pads` it follows TensorFlow's "same": the odd cell of padding goes last."""
        if pads is not None:
            return cls(size, taps, stride, dilation, *pads)
        bare = cls(size, taps, stride, dilation, 0, 0)
        total = max((size - 1) // stride * stride + bare.reach - size, 0)
        return bare._replace(before=total // 2, after=total - total // 2)

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def outputs(self) -> int:
        return (self.padded - self.reach) // self.stride + 1


class Geometry(NamedTuple):
    images: int
    channels: int
    filters: int
    groups: int
    rows: Dimension
    columns: Dimension
    channels_last: bool

    @property
    def output_shape(self) -> Shape:
        size = self.rows.outputs, self.columns.outputs
        if self.channels_last:
            return self.images, *size, self.filters
        return self.images, self.filters, *size

    @property
    def flops(self) -> int:
        """The multiplications and additions of direct summation."""
        depth = self.channels // self.groups * self.rows.taps * self.columns.taps
        return 2 * math.prod(self.output_shape) * depth


def check_parameters(weight_shape: Shape, bias_shape: Shape | None, groups: int) -> None:
    if len(weight_shape) != 4 or 0 in weight_shape:
        raise ShapeError(
            f"weight has shape {weight_shape}, expected four positive sizes: "
            "(filters, channels per group, height, width)"
        )
    filters = weight_shape[0]
    if filters % groups:
        raise ShapeError(f"groups is {groups}, expected a divisor of weight's {filters} filters")
    if bias_shape not in (None, (filters,), (filters, 1)):
        raise ShapeError(f"bias has shape {bias_shape}, expected ({filters},): one per filter")


def resolve_geometry(input_shape: Shape, weight_shape: Shape, options: Options) -> Geometry:
    """The geometry for an input, given a weight shape that passed `check_parameters`."""
    layout, groups = options.layout, options.groups
    if len(input_shape) != 4:
        raise ShapeError(f"x has shape {input_shape}, expected four axes: ({', '.join(layout)})")
    images, channels, height, width = (input_shape[layout.index(axis)] for axis in "NCHW")
    filters, group_channels, *taps = weight_shape
    if channels != group_channels * groups:
        raise ShapeError(
            f"x has shape {input_shape}, with {channels} channels in layout {layout}; expected "
            f"{group_channels * groups}, for weight of shape {weight_shape} and groups={groups}"
        )
    if height == 0 or width == 0:
        raise ShapeError(f"x has shape {input_shape}, expected at least one row and one column")
    pads = options.padding or (None, None)
    rows, columns = map(Dimension.of, (height, width), taps, options.stride, options.dilation, pads)
    if rows.reach > rows.padded or columns.reach > columns.padded:
        raise ShapeError(
            f"weight has shape {weight_shape} and spans {rows.reach}x{columns.reach} at dilation "
            f"{options.dilation}, expected at most {rows.padded}x{columns.padded}, the padded "
            f"size of x of shape {input_shape}"
        )
    return Geometry(images, channels, filters, groups, rows, columns, layout == "NHWC")
