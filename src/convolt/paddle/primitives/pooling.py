"""Pooling, with a sliding window or into a given number of bins."""

from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.compat.data_format import Layout
from convolt.ir.geometry import Dimension
from convolt.ir.node import Node, common_dtype
from convolt.ir.ops import reduction
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.resizing import Resize
from convolt.ir.shapes import Size
from convolt.ir.taps import Taps, check_taps
from convolt.ir.windows import Window
from convolt.paddle.primitives.registry import build_or_defer, partial_sizes, primitive
from convolt.paddle.primitives.windows import pair, parse_window

# Each kind of `pool2d`, with the engine's kind that computes it on the adjusted padding.
_ENGINE_KINDS = {
    "max": "max",
    "average": "average",
    "padded_average": "padded_average",
    "fixed_average": "padded_average",
}


@primitive
def pool2d(x: Node, *, kind: str, size: Any, ceil: bool, data_format: str, **geometry: Any) -> Node:
    """Pools with a sliding window. The kinds of average differ in what they divide by.

    "average" counts the window's elements in the image, "fixed_average" the whole window, and
    "padded_average" its elements in the image and in the padding, as Paddle 3 counts those.
    """
    layout = Layout(data_format)
    window, taps = parse_window(layout, **geometry), pair("the size", size)
    engine_kind = _ENGINE_KINDS[one_of("the kind of pooling", kind, _ENGINE_KINDS)]

    def dimension(axis: int, size: int) -> Dimension:
        return _pooled_dimension(window, axis, size, taps[axis], ceil=ceil)

    def result_size(axis: int, size: Size) -> Size:
        return None if size is None else dimension(axis, size).outputs

    def build(x: Node) -> Node:
        rows, columns = dimension(0, x.size(2)), dimension(1, x.size(3))
        padding = (rows.before, rows.after), (columns.before, columns.after)
        adjusted = window._replace(padding=padding)
        is_symmetric = all(before == after for before, after in padding)
        if kind == "padded_average" and not is_symmetric:
            sums = Pool("sum", taps, adjusted)
            return Resize(_padded_averages(sums, 0, rows), _padded_averages(sums, 1, columns))(x)
        return Pool(engine_kind, taps, adjusted)(x)

    def pooled(x: Node) -> Node:
        images, channels, height, width = partial_sizes(x)
        sizes = images, channels, result_size(0, height), result_size(1, width)
        return build_or_defer(build, [x], (common_dtype("pooling", "f", x), sizes))

    return layout.around(pooled, x)


def _pooled_dimension(window: Window, axis: int, size: int, taps: int, *, ceil: bool) -> Dimension:
    """Pads the end as far as Paddle's last window reaches, even if that holds no element."""
    dimension = window.dimension(axis, size, taps)
    room = dimension.padded - taps  # how far the window can slide
    if ceil:
        room += dimension.stride - 1
    # Paddle's division rounds towards zero, so a window may pass the end by less than a stride.
    if room <= -dimension.stride:
        window.outputs(axis, size, taps)  # raises, since the window does not fit
    last_start = max(room, 0) // dimension.stride * dimension.stride
    overhang = last_start + taps - dimension.before - size
    return dimension._replace(after=max(dimension.after, overhang))


def _padded_averages(sums: Pool, axis: int, dimension: Dimension) -> Taps:
    """Returns the taps of an average that takes the end's padding to be as wide as the start's."""
    indices, weights = sums.taps(axis, dimension.size)
    starts = np.arange(len(indices))[:, None] * dimension.stride - dimension.before
    counts = np.clip(dimension.size + dimension.before - starts, 1, dimension.taps)
    return Taps(indices, weights / counts)


@primitive
def adaptive_pool2d(x: Node, *, largest: bool, size: Any, data_format: str) -> Node:
    """Pools into `size` bins, by maximum if `largest`. A size of None keeps that of the input."""
    if isinstance(size, tuple) and len(size) == 2:
        bins = [None if count is None else pair("the size", count)[0] for count in size]
    else:
        bins = list(pair("the size", size))

    def build(x: Node) -> Node:
        rows, columns = bins[0] or x.size(2), bins[1] or x.size(3)
        if rows == columns == 1:
            return reduction.reduce("maximum", x, [2, 3]) if largest else reduction.mean(x, [2, 3])
        common_dtype("pooling", "f", x)
        if not largest:
            return Resize(_bin_averages(x.size(2), rows), _bin_averages(x.size(3), columns))(x)
        taps = x.size(2) // rows, x.size(3) // columns
        return Pool("max", taps, Window(taps))(x)

    def pooled(x: Node) -> Node:
        images, channels, height, width = partial_sizes(x)
        rows, columns = bins[0] or height, bins[1] or width
        for old, new in ((height, rows), (width, columns)):
            if largest and old and new and old % new:
                raise NotImplementedError(
                    "convolt offers adaptive max pooling only into equal parts"
                )
        return build_or_defer(build, [x], (x.dtype, (images, channels, rows, columns)))

    return Layout(data_format).around(pooled, x)


def _bin_averages(size: int, bins: int) -> Taps:
    """Returns the taps that average each bin. Bins overlap where they do not divide the size."""
    max_taps = size // bins + 2
    check_taps(bins, max_taps)
    numbers = np.arange(bins)[:, None]
    starts = numbers * size // bins
    stops = ((numbers + 1) * size + bins - 1) // bins
    indices = starts + np.arange(max_taps)
    is_inside = indices < stops
    return Taps(indices, is_inside / is_inside.sum(1, keepdims=True))
