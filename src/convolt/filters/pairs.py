"""The convolution of two arrays with zeros around them, of which either may be the kernel."""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array, DType
from convolt.backends.cpu.filtering import Filter
from convolt.backends.cpu.memory import allocator
from convolt.filters.apply import apply_filter
from convolt.filters.arithmetic import is_whole
from convolt.filters.large import is_worth_transforming, suits_core
from convolt.filters.spectral import convolve_whole

Region = Sequence[slice]

# An array of up to so many times the kernel's elements is best transformed in one piece.
_MAX_WHOLE_RATIO = 64
# A slice with fewer elements does not pay for a call of its own.
_MIN_SLICE = 1 << 12


def convolve_pair(
    a: Array, b: Array, axes: Sequence[int], region: Region, dtype: DType, algorithm: str = "auto"
) -> Array:
    """A region of the full convolution along some axes. The others are broadcast."""
    if not axes:
        return np.array((a * b)[tuple(region)], dtype)
    if dtype.kind == "b" or dtype.char == "e":
        a, b = a.astype(np.float32), b.astype(np.float32)
        return convolve_pair(a, b, axes, region, a.dtype, algorithm).astype(dtype)
    x, kernel = (a, b) if a.size >= b.size else (b, a)
    out = allocator(tuple(part.stop - part.start for part in region), dtype)()
    _fill(x, kernel, axes, region, out, algorithm)
    return out


def _fill(
    x: Array, kernel: Array, axes: Sequence[int], region: Region, out: Array, algorithm: str
) -> None:
    origin = tuple(part.start - taps + 1 for part, taps in zip(region, kernel.shape, strict=True))
    filter = Filter((np.flip(kernel),), origin, ("constant",) * x.ndim)
    # Along these axes, each slice has a kernel of its own.
    stacked = [axis for axis in range(x.ndim) if axis not in axes and kernel.shape[axis] > 1]
    fits_double = out.real.dtype.char not in "gO"
    if not fits_double:
        is_whole_better = False
    elif out.dtype.kind in "fc" and not np.isfinite(kernel).all():
        is_whole_better = True  # or the zeros around the array would turn into NaN
    elif stacked:
        is_whole_better = out.size < _MIN_SLICE * np.prod([out.shape[axis] for axis in stacked])
    else:
        real = filter._replace(kernels=(filter.kernels[0].real,))
        is_comparable = x.size <= _MAX_WHOLE_RATIO * kernel.size and not suits_core(kernel)
        is_whole_better = (
            algorithm == "auto" and is_comparable and is_worth_transforming(real, x.real, out)
        )

    if is_whole_better:
        _by_whole_transform(filter, x, kernel, axes, region, out)
    elif stacked:
        axis = stacked[0]
        for place, position in enumerate(range(region[axis].start, region[axis].stop)):
            parts = [_slice_at(one, axis, position) for one in (x, kernel)]
            inner = [slice(0, 1) if one == axis else part for one, part in enumerate(region)]
            _fill(parts[0], parts[1], axes, inner, _slice_at(out, axis, place), algorithm)
    else:
        apply_filter(filter, x, out, algorithm)


def _by_whole_transform(
    filter: Filter, x: Array, kernel: Array, axes: Sequence[int], region: Region, out: Array
) -> None:
    sums = convolve_whole(x.real, kernel.real, axes, region)
    if out.dtype.kind == "c":
        out[...] = sums
        if np.iscomplexobj(x):
            out.imag += convolve_whole(x.imag, kernel.real, axes, region)
        if np.iscomplexobj(kernel):
            out.imag += convolve_whole(x.real, kernel.imag, axes, region)
        if np.iscomplexobj(x) and np.iscomplexobj(kernel):
            out.real -= convolve_whole(x.imag, kernel.imag, axes, region)
        return
    if is_whole(filter, x):
        np.rint(sums, out=sums)
    np.copyto(out, sums.astype(np.int64) if out.dtype.kind in "iu" else sums, "unsafe")


def _slice_at(array: Array, axis: int, position: int) -> Array:
    """The axis stays, with one element. One that has only one is broadcast."""
    start = min(position, array.shape[axis] - 1)
    return array[(slice(None),) * axis + (slice(start, start + 1),)]
