"""The convolutions of `scipy.signal`, with its arguments, results and errors."""

import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convolt.arguments import one_of
from convolt.arrays import Array, DType
from convolt.backends.cpu.filtering import Filter
from convolt.backends.cpu.memory import allocator
from convolt.filters.apply import apply_filter
from convolt.filters.pairs import Region, convolve_pair

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "oaconvolve"]

_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "reflect",
    "symmetric": "reflect",
}


def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Array:
    """Convolves two arrays.

    Args:
        in1: An array of any rank.
        in2: An array of the same rank.
        mode: "full" for every position at which the two overlap, "same" for the middle of that in
            the shape of `in1`, or "valid" for the positions at which one lies within the other.
        method: "direct" for direct sums, or "auto" or "fft" for whichever way is faster.

    Returns:
        The result, in the dtype that holds both inputs.

    Raises:
        ValueError: An option is unknown, or the shapes do not fit each other or the mode.
    """
    a, b = _pair(in1, in2)
    if not a.ndim:
        return a * b
    algorithm = (
        "direct" if one_of("method", method, ("auto", "direct", "fft")) == "direct" else "auto"
    )
    if not (a.size and b.size):
        raise ValueError(f"the inputs have shapes {a.shape} and {b.shape}, and cannot be empty")
    axes = range(a.ndim)
    return convolve_pair(a, b, axes, _region(a, b, mode, axes), np.result_type(a, b), algorithm)


def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Array:
    """Cross-correlates two arrays. The second is conjugated.

    Args:
        in1: An array of any rank.
        in2: An array of the same rank.
        mode: "full" for every position at which the two overlap, "same" for the middle of that in
            the shape of `in1`, or "valid" for the positions at which one lies within the other.
        method: "direct" for direct sums, or "auto" or "fft" for whichever way is faster.

    Returns:
        The result, in the dtype that holds both inputs.

    Raises:
        ValueError: An option is unknown, or the shapes do not fit each other or the mode.
    """
    return convolve(in1, _reversed(np.asarray(in2)), mode, method)


def fftconvolve(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: int | Sequence[int] | None = None
) -> Array:
    """Convolves two arrays, by the FFT or by direct sums if those are faster.

    Args:
        in1: An array of any rank.
        in2: An array of the same rank.
        mode: "full" for every position at which the two overlap, "same" for the middle of that in
            the shape of `in1`, or "valid" for the positions at which one lies within the other.
        axes: The axes to convolve along. By default all. The others are broadcast.

    Returns:
        The result, in floats or complex numbers. Integers give float64.

    Raises:
        ValueError: An option is unknown, or the shapes do not fit each other or the mode.
    """
    a, b = _pair(in1, in2)
    if not a.ndim:
        return a * b
    if not (a.size and b.size):
        return np.array([])
    # Along an axis where either has one element, convolving is the same as broadcasting.
    long_axes = [axis for axis in range(a.ndim) if min(a.shape[axis], b.shape[axis]) > 1]
    chosen = [axis for axis in _checked_axes(axes, a.ndim) if axis in long_axes]
    if any(a.shape[axis] != b.shape[axis] for axis in long_axes if axis not in chosen):
        raise ValueError(f"incompatible shapes for in1 and in2: {a.shape} and {b.shape}")
    dtype = np.result_type(*map(_transformed_dtype, (a, b))) if chosen else np.result_type(a, b)
    return convolve_pair(a, b, chosen, _region(a, b, mode, chosen), dtype)


def oaconvolve(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: int | Sequence[int] | None = None
) -> Array:
    """Convolves two arrays. It is `fftconvolve`, which works in blocks wherever that pays.

    Args:
        in1: An array of any rank.
        in2: An array of the same rank.
        mode: "full" for every position at which the two overlap, "same" for the middle of that in
            the shape of `in1`, or "valid" for the positions at which one lies within the other.
        axes: The axes to convolve along. By default all. The others are broadcast.

    Returns:
        The result, in floats or complex numbers. Integers give float64.

    Raises:
        ValueError: An option is unknown, or the shapes do not fit each other or the mode.
    """
    return fftconvolve(in1, in2, mode, axes)


def convolve2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: ArrayLike = 0,
) -> Array:
    """Convolves two arrays of two axes.

    Args:
        in1: An array of two axes.
        in2: Another one.
        mode: "full" for every position at which the two overlap, "same" for the middle of that in
            the shape of `in1`, or "valid" for the positions at which one lies within the other.
        boundary: What lies around `in1`: "fill", "wrap", or "symm" for its mirror image.
        fillvalue: The value for "fill".

    Returns:
        The result, in the dtype that holds both inputs.

    Raises:
        ValueError: An option is unknown, or the shapes do not fit each other or the mode.
    """
    a, b = _planes(in1, in2)
    return _convolve_planes(a, b, _region(a, b, mode, (0, 1)), mode, boundary, fillvalue)


