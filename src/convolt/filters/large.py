"""A large kernel, which goes through the FFT one tile of the result at a time."""

import math
from collections.abc import Callable

import numpy as np

from convolt.arrays import Array, DType
from convolt.backends.cpu.filtering import Arithmetic, Filter, run_filter
from convolt.backends.cpu.memory import allocator
from convolt.conv.layer import Conv2d
from convolt.filters.arithmetic import choose_arithmetic, is_whole, largest_sum
from convolt.filters.spectral import convolve_whole
from convolt.filters.tiles import tiles

# Up to here, direct sums are as fast as the core's FFT with the copies around it.
_MAX_DIRECT_TAPS = 256
# The longest side at which a tile of the core's FFT is still mostly outputs, and the most taps.
_MAX_CORE_SIDE, _MAX_CORE_TAPS = 2048, 1 << 18
# NumPy's three transforms take as long for an element as so many direct products.
_PRODUCTS_PER_ELEMENT = 1500
# Twice the most that a transform was seen to be off, in the units of `choose_arithmetic`.
_ROUNDINGS = 64
# Larger whole numbers may not come back exactly from a transform in float64.
_MAX_WHOLE_SUM = 2.0**38


def suits_core(kernel: Array) -> bool:
    """Whether the core's FFT, which has two axes, serves this kernel well."""
    long_axes = sum(taps > 1 for taps in kernel.shape)
    return long_axes <= 2 and max(kernel.shape) <= _MAX_CORE_SIDE and kernel.size <= _MAX_CORE_TAPS


def is_worth_transforming(filter: Filter, x: Array, out: Array) -> bool:
    """Whether the filter is one kernel for which the FFT is both faster and right."""
    if len(filter.kernels) != 1 or filter.is_mean or filter.kernels[0].size <= _MAX_DIRECT_TAPS:
        return False
    (kernel,) = filter.kernels
    taps = int(np.count_nonzero(kernel)) if filter.skips_zeros else kernel.size
    if taps <= _MAX_DIRECT_TAPS or not np.isfinite(kernel).all():
        return False
    if is_whole(filter, x) and largest_sum(filter, x) > _MAX_WHOLE_SUM:
        return False
    # A transform is no longer than the inputs that it covers, or than twice the array.
    spans = zip(x.shape, out.shape, kernel.shape, strict=True)
    elements = math.prod(min(count, size) + reach - 1 for size, count, reach in spans)
    return suits_core(kernel) or out.size * taps > _PRODUCTS_PER_ELEMENT * elements


def filter_in_tiles(filter: Filter, x: Array, out: Array, algorithm: str = "auto") -> None:
    """Fills `out`, which is apart from `x`, for a filter of one kernel."""
    (kernel,) = filter.kernels
    is_exact = is_whole(filter, x)
    arithmetic = Arithmetic() if is_exact else choose_arithmetic(filter, x, out, _ROUNDINGS)
    dtype, corner = arithmetic.accumulator, (0,) * x.ndim
    correlate = _by_core(kernel, dtype, algorithm) if suits_core(kernel) else _by_numpy(kernel)
    skips_some_taps = filter.skips_zeros and not kernel.all()
    for first, index in tiles(out.shape, kernel.shape):
        target, part = out[index], filter.starting_at(first)
        shape = tuple(
            size + taps - 1 for size, taps in zip(target.shape, kernel.shape, strict=True)
        )
        window = allocator(shape, dtype)()
        run_filter(part._replace(kernels=()), Arithmetic(dtype), x, window)
        if skips_some_taps and not np.isfinite(window).all():
            roundings = kernel.size
            run_filter(part, choose_arithmetic(part, x, target, roundings), x, target)
            continue
        sums = correlate(window)
        if is_exact:
            np.rint(sums, out=sums)
        run_filter(Filter((), corner, filter.borders), arithmetic, sums, target)


def _by_core(kernel: Array, dtype: DType, algorithm: str) -> Callable[[Array], Array]:
    """The axes along which the kernel has one tap become a batch of images."""
    order = sorted(range(kernel.ndim), key=lambda axis: kernel.shape[axis] > 1)
    if sum(taps > 1 for taps in kernel.shape) == 1:
        order.sort(key=lambda axis: axis == kernel.ndim - 1)  # leave the rows as they lie
    weight = np.atleast_2d(kernel.transpose(order))
    layer = Conv2d(weight.reshape(1, 1, *weight.shape[-2:]).astype(dtype), algorithm=algorithm)

    def correlate(window: Array) -> Array:
        planes = window.transpose(order)
        sums = layer(planes.reshape(-1, 1, *(1, *planes.shape)[-2:]))
        shape = [window.shape[axis] - kernel.shape[axis] + 1 for axis in order]
        return sums.reshape(shape).transpose(np.argsort(order))

    return correlate


def _by_numpy(kernel: Array) -> Callable[[Array], Array]:
    axes = [axis for axis, taps in enumerate(kernel.shape) if taps > 1]

    def correlate(window: Array) -> Array:
        valid = [
            slice(taps - 1, size) for taps, size in zip(kernel.shape, window.shape, strict=True)
        ]
        return convolve_whole(window, np.flip(kernel), axes, valid)

    return correlate
