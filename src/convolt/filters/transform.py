"""A plain convolution by NumPy's FFT, shared among threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convolt.arrays import Array
from convolt.threads import get_num_threads

# A block this many times as long as the kernel is mostly outputs, and still far faster per element
# than a long signal, which leaves the caches.
_BLOCK_RATIO = 3
# Fewer elements are transformed sooner than a thread starts.
_MIN_THREAD_ELEMENTS = 1 << 16


class Transform(NamedTuple):
    """Gives a region of the full convolution along some axes. The others are broadcast."""

    axes: Sequence[int]
    region: Sequence[slice]

    def convolve(self, a: Array, b: Array) -> Array:
        """Of two real arrays, in float64."""
        if a.ndim == 1 and len(a) > 2 * _BLOCK_RATIO * len(b):
            return self._in_blocks(a, b)
        lengths = {}
        for axis in self.axes:
            sizes, part = (a.shape[axis], b.shape[axis]), self.region[axis]
            # What wraps around may land on outputs that are not wanted.
            lengths[axis] = _fast_length(max(*sizes, part.stop, sum(sizes) - 1 - part.start))
        values = _spectrum(a, lengths) * _spectrum(b, lengths)
        for axis, length in lengths.items():
            inverse = np.fft.irfft if axis == self.axes[-1] else np.fft.ifft
            values = _along(inverse, values, length, axis)
            values = values[(slice(None),) * axis + (self.region[axis],)]
        return values[
            tuple(slice(None) if axis in lengths else part for axis, part in enumerate(self.region))
        ]

    def meets(self, a: Array, b: Array) -> Array | bool:
        """Marks the outputs in which a true element of one mask meets one of the other."""
        return bool(a.any() and b.any()) and self.convolve(a, b) > 0.5

    def _in_blocks(self, signal: Array, kernel: Array) -> Array:
        """Overlap and save."""
        (part,), overlap = self.region, len(kernel) - 1
        length = _fast_length(_BLOCK_RATIO * len(kernel))
        padded = np.pad(signal, (overlap, length + overlap))[part.start : part.stop + length - 1]
        blocks = sliding_window_view(padded, length)[:: length - overlap]
        valid = Transform([1], [slice(None), slice(overlap, length)])
        return valid.convolve(blocks, kernel[None]).ravel()[: part.stop - part.start]


def _spectrum(values: Array, lengths: dict[int, int]) -> Array:
    for number, (axis, length) in enumerate(reversed(lengths.items())):
        values = _along(np.fft.fft if number else np.fft.rfft, values, length, axis)
    return values


def _along(transform: Callable[..., Array], values: Array, length: int, axis: int) -> Array:
    """NumPy's transforms release the GIL, so each thread takes some of the lines."""
    count, across = max((size * (one != axis), one) for one, size in enumerate(values.shape))
    threads = min(get_num_threads(), count, values.size // _MIN_THREAD_ELEMENTS)
    if threads < 2:
        return transform(values, length, axis)
    with ThreadPoolExecutor(threads) as pool:
        parts = np.array_split(values, threads, across)
        return np.concatenate(
            list(pool.map(lambda part: transform(part, length, axis), parts)), across
        )


def _fast_length(least: int) -> int:
    """The next length with no prime factor above 5."""
    odd_parts = (3**threes * 5**fives for threes in range(5) for fives in range(4))
    return int(min(odd << ((least - 1) // odd).bit_length() for odd in odd_parts))
