"""Runs a filter in the way that suits its dtypes and its kernels."""

import math

import numpy as np

from convolt.arrays import Array, DType
from convolt.backends.cpu.filtering import Arithmetic, Filter, run_filter
from convolt.filters.arithmetic import choose_arithmetic, is_whole, largest_sum
from convolt.filters.large import filter_in_tiles, is_worth_transforming

# The dtypes that the core reads and writes, by NumPy's letters.
_CORE_DTYPES = "?bBhHiIlLqQfd"
# From here on a mean is faster by sums of sums than tap by tap.
_LONG_MEAN = 24
# If one output depends on more inputs than this, blocks overlap too much to do all passes on each.
_MAX_FUSED_REACH = 40_000
# Converting the weights, and the last division or cast, round too.
_EXTRA_ROUNDINGS = 4


def apply_filter(filter: Filter, x: Array, out: Array, algorithm: str = "auto") -> None:
    """Fills `out`, which has the rank of `x` and may overlap it.

    A named `algorithm` other than "direct" needs one kernel with at most two long axes.
    """
    if not out.size:
        return
    if not x.ndim:
        filter = Filter(tuple(kernel[None] for kernel in filter.kernels), (0,), ("nearest",))
        x, out = x[None], out[None]
    if not x.flags.aligned or (np.may_share_memory(x, out) and not _can_overwrite(filter, x, out)):
        x = x.copy()
    if not out.flags.aligned:
        aligned = np.empty(out.shape, out.dtype)
        apply_filter(filter, x, aligned, algorithm)
        out[...] = aligned
    elif _needs_numpy(filter, x, out):
        _tap_by_tap(filter, x, out)
    elif out.dtype.kind == "c":
        _apply_complex(filter, x, out, algorithm)
    else:
        _apply_real(filter, x, out, algorithm)
        if out.dtype.kind == "b":
            np.not_equal(out.view(np.uint8), 0, out=out)


def _is_same_array(a: Array, b: Array) -> bool:
    is_alike = (a.shape, a.strides, a.dtype) == (b.shape, b.strides, b.dtype)
    return is_alike and np.may_share_memory(a, b) and a.ctypes.data == b.ctypes.data


def _can_overwrite(filter: Filter, x: Array, out: Array) -> bool:
    """A kernel along one axis can replace one whole line after another."""
    is_separable = all(kernel.size == max(kernel.shape) for kernel in filter.kernels)
    is_complex = any(map(np.iscomplexobj, filter.kernels))
    return is_separable and not is_complex and _is_same_array(x, out)


def _needs_numpy(filter: Filter, x: Array, out: Array) -> bool:
    """Whether the core lacks a dtype, or float64 would not hold the whole numbers exactly."""
    if any(one.real.dtype.char not in _CORE_DTYPES for one in (x, out)):
        return True
    return out.dtype.kind in "iu" and is_whole(filter, x) and largest_sum(filter, x) > 2**53


def _apply_complex(filter: Filter, x: Array, out: Array, algorithm: str) -> None:
    parts = [(x.real, filter.fill.real, out.real)]
    if np.iscomplexobj(x):
        parts.append((x.imag, filter.fill.imag, out.imag))
    else:
        out.imag = 0
    kernels = filter.kernels
    for source, fill, target in parts:
        real = filter._replace(kernels=tuple(kernel.real for kernel in kernels), fill=fill)
        _apply_real(real, source, target, algorithm)
    if not any(map(np.iscomplexobj, kernels)):
        return
    (kernel,) = kernels
    term = np.empty(out.shape, out.real.dtype)
    for (source, fill, _), target, sign in zip(parts, (out.imag, out.real), (1, -1), strict=False):
        _apply_real(
            filter._replace(kernels=(sign * kernel.imag,), fill=fill), source, term, algorithm
        )
        target += term


def _apply_real(filter: Filter, x: Array, out: Array, algorithm: str) -> None:
    is_in_place = _is_same_array(x, out)
    is_long_mean = filter.is_mean and max(filter.reach) >= _LONG_MEAN
    is_best_apart = is_in_place or is_long_mean or math.prod(filter.reach) > _MAX_FUSED_REACH
    if len(filter.kernels) > 1 and is_best_apart and x.shape == out.shape:
        for number, kernel in enumerate(filter.kernels):
            pairs = zip(filter.origin, kernel.shape, strict=True)
            origin = tuple(first if taps > 1 else 0 for first, taps in pairs)
            one = filter._replace(kernels=(kernel,), origin=origin)
            _apply_real(one, out if number else x, out, algorithm)
        return
    filter = filter._replace(is_mean=is_long_mean)
    may_transform = algorithm == "auto" and not is_in_place
    if algorithm in ("fft", "winograd") or (
        may_transform and is_worth_transforming(filter, x, out)
    ):
        filter_in_tiles(filter, x, out, algorithm)
    elif filter.kernels:
        run_filter(filter, choose_arithmetic(filter, x, out, _roundings(filter)), x, out)
    else:
        is_single = np.result_type(x, out, np.float32) == np.float32
        run_filter(filter, Arithmetic(np.dtype(np.float32 if is_single else np.float64)), x, out)


def _roundings(filter: Filter) -> int:
    """Each tap adds at most one."""
    return sum(kernel.size + _EXTRA_ROUNDINGS for kernel in filter.kernels)


def _tap_by_tap(filter: Filter, x: Array, out: Array) -> None:
    """The slow way, for float16, long doubles, objects and the largest integers."""
    dtype: DType = np.result_type(x, out, np.float32)
    if out.dtype.kind in "iu" and is_whole(filter, x):
        dtype = np.dtype(np.uint64)  # its sums wrap around as those of any integers do
    values, wanted = x.astype(dtype), out.shape
    fill = np.array(filter.fill).astype(np.int64 if dtype.kind == "u" else dtype).astype(dtype)
    unpadded = set(range(x.ndim))
    for number, kernel in enumerate(filter.kernels or [np.ones((1,) * x.ndim, dtype)], 1):
        is_last = number >= len(filter.kernels)
        for axis in [axis for axis in unpadded if is_last or kernel.shape[axis] > 1]:
            values = _extended(values, axis, filter, wanted[axis] + kernel.shape[axis] - 1, fill)
            unpadded.remove(axis)
        weights = (kernel.astype(np.int64) if dtype.kind == "u" else kernel).astype(dtype)
        shape = [size - taps + 1 for size, taps in zip(values.shape, kernel.shape, strict=True)]
        sums = np.zeros(shape, dtype)
        for tap in np.ndindex(kernel.shape):
            if weights[tap] != 0 or not filter.skips_zeros:
                sums += values[tuple(map(slice, tap, np.add(tap, shape)))] * weights[tap]
        values = sums
    np.copyto(out, values, "unsafe")


def _extended(values: Array, axis: int, filter: Filter, length: int, fill: Array) -> Array:
    """So many positions along an axis from the filter's origin on. The core finds their sources."""
    size, sources = values.shape[axis], np.empty(length, np.int64)
    line = Filter((), (filter.origin[axis],), (filter.borders[axis],), fill=size)
    run_filter(line, Arithmetic(), np.arange(size), sources)
    beyond = np.broadcast_to(fill, values.take([0], axis).shape)
    return np.concatenate([values, beyond], axis).take(sources, axis)
