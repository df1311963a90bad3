"""Cuts a result into tiles, so that work which needs temporary arrays needs only small ones."""

import itertools
import math
from collections.abc import Iterator

from convolt.arrays import Shape

# A few arrays of this many doubles stay far below 50 MB, and a call's overhead does not show.
_TILE_ELEMENTS = 1 << 20


def tiles(shape: Shape, reach: Shape) -> Iterator[tuple[Shape, tuple[slice, ...]]]:
    """Yields each tile's first position and its index. None is short beside the `reach`."""
    sizes = list(shape)
    while (
        math.prod(size + taps - 1 for size, taps in zip(sizes, reach, strict=True)) > _TILE_ELEMENTS
    ):
        # The outermost of the axes where a cut adds the least overlap.
        overlap, axis = min(
            ((taps - 1) / size if size > 1 else 1, axis)
            for axis, (size, taps) in enumerate(zip(sizes, reach, strict=True))
        )
        if overlap > 1 / 3:
            break
        sizes[axis] = (sizes[axis] + 1) // 2
    for first in itertools.product(*map(range, [0] * len(shape), shape, sizes)):
        yield (
            first,
            tuple(slice(start, start + size) for start, size in zip(first, sizes, strict=True)),
        )
