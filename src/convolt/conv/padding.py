"""PyTorch's padding modes other than zeros, which pad a copy of the input."""

from collections.abc import Sequence

import numpy as np

from convolt.arguments import one_of
from convolt.arrays import Array, Pair, accumulator_dtype
from convolt.backends.cpu.filtering import Arithmetic, Filter, run_filter
from convolt.backends.cpu.memory import allocator, contiguous
from convolt.errors import ShapeError
from convolt.ir.geometry import Dimension

_BORDERS = {"zeros": "constant", "reflect": "mirror", "replicate": "nearest", "circular": "wrap"}


def parse_padding_mode(padding_mode: str) -> str:
    return one_of("padding_mode", padding_mode, _BORDERS)


def padded(x: Array, dimensions: Sequence[Dimension], channels_last: bool, mode: str) -> Array:
    """A copy of a float array, with the padding of each spatial axis around it."""
    for dimension in dimensions:
        limits = {"reflect": dimension.size - 1, "circular": dimension.size}
        if mode in limits and max(dimension.before, dimension.after) > limits[mode]:
            raise ShapeError(
                f"padding is {dimension.before, dimension.after} on an axis of {dimension.size}, "
                f"expected at most {limits[mode]} in padding_mode {mode!r}"
            )
    widths: list[Pair] = [(0, 0), *((one.before, one.after) for one in dimensions)]
    widths.insert(len(widths) if channels_last else 1, (0, 0))
    dtype = x.dtype.newbyteorder("=")
    out = allocator(
        tuple(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)), dtype
    )()
    if out.size:
        bits = np.uint16 if dtype == np.float16 else dtype  # a filter takes no float16
        filter = Filter((), tuple(-before for before, _ in widths), (_BORDERS[mode],) * x.ndim)
        source = contiguous(x, dtype).view(bits)
        run_filter(filter, Arithmetic(accumulator_dtype(dtype)), source, out.view(bits))
    return out
