"""The one place where a filter is described to the core."""

import math
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from convolt import _core
from convolt.arrays import Array, DType, Shape
from convolt.backends.cpu.memory import native_dtype

# A last axis up to this size would leave a register tile mostly empty.
_SHORT_AXIS = 12
# Up to here one pass with all taps is faster than two with fewer.
_MAX_JOINED_TAPS = 9


class Filter(NamedTuple):
    """Correlations that follow each other. No two have several taps along the same axis."""

    kernels: tuple[Array, ...]
    """Each has the rank of the array. Without any, the filter only pads, crops and converts."""
    origin: Shape
    """The input position under the first tap of the first output. It is negative in a border."""
    borders: tuple[str, ...]
    """For each axis "constant", "nearest", "reflect", "mirror" or "wrap", as in SciPy."""
    fill: complex = 0
    """What lies beyond a constant border, for each kernel anew."""
    skips_zeros: bool = False
    """Whether a NaN under a zero weight stays out of the sum."""
    is_mean: bool = False
    """Whether each kernel is a mean along one axis."""

    @property
    def reach(self) -> Shape:
        """The inputs along each axis that one output depends on."""
        shapes = [kernel.shape for kernel in self.kernels]
        return (
            tuple(map(max, *shapes, (1,) * len(self.origin))) if shapes else (1,) * len(self.origin)
        )

    def starting_at(self, first: Shape) -> "Filter":
        """The filter that gives the outputs from this position on."""
        return self._replace(origin=tuple(a + b for a, b in zip(self.origin, first, strict=True)))


class Arithmetic(NamedTuple):
    """How sums are kept, and how they become integers."""

    accumulator: DType = np.dtype(np.float64)
    nudge: float = 0.0
    """The share by which a sum grows before it is truncated, to make up for rounding."""
    rounds_each_pass: bool = False


def run_filter(
    filter: Filter, arithmetic: Arithmetic, x: Array, out: Array, instruction_set: str = ""
) -> None:
    """Fills `out`, which is `x` itself or apart from it. Both are real, aligned and not empty."""
    reach = filter.reach
    is_plain = [
        taps == 1 and first == 0 and size == wanted
        for taps, first, size, wanted in zip(reach, filter.origin, x.shape, out.shape, strict=True)
    ]
    axes = sorted(range(x.ndim), key=lambda axis: (out.shape[axis] > 1, -abs(out.strides[axis])))
    has_channels = x.ndim > 1 and is_plain[axes[-1]] and out.shape[axes[-1]] <= _SHORT_AXIS
    channel_axis = [axes.pop()] if has_channels else []
    if not has_channels and out.shape[axes[-1]] <= _SHORT_AXIS:
        long_axes = [axis for axis in axes if out.shape[axis] > _SHORT_AXIS]
        axes.sort(key=lambda axis: axis in long_axes[-1:])

    def as_pixels(array: Array) -> tuple[Array, _core.DType, bool]:
        pixels = (
            array.transpose(axes + channel_axis)
            if has_channels
            else array.transpose(axes)[..., None]
        )
        return pixels, native_dtype(array.dtype), not array.dtype.isnative

    def as_pass(kernel: Array) -> tuple[Shape, Array | None]:
        weights = kernel.transpose(axes + channel_axis)
        shape = weights.shape[: len(axes)]
        return shape, None if filter.is_mean else np.ascontiguousarray(weights, np.float64)

    kernels = filter.kernels
    passes_commute = not arithmetic.rounds_each_pass and filter.fill == 0
    if passes_commute and len(kernels) == 2 and math.prod(reach) <= _MAX_JOINED_TAPS:
        kernels = (np.multiply(*kernels, dtype=np.float64),)
    passes = list(map(as_pass, kernels))
    if passes_commute:
        passes.sort(reverse=True, key=itemgetter(0))  # the core does best from the outside in
    _core.run_filter(
        as_pixels(x),
        as_pixels(out),
        borders=[_core.Border[filter.borders[axis]] for axis in axes],
        origin=[filter.origin[axis] for axis in axes],
        passes=passes,
        accumulator=native_dtype(arithmetic.accumulator),
        fill=float(filter.fill.real),
        nudge=arithmetic.nudge,
        skips_zeros=filter.skips_zeros,
        rounds_each_pass=arithmetic.rounds_each_pass,
        instruction_set=instruction_set,
    )
