"""Filters with the caller's own weights."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array
from convolt.backends.cpu.filtering import Filter
from convolt.ndimage.arguments import (
    Axes,
    Line,
    Output,
    border_of,
    checked_axes,
    checked_axis,
    checked_fill,
    filtered,
    first_tap,
    numbers,
    per_axis,
    separable,
)


class WeightsError(RuntimeError, ValueError):
    """SciPy raises either for weights of a wrong shape, by which of its checks comes first."""


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Correlates an array with a kernel. Complex weights are conjugated.

    Args:
        input: An array of any rank, of real or complex numbers.
        weights: The kernel, with one axis for each of `axes`. Taps that are zero are left out.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap".
        cval: The value beyond a "constant" edge.
        origin: Moves the kernel by so many elements towards the start.
        axes: The axes to filter. By default all.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis or the origin is out of range.
    """
    x = numbers("input", input)
    return filtered(_dense(x, weights, mode, cval, origin, axes, flips=False), x, output)


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Convolves an array with a kernel.

    Args:
        input: An array of any rank, of real or complex numbers.
        weights: The kernel, with one axis for each of `axes`. Taps that are zero are left out.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap".
        cval: The value beyond a "constant" edge.
        origin: Moves the kernel by so many elements towards the end.
        axes: The axes to filter. By default all.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis or the origin is out of range.
    """
    x = numbers("input", input)
    return filtered(_dense(x, weights, mode, cval, origin, axes, flips=True), x, output)


def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Correlates each line along an axis with a kernel. Complex weights are conjugated.

    Args:
        input: An array of any rank, of real or complex numbers.
        weights: The kernel, with one axis.
        axis: The axis to filter.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap".
        cval: The value beyond a "constant" edge.
        origin: Moves the kernel by so many elements towards the start.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis or the origin is out of range.
    """
    x = numbers("input", input)
    line = Line(checked_axis(axis, x.ndim), _vector(weights).conj(), mode, origin)
    return filtered(separable(x, [line], cval), x, output)


def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Convolves each line along an axis with a kernel.

    Args:
        input: An array of any rank, of real or complex numbers.
        weights: The kernel, with one axis.
        axis: The axis to filter.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap".
        cval: The value beyond a "constant" edge.
        origin: Moves the kernel by so many elements towards the end.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis or the origin is out of range.
    """
    x, kernel = numbers("input", input), _vector(weights)
    line = Line(checked_axis(axis, x.ndim), kernel[::-1], mode, _flipped(origin, len(kernel)))
    return filtered(separable(x, [line], cval), x, output)


def _weights(weights: ArrayLike) -> Array:
    kernel = np.asarray(weights)
    return kernel if kernel.dtype.kind in "iuc" else kernel.astype(np.float64)


def _vector(weights: ArrayLike) -> Array:
    kernel = _weights(weights)
    if kernel.ndim != 1 or not kernel.size:
        raise WeightsError(
            f"no filter weights given: they have shape {kernel.shape}, expected one axis"
        )
    return kernel


def _flipped(origin: int, taps: int) -> int:
    """The origin of the correlation that a convolution is. An even kernel has no middle tap."""
    return -origin - (taps % 2 == 0)


def _dense(
    x: Array,
    weights: ArrayLike,
    mode: str,
    cval: complex,
    origin: int | Sequence[int],
    axes: Axes,
    *,
    flips: bool,
) -> Filter:
    kernel, chosen = _weights(weights), checked_axes(axes, x.ndim)
    if kernel.ndim != len(chosen):
        raise RuntimeError(f"weights.ndim ({kernel.ndim}) must match len(axes) ({len(chosen)})")
    if not kernel.size:
        raise RuntimeError(f"weights has shape {kernel.shape}, expected at least one tap")
    # As in SciPy, the order of `axes` counts only for the origin, and only if some are left out.
    chosen = sorted(chosen) if len(chosen) == x.ndim else chosen
    shifts = dict(zip(chosen, per_axis("origin", origin, len(chosen)), strict=True))
    kernel = np.expand_dims(kernel, tuple(axis for axis in range(x.ndim) if axis not in shifts))
    first = tuple(
        first_tap(taps, _flipped(shifts.get(axis, 0), taps) if flips else shifts.get(axis, 0))
        for axis, taps in enumerate(kernel.shape)
    )
    borders = (border_of(mode),) * x.ndim
    kernel = np.asarray(np.flip(kernel) if flips else kernel.conj())
    return Filter((kernel,), first, borders, checked_fill(cval, x, borders), skips_zeros=True)
