"""Chooses the narrowest sums that keep a filter's promises."""

import math

import numpy as np

from convolt.arrays import Array
from convolt.backends.cpu.filtering import Arithmetic, Filter

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
# Beyond these, a product with ordinary data could leave the range of float32.
_SMALLEST_GAIN, _LARGEST_GAIN = 1e-20, 1e20


def gain(filter: Filter) -> float:
    """How many times the largest input a sum can be, in any pass."""
    return math.prod(max(1.0, _magnitude(kernel)) for kernel in filter.kernels)


def is_whole(filter: Filter, x: Array) -> bool:
    """Whether every sum is a whole number."""
    return x.dtype.kind in "biu" and _has_whole_weights(filter)


def largest_sum(filter: Filter, x: Array) -> float:
    """A bound for integer data. Only wide dtypes are searched, since few use all their bits."""
    largest = 1 << 8 * x.itemsize if x.itemsize <= 2 else max(-int(x.min()), int(x.max()))
    return max(largest, abs(filter.fill)) * gain(filter)


def choose_arithmetic(filter: Filter, x: Array, out: Array, roundings: int) -> Arithmetic:
    """`roundings` bounds a sum's error, in halves of a last bit of its terms' total magnitude."""
    is_small_integer = x.dtype.kind in "biu" and x.itemsize <= 2
    if out.dtype.kind == "f":
        scales = [_magnitude(kernel) for kernel in filter.kernels] + [abs(filter.fill)]
        is_in_range = all(not scale or _SMALLEST_GAIN < scale < _LARGEST_GAIN for scale in scales)
        if is_small_integer:
            input_fits = not is_whole(filter, x) or largest_sum(filter, x) <= 1 << 24
        else:
            input_fits = x.dtype.type is np.float32
        return Arithmetic(_SINGLE if out.itemsize == 4 and input_fits and is_in_range else _DOUBLE)

    if is_whole(filter, x):
        return Arithmetic(
            _SINGLE if is_small_integer and largest_sum(filter, x) <= 1 << 24 else _DOUBLE
        )
    error = 0 if _has_whole_weights(filter) else roundings * gain(filter)
    # The nudge and the error must not add up to a level.
    is_single_enough = is_small_integer and largest_sum(filter, x) * roundings <= 1 << 22
    accumulator, last_bit = (_SINGLE, 2.0**-24) if is_single_enough else (_DOUBLE, 2.0**-53)
    # SciPy stores each pass in the output's dtype. That shows if a value there wraps around.
    averages = gain(filter) < 1.001 and all(kernel.min() >= 0 for kernel in filter.kernels)
    stays_in_range = averages and np.can_cast(x.dtype, out.dtype)
    return Arithmetic(accumulator, error * last_bit, rounds_each_pass=not stays_in_range)


def _magnitude(kernel: Array) -> float:
    return float(np.abs(kernel, dtype=np.float64).sum())


def _has_whole_weights(filter: Filter) -> bool:
    return float(filter.fill.real).is_integer() and all(
        kernel.dtype.kind != "f" or (np.isfinite(kernel) & (kernel == np.rint(kernel))).all()
        for kernel in filter.kernels
    )