def correlate2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: ArrayLike = 0,
) -> Array:
    """Cross-correlates two arrays of two axes. The second is conjugated.

    Args:
        in1: An array of two axes.
        in2: Another one.
        mode: "full" for every position at which the two overlap, "same" for the middle of that in
            the shape of `in1`, or "valid" for the positions at which one lies within the other.
        boundary: What lies around `in1`: "fill", "wrap", or "symm" for its mirror image.
        fillvalue: The value for "fill".

    Returns:
        The result, in the dtype that holds both inputs.

    Raises:
        ValueError: An option is unknown, or the shapes do not fit each other or the mode.
    """
    a, b = _planes(in1, in2)
    region = _region(a, b, mode, (0, 1))
    if mode == "same":  # SciPy centres an even kernel on the other of its two middle taps here
        region = [
            slice(taps // 2, taps // 2 + size) for size, taps in zip(a.shape, b.shape, strict=True)
        ]
    if mode == "valid" and a.size < b.size:  # and here it conjugates the first array instead
        a, b = _conjugate(a), _conjugate(b)
    return _convolve_planes(a, _reversed(b), region, mode, boundary, fillvalue)


def _pair(in1: ArrayLike, in2: ArrayLike) -> tuple[Array, Array]:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise ValueError(
            f"in1 and in2 should have the same dimensionality, but have {a.ndim} and {b.ndim} axes"
        )
    if any(one.dtype.kind not in "biufcO" for one in (a, b)):
        raise ValueError(f"the dtypes {a.dtype} and {b.dtype} are not supported, expected numbers")
    return a, b


def _planes(in1: ArrayLike, in2: ArrayLike) -> tuple[Array, Array]:
    a, b = _pair(in1, in2)
    if a.ndim != 2 or not (a.size and b.size):
        raise ValueError(
            f"the inputs have shapes {a.shape} and {b.shape}, expected two filled 2-D arrays"
        )
    return a, b


def _reversed(kernel: Array) -> Array:
    return np.flip(_conjugate(kernel))


def _conjugate(array: Array) -> Array:
    return array.conj() if array.dtype.kind == "c" else array


def _transformed_dtype(array: Array) -> DType:
    return np.result_type(array, np.float32 if array.dtype.kind in "fc" else np.float64)


def _checked_axes(axes: int | Sequence[int] | None, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    try:
        given = [operator.index(axis) for axis in (axes if np.iterable(axes) else [axes])]
    except TypeError:
        raise ValueError(f"axes must be a scalar or iterable of integers, but is {axes}") from None
    if not given:
        raise ValueError("when provided, axes cannot be empty")
    if not all(-rank <= axis < rank for axis in given):
        raise ValueError(f"axes exceeds dimensionality of input: it is {axes}, for {rank} axes")
    if len({axis % rank for axis in given}) < len(given):
        raise ValueError(f"all axes must be unique, but they are {axes}")
    return sorted(axis % rank for axis in given)


def _region(a: Array, b: Array, mode: str, axes: Sequence[int]) -> Region:
    """The part of the full convolution along these axes that the mode asks for."""
    if mode not in ("valid", "same", "full"):
        raise ValueError(
            f"acceptable mode flags are 'valid', 'same', or 'full', but it is {mode!r}"
        )
    differences = [a.shape[axis] - b.shape[axis] for axis in axes]
    if mode == "valid" and min(differences, default=0) < 0 < max(differences):
        raise ValueError(
            "For 'valid' mode, one must be at least as large as the other in every dimension, but "
            f"the shapes are {a.shape} and {b.shape}"
        )
    region = []
    for axis, (size, other) in enumerate(zip(a.shape, b.shape, strict=True)):
        overlap = min(size, other) - 1 if axis in axes else 0
        full = max(size, other) + overlap
        length = {"full": full, "same": size, "valid": full - 2 * overlap}[mode]
        region.append(slice((full - length) // 2, (full - length) // 2 + length))
    return region


def _convolve_planes(
    a: Array, b: Array, region: Region, mode: str, boundary: str, fillvalue: ArrayLike
) -> Array:
    border, dtype = _BOUNDARIES[one_of("boundary", boundary, _BOUNDARIES)], np.result_type(a, b)
    fill = np.asarray(fillvalue if border == "constant" else 0)
    if fill.size != 1:
        raise ValueError(
            f"`fillvalue` must be scalar or an array with one element, but has shape {fill.shape}"
        )
    if fill.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(f"could not cast `fillvalue` directly to the output type, {dtype}")
    value = fill.astype(dtype).item()
    if mode == "valid" or (border == "constant" and value == 0):
        return convolve_pair(a, b, (0, 1), region, dtype)
    origin = tuple(part.start - taps + 1 for part, taps in zip(region, b.shape, strict=True))
    sums = allocator(
        tuple(part.stop - part.start for part in region),
        np.dtype(np.float32) if dtype.kind == "b" else dtype,
    )()
    source = a.astype(dtype) if isinstance(value, complex) and value.imag else a
    apply_filter(Filter((np.flip(b),), origin, (border, border), value), source, sums)
    return sums.astype(dtype, copy=False)
