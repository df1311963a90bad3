"""The Gaussian and the box."""

import operator
from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array
from convolt.backends.cpu.filtering import Filter
from convolt.filters.gaussian import gaussian_weights
from convolt.ndimage.arguments import (
    Axes,
    Line,
    Modes,
    Output,
    checked_axes,
    checked_axis,
    filtered,
    numbers,
    per_axis,
    separable,
)

Radii = int | Sequence[int | None] | None

# SciPy leaves an axis alone if its sigma is no larger.
_NEGLIGIBLE_SIGMA = 1e-15


def gaussian_filter(
    input: ArrayLike,
    sigma: ArrayLike,
    order: int | Sequence[int] = 0,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: Radii = None,
    axes: Axes = None,
) -> Array:
    """Blurs an array with a Gaussian, or takes a derivative of that blur.

    Args:
        input: An array of any rank, of real or complex numbers.
        sigma: The standard deviation, in elements. One for all axes, or one for each.
        order: The order of the derivative. 0 is the Gaussian itself.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap". One
            for all axes, or one for each.
        cval: The value beyond a "constant" edge.
        truncate: The kernel ends at so many standard deviations.
        radius: The taps on each side of the centre, in place of `truncate`.
        axes: The axes to filter. By default all.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis is out of range, or the order or the radius is negative.
    """
    x = numbers("input", input)
    return filtered(
        gaussian(x, checked_axes(axes, x.ndim), sigma, order, mode, cval, truncate, radius),
        x,
        output,
    )


def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """Blurs each line along an axis with a Gaussian, or takes a derivative of that blur.

    Args:
        input: An array of any rank, of real or complex numbers.
        sigma: The standard deviation, in elements.
        axis: The axis to filter.
        order: The order of the derivative. 0 is the Gaussian itself.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap".
        cval: The value beyond a "constant" edge.
        truncate: The kernel ends at so many standard deviations.
        radius: The taps on each side of the centre, in place of `truncate`.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis is out of range, or the order or the radius is negative.
    """
    x, weights = numbers("input", input), _checked_gaussian(sigma, order, truncate, radius)
    return filtered(
        separable(x, [Line(checked_axis(axis, x.ndim), weights, mode)], cval), x, output
    )


def uniform_filter(
    input: ArrayLike,
    size: int | Sequence[int] = 3,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Takes the mean of a box around each element. The time grows only slowly with its size.

    Args:
        input: An array of any rank, of real or complex numbers.
        size: The length of the box. One for all axes, or one for each.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap". One
            for all axes, or one for each.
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
    chosen = checked_axes(axes, x.ndim)
    given = {"size": size, "mode": mode, "origin": origin}
    settings = zip(chosen, *(per_axis(*item, len(chosen)) for item in given.items()), strict=True)
    lines = [Line(axis, _box(taps), *rest) for axis, taps, *rest in settings if taps > 1]
    return filtered(separable(x, lines, cval)._replace(is_mean=True), x, output)


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Takes the moving average along an axis. The time grows only slowly with its length.

    Args:
        input: An array of any rank, of real or complex numbers.
        size: The length of the box.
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
    line = Line(checked_axis(axis, x.ndim), _box(size), mode, origin)
    return filtered(separable(x, [line], cval)._replace(is_mean=True), x, output)


def gaussian(
    x: Array,
    axes: Sequence[int],
    sigma: ArrayLike,
    order: int | Sequence[int],
    mode: Modes,
    cval: complex,
    truncate: float = 4.0,
    radius: Radii = None,
) -> Filter:
    """The filter for the arguments of `gaussian_filter`."""
    given = {"sigma": sigma, "order": order, "radius": radius, "mode": mode}
    settings = zip(axes, *(per_axis(*item, len(axes)) for item in given.items()), strict=True)
    lines = [
        Line(axis, _checked_gaussian(width, derivative, truncate, reach), border)
        for axis, width, derivative, reach, border in settings
        if width > _NEGLIGIBLE_SIGMA
    ]
    return separable(x, lines, cval)


def _checked_gaussian(sigma: float, order: int, truncate: float, radius: object) -> Array:
    if radius is None:
        radius = int(truncate * float(sigma) + 0.5)
    if not isinstance(radius, Integral) or int(radius) < 0:
        raise ValueError(f"radius is {radius!r}, expected a whole number of at least 0")
    if order < 0:
        raise ValueError(f"order is {order}, expected at least 0")
    return gaussian_weights(float(sigma), int(radius), operator.index(order))


def _box(size: int) -> Array:
    if size < 1:
        raise RuntimeError(f"incorrect filter size: it is {size}, expected at least 1")
    return np.full(int(size), 1 / int(size))
