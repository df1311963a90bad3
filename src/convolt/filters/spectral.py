"""Convolution by NumPy's FFT of whole arrays, for kernels too large for the core's tiles.

It works in float64, and then undoes what a transform does to zeros, NaN and outliers.
"""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array
from convolt.filters.transform import Transform

# Values this far above the typical one are transformed apart. The rest keep float32's accuracy.
_OUTLIER_RATIO = 2.0**24
_MAX_MAGNITUDE_BANDS = 4
# The values from which the typical one is estimated.
_SAMPLE = 4096
# The most that a sum is off, as a share of the product of both arrays' Euclidean norms.
_NOISE = 2.0**-48


def convolve_whole(a: Array, b: Array, axes: Sequence[int], region: Sequence[slice]) -> Array:
    """A region of the full convolution of two real arrays. The other axes are broadcast."""
    transform = Transform(axes, region)
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    with np.errstate(all="ignore"):
        if np.isfinite(a).all() and np.isfinite(b).all():
            return _in_bands(transform, a, b)
        sums = _in_bands(transform, *(np.where(np.isfinite(one), one, 0) for one in (a, b)))
        for one, other in (a, b), (b, a):
            for infinity in np.inf, -np.inf:
                sums[transform.meets(one == infinity, other > 0)] += infinity
                sums[transform.meets(one == infinity, other < 0)] -= infinity
            sums[transform.meets(np.isinf(one), other == 0)] = np.nan
            sums[transform.meets(np.isnan(one), np.ones(other.shape, bool))] = np.nan
        return sums


def _in_bands(transform: Transform, a: Array, b: Array) -> Array:
    outliers = []
    for _ in range(_MAX_MAGNITUDE_BANDS - 1):
        sample = np.abs(a.flat[:: max(1, a.size // _SAMPLE) | 1])
        largest = max(-a.min(), a.max())
        if not sample.any() or largest <= _OUTLIER_RATIO * np.median(sample[sample > 0]):
            break
        is_outlier = np.abs(a) > largest / _OUTLIER_RATIO
        outliers.append(np.where(is_outlier, a, 0))
        a = np.where(is_outlier, 0, a)
    sums = _without_noise(transform, a, b)
    for band in outliers:
        sums += _without_noise(transform, band, b)
    return sums


def _without_noise(transform: Transform, a: Array, b: Array) -> Array:
    sums = transform.convolve(a, b)
    noise = _NOISE * np.sqrt(np.square(a).sum()) * np.sqrt(np.square(b).sum())
    if np.abs(sums).min() > noise:
        return sums
    if not (a.all() and b.all()):
        sums[np.logical_not(transform.meets(a != 0, b != 0))] = 0
    if sign := _common_sign(a) * _common_sign(b):
        sums[sums * sign < 0] = 0
    return sums


def _common_sign(values: Array) -> int:
    return int(values.min() >= 0) - int(values.max() <= 0)
