"""Edge detectors and Laplacians."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array
from convolt.backends.cpu.filtering import Filter
from convolt.filters.apply import apply_filter
from convolt.filters.tiles import tiles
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
    result_for,
    separable,
)
from convolt.ndimage.smoothing import gaussian

_DIFFERENCE, _SECOND_DIFFERENCE = np.array([-1, 0, 1]), np.array([1, -2, 1])
# Up to this many axes, a Laplacian is best done as one kernel in the shape of a cross.
_MAX_CROSS_AXES = 3


def sobel(
    input: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
) -> Array:
    """Takes the difference (-1, 0, 1) along an axis, and smooths it by (1, 2, 1) along the others.

    Args:
        input: An array of any rank, of real or complex numbers.
        axis: The axis of the derivative.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap". One
            for all axes, or one for each.
        cval: The value beyond a "constant" edge.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis is out of range.
    """
    x = numbers("input", input)
    return filtered(_edges(x, axis, np.array([1, 2, 1]), mode, cval), x, output)


def prewitt(
    input: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
) -> Array:
    """Takes the difference (-1, 0, 1) along an axis, and sums it by (1, 1, 1) along the others.

    Args:
        input: An array of any rank, of real or complex numbers.
        axis: The axis of the derivative.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap". One
            for all axes, or one for each.
        cval: The value beyond a "constant" edge.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis is out of range.
    """
    x = numbers("input", input)
    return filtered(_edges(x, axis, np.array([1, 1, 1]), mode, cval), x, output)


def laplace(
    input: ArrayLike,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
) -> Array:
    """Adds up the second differences (1, -2, 1) along each axis.

    Args:
        input: An array of any rank, of real or complex numbers.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap". One
            for all axes, or one for each.
        cval: The value beyond a "constant" edge.
        axes: The axes to filter. By default all.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis is out of range.
    """
    x = numbers("input", input)
    chosen = checked_axes(axes, x.ndim)
    pairs = zip(chosen, per_axis("mode", mode, len(chosen)), strict=True)
    lines = [Line(axis, _SECOND_DIFFERENCE, border) for axis, border in pairs]
    if not 0 < len(lines) <= _MAX_CROSS_AXES:
        return _combined([separable(x, [line], cval) for line in lines], x, output, squares=False)
    filter = separable(x, lines, cval)
    cross = np.zeros(filter.reach)
    for axis in chosen:
        middle: list[int | slice] = [taps // 2 for taps in cross.shape]
        middle[axis] = slice(None)
        cross[tuple(middle)] += _SECOND_DIFFERENCE
    return filtered(filter._replace(kernels=(cross,), skips_zeros=True), x, output)


def gaussian_laplace(
    input: ArrayLike,
    sigma: ArrayLike,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Array:
    """Adds up the second derivatives of a Gaussian blur along each axis.

    Args:
        input: An array of any rank, of real or complex numbers.
        sigma: The standard deviation, in elements. One for all axes, or one for each.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap". One
            for all axes, or one for each.
        cval: The value beyond a "constant" edge.
        axes: The axes to filter. By default all.
        **kwargs: `truncate` or `radius`, as for `gaussian_filter`.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis is out of range.
    """
    x = numbers("input", input)
    return _combined(
        _gaussian_terms(x, 2, sigma, mode, cval, axes, kwargs), x, output, squares=False
    )


def gaussian_gradient_magnitude(
    input: ArrayLike,
    sigma: ArrayLike,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Array:
    """Takes the length of the gradient of a Gaussian blur.

    Args:
        input: An array of any rank, of real or complex numbers.
        sigma: The standard deviation, in elements. One for all axes, or one for each.
        output: The array to fill, which may be the input, or the result's dtype. By default that is
            the input's.
        mode: What lies beyond the edges: "reflect", "constant", "nearest", "mirror" or "wrap". One
            for all axes, or one for each.
        cval: The value beyond a "constant" edge.
        axes: The axes to filter. By default all.
        **kwargs: `truncate` or `radius`, as for `gaussian_filter`.

    Returns:
        The result, with the input's shape.

    Raises:
        RuntimeError: A mode is unknown, or a shape, a length or a dtype does not fit.
        ValueError: An axis is out of range.
    """
    x = numbers("input", input)
    return _combined(
        _gaussian_terms(x, 1, sigma, mode, cval, axes, kwargs), x, output, squares=True
    )


def _edges(x: Array, axis: int, smoothing: Array, mode: Modes, cval: complex) -> Filter:
    axis, modes = checked_axis(axis, x.ndim), per_axis("mode", mode, x.ndim)
    others = [Line(other, smoothing, modes[other]) for other in range(x.ndim) if other != axis]
    return separable(x, [Line(axis, _DIFFERENCE, modes[axis]), *others], cval)


def _gaussian_terms(
    x: Array,
    order: int,
    sigma: ArrayLike,
    mode: Modes,
    cval: complex,
    axes: Axes,
    options: dict[str, Any],
) -> list[Filter]:
    """As in SciPy, the derivative along an axis uses that axis's mode at every edge."""
    chosen = checked_axes(axes, x.ndim)
    return [
        gaussian(
            x, chosen, sigma, [order * (one == axis) for one in chosen], border, cval, **options
        )
        for axis, border in zip(chosen, per_axis("mode", mode, len(chosen)), strict=True)
    ]


def _combined(terms: Sequence[Filter], x: Array, output: Output, *, squares: bool) -> Array:
    """The sum of the terms, or the root of that of their squares, in the output's dtype."""
    out = result_for(x, output)
    if not (terms and x.size):
        np.copyto(out, x, "unsafe")
        return out
    x = x.copy() if np.may_share_memory(x, out) else x
    for first, index in tiles(x.shape, terms[0].reach):
        total = out[index]
        spare = np.empty(total.shape, total.dtype)
        for number, term in enumerate(terms):
            values = spare if number else total
            apply_filter(term.starting_at(first), x, values)
            if squares:
                values *= values
            if number:
                total += values
        if squares:
            np.sqrt(total, out=total, casting="unsafe")
    return out
