"""The arguments that the filters share. Errors have SciPy's types, and hold its key words."""

import operator
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import ArrayLike, DTypeLike

from convolt.arrays import Array
from convolt.backends.cpu.filtering import Filter
from convolt.backends.cpu.memory import allocator
from convolt.filters.apply import apply_filter

Axes = int | Sequence[int] | None
Modes = str | Sequence[str]
Output = Array | DTypeLike | None

_BORDERS = {name: name for name in ("reflect", "constant", "nearest", "mirror", "wrap")} | {
    "grid-mirror": "reflect",
    "grid-constant": "constant",
    "grid-wrap": "wrap",
}


class Line(NamedTuple):
    """A correlation along one axis."""

    axis: int
    weights: Array
    mode: str
    origin: int = 0


def numbers(name: str, values: ArrayLike) -> Array:
    """The values as an array of a dtype that SciPy's filters take, or of float16."""
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise RuntimeError(f"data type not supported: {name} has dtype {array.dtype}")
    return array


def result_for(x: Array, output: Output, is_complex: bool = False) -> Array:
    """The array that `output` is, or a new one of that dtype, or else of the input's."""
    is_complex = is_complex or x.dtype.kind == "c"
    if isinstance(output, np.ndarray):
        if output.shape != x.shape:
            raise RuntimeError(
                f"output shape not correct: it is {output.shape}, expected {x.shape}"
            )
        if not output.flags.writeable:
            raise ValueError("output array is read-only")
        out = output
    else:
        dtype = x.dtype.newbyteorder("=") if output is None else np.dtype(output)
        if is_complex and dtype.kind != "c" and not isinstance(output, str):
            if output is not None:
                warnings.warn("promoting specified output dtype to complex", stacklevel=4)
            dtype = np.promote_types(dtype, np.complex64)
        out = allocator(x.shape, dtype)()
    if is_complex and out.dtype.kind != "c":
        raise RuntimeError(f"output must have complex dtype, but has {out.dtype}")
    numbers("output", out)
    return out


def checked_axis(axis: int, rank: int) -> int:
    """The axis, counted from the first."""
    if not -rank <= operator.index(axis) < rank:
        raise AxisError(axis, rank)
    return operator.index(axis) % rank


def checked_axes(axes: Axes, rank: int) -> list[int]:
    """Different axes, counted from the first. None stands for all."""
    if axes is None:
        return list(range(rank))
    given = [operator.index(axis) for axis in (axes if isinstance(axes, Iterable) else [axes])]
    for axis in given:
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is out of range for an array of {rank} axes")
    if len({axis % rank for axis in given}) < len(given):
        raise ValueError(f"axes must be unique, but are {axes}")
    return [axis % rank for axis in given]


def per_axis(name: str, value: Any, count: int) -> list[Any]:
    """One item for each axis, from a sequence or from a value that they share."""
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    items = list(value)
    if len(items) != count:
        raise RuntimeError(
            f"sequence argument must have length equal to input rank: {name} has {len(items)} "
            f"items for {count} axes"
        )
    return items


def border_of(mode: object) -> str:
    """The core's name for one of SciPy's modes."""
    if not isinstance(mode, str) or mode not in _BORDERS:
        raise RuntimeError(
            f"boundary mode not supported: mode is {mode!r}, expected one of {', '.join(_BORDERS)}"
        )
    return _BORDERS[mode]


def first_tap(taps: int, origin: int) -> int:
    """Where a correlation's first tap lies, relative to its output."""
    lowest, highest = -(taps // 2), (taps - 1) // 2
    if not lowest <= operator.index(origin) <= highest:
        raise ValueError(f"invalid origin: for {taps} taps it must be from {lowest} to {highest}")
    return lowest - operator.index(origin)


def checked_fill(cval: complex, x: Array, borders: Sequence[str]) -> complex:
    """`cval` as a plain number, or zero if no border uses it."""
    if "constant" not in borders:
        return 0.0
    if np.iscomplexobj(cval) and x.dtype.kind != "c":
        raise ValueError(f"cval is {cval}, expected a real number for a real input")
    return complex(cval) if np.iscomplexobj(cval) else float(cval.real)


def separable(x: Array, lines: Iterable[Line], cval: complex) -> Filter:
    """The filter that applies each line in turn."""
    kernels, origin, borders = [], [0] * x.ndim, ["nearest"] * x.ndim
    for axis, weights, mode, shift in lines:
        origin[axis], borders[axis] = first_tap(len(weights), shift), border_of(mode)
        kernels.append(weights.reshape([-1 if one == axis else 1 for one in range(x.ndim)]))
    return Filter(tuple(kernels), tuple(origin), tuple(borders), checked_fill(cval, x, borders))


def filtered(filter: Filter, x: Array, output: Output) -> Array:
    """The result, in the array or the dtype that `output` asks for."""
    out = result_for(x, output, any(map(np.iscomplexobj, filter.kernels)))
    if filter.kernels:
        apply_filter(filter, x, out)
    else:
        np.copyto(out, x, "unsafe")
    return out
