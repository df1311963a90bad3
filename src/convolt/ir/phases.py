"""A transposed convolution as ordinary ones, so that no zeros are inserted or multiplied.

Outputs that lie a stride apart meet the same taps. Each such *phase* is a convolution of stride 1
with those taps reversed, and with channels and filters exchanged.
"""

import itertools
import math
from typing import NamedTuple

from convolt.arrays import Shape
from convolt.ir.geometry import Dimension, Geometry, WeightView


class PhaseAxis(NamedTuple):
    dimension: Dimension
    first: int
    """The first output, which the others follow `stride` apart."""
    stride: int
    taps: range

    @property
    def outputs(self) -> slice:
        return slice(self.first, None, self.stride)


class Phase(NamedTuple):
    geometry: Geometry
    rows: PhaseAxis
    columns: PhaseAxis

    def weight_view(self, strides: Shape) -> WeightView:
        """Where its weights lie, given the strides of the forward convolution's."""
        filters, channels, row, column = strides
        down, across = self.rows.taps, self.columns.taps
        group = self.geometry.channels // self.geometry.groups * filters
        offset = row * down.start + column * across.start
        new_strides = group, channels, filters, row * down.step, column * across.step
        return WeightView(new_strides, offset, reverses_taps=True)


def phases(forward: Geometry) -> tuple[list[Phase], bool]:
    """The phases of the transpose of `forward`, and whether they reach all of its outputs."""
    images, channels, filters, groups, rows, columns, channels_last = forward
    found = [
        Phase(
            Geometry(images, filters, channels, groups, down[0], across[0], channels_last),
            down,
            across,
        )
        for down, across in itertools.product(_phase_axes(rows), _phase_axes(columns))
    ]
    return found, len(found) == math.prod(min(one.size, one.stride) for one in (rows, columns))


def _phase_axes(forward: Dimension) -> list[PhaseAxis]:
    size, count, stride, dilation, before, _ = forward
    period = stride // math.gcd(stride, dilation)
    found = []
    for tap in range(min(period, count)):
        taps = range(tap, count, period)
        lead, first = divmod(taps[-1] * dilation - before, stride)
        if first < size:
            bare = Dimension(forward.outputs, len(taps), 1, dilation * period // stride, lead, 0)
            dimension = bare._replace(after=len(range(first, size, stride)) - bare.outputs)
            found.append(PhaseAxis(dimension, first, stride, taps))
    return found
