"""Convolution, pooling and resizing, with Paddle's spellings of a window."""

from typing import Any

import numpy as np

from convolt.arguments import one_of, whole_number
from convolt.backends.cpu.resampling import Taps, check_taps
from convolt.compat.data_format import Layout
from convolt.conv.options import Pair, parse_pair
from convolt.errors import ShapeError
from convolt.ir.geometry import Dimension
from convolt.ir.node import Node
from convolt.ir.ops import normalization, reduction, resizing
from convolt.ir.ops.convolution import Conv, ConvTranspose
from convolt.ir.ops.pooling import Pool
from convolt.ir.shapes import Size, of_rank
from convolt.ir.windows import Window
from convolt.paddle.primitives.registry import frozen, primitive


def pair(name: str, value: Any, least: int = 1) -> Pair:
    if isinstance(value := frozen(value), tuple) and len(value) != 2:
        raise ShapeError(f"{name} is {value!r}, expected a whole number or a pair of them")
    return parse_pair(name, value, minimum=least)


def window(layout: Layout, stride: Any, padding: Any, dilation: Any = 1) -> Window:
    """As in Paddle, "SAME" does away with any dilation."""
    steps, gaps, padding = pair("stride", stride), pair("dilation", dilation), frozen(padding)
    if isinstance(padding, str):
        if one_of("padding", padding.upper(), ("SAME", "VALID")) == "SAME":
            return Window(steps, "same")
        padding = 0
    if not isinstance(padding, tuple) or len(padding) != 4:
        padding = tuple(size for size in pair("padding", padding, 0) for _ in range(2))
    if isinstance(padding[0], tuple):
        return Window(steps, layout.padding(padding), gaps)
    return Window(steps, (pair("padding", padding[:2], 0), pair("padding", padding[2:], 0)), gaps)


@primitive
def conv2d(
    x: Node, weight: Node, *bias: Node, groups: int, data_format: str, **geometry: Any
) -> Node:
    layout = Layout(data_format)
    of_rank("the filter", weight.shape, 4)
    op = Conv(window(layout, **geometry), whole_number("groups", groups, minimum=1))
    return layout.around(op.of, x, weight, *bias)


@primitive
def conv2d_transpose(
    x: Node,
    weight: Node,
    *bias: Node,
    groups: int,
    data_format: str,
    output_size: Any = None,
    output_padding: Any = 0,
    **geometry: Any,
) -> Node:
    layout = Layout(data_format)
    given, extras = window(layout, **geometry), pair("output_padding", output_padding, 0)
    of_rank("the filter", weight.shape, 4)
    if output_size is not None and any(extras):
        raise ValueError("output_size and output_padding exclude each other")

    def cropped(axis: int, x: Node) -> Pair:
        size, taps, stride = x.size(2 + axis), weight.size(2 + axis), given.stride[axis]
        # Paddle finds "SAME" padding as if the input were a convolution's input.
        *_, dilation, before, after = given.dimension(axis, size, taps)
        extra = extras[axis]
        if output_size is not None:
            least = Dimension.from_outputs(size, taps, stride, dilation, (before, after)).size
            extra = pair("output_size", output_size)[axis] - least
        if not 0 <= extra < max(stride, dilation * (output_size is None)):
            raise ValueError(f"the output cannot be {extra} cells longer at a stride of {stride}")
        return before, after - extra

    def build(x: Node) -> Node:
        exact = given._replace(padding=(cropped(0, x), cropped(1, x)))
        return ConvTranspose(exact, whole_number("groups", groups, minimum=1)).of(x, weight, *bias)

    return layout.around(build, x)


@primitive
def pool2d(x: Node, *, kind: str, size: Any, ceil: bool, data_format: str, **geometry: Any) -> Node:
    """Averages differ in what they divide by.

    "average" counts a window's cells in the image, "fixed_average" all of the window, and
    "padded_average" its cells in the image and in the padding, as Paddle 3 reckons that.
    """
    layout = Layout(data_format)
    given, taps = window(layout, **geometry), pair("the size", size)
    one_of("the kind of pooling", kind, ("max", "average", "padded_average", "fixed_average"))

    def build(x: Node) -> Node:
        sizes = of_rank("x", x.shape, 4)[2:]
        rows, columns = (
            _pool_padding(given, axis, sizes[axis], taps[axis], ceil) for axis in (0, 1)
        )
        exact = given._replace(padding=(rows, columns))
        is_symmetric = rows[0] == rows[1] and columns[0] == columns[1]
        if kind != "padded_average" or is_symmetric or None in sizes:
            return Pool(kind.replace("fixed", "padded"), taps, exact)(x)
        sums = Pool("sum", taps, exact)
        averages = [_padded_averages(sums, axis, x.size(2 + axis)) for axis in (0, 1)]
        return resizing.Resize(*averages)(x)

    return layout.around(build, x)


def _pool_padding(given: Window, axis: int, size: Size, taps: int, ceil: bool) -> Pair:
    """With as much more at the end as Paddle's last window needs, even if that holds no cell."""
    if size is None:  # only while a program is built, and any padding leaves the result's size open
        return 0, 0
    found = given.dimension(axis, size, taps)
    spare = found.padded - taps + (found.stride - 1 if ceil else 0)
    # Paddle's division rounds towards zero, so a window may pass the end by less than a stride.
    if spare <= -found.stride:
        return found.before, found.after
    last_start = max(spare, 0) // found.stride * found.stride
    return found.before, max(found.after, last_start + taps - size - found.before)


def _padded_averages(sums: Pool, axis: int, size: int) -> Taps:
    """Paddle takes the padding at the end to be as wide as that at the start, whatever it is."""
    cells, weights = sums.taps(axis, size)
    found = sums.window.dimension(axis, size, sums.size[axis])
    starts = np.arange(len(cells))[:, None] * found.stride - found.before
    return Taps(cells, weights / np.clip(size + found.before - starts, 1, found.taps))


@primitive
def adaptive_pool2d(x: Node, *, largest: bool, size: Any, data_format: str) -> Node:
    def averages(old: int, new: int) -> Taps:
        check_taps(new, old // new + 2)
        starts = np.arange(new)[:, None] * old
        cells = starts // new + np.arange(old // new + 2)
        inside = cells < -((-starts - old) // new)
        return Taps(cells, inside / inside.sum(1, keepdims=True))

    def build(x: Node) -> Node:
        wanted = size
        if isinstance(size, tuple) and len(size) == 2:  # None keeps an axis as it is
            wanted = [x.size(2 + axis) if new is None else new for axis, new in enumerate(size)]
        rows, columns = pair("the size", wanted)
        if rows == columns == 1:
            return reduction.reduce("maximum", x, [2, 3]) if largest else reduction.mean(x, [2, 3])
        taps = averages(x.size(2), rows), averages(x.size(3), columns)
        if not largest:
            return resizing.Resize(*taps)(x)
        if x.size(2) % rows or x.size(3) % columns:
            raise NotImplementedError("convolt offers adaptive max pooling only into equal parts")
        steps = x.size(2) // rows, x.size(3) // columns
        return Pool("max", steps, Window(steps))(x)

    return Layout(data_format).around(build, x)


@primitive
def resize(
    x: Node,
    *,
    nearest: bool,
    size: Any,
    scale: Any,
    rescales: bool,
    corners: bool,
    centers: bool,
    data_format: str,
) -> Node:
    if (size is None) == (scale is None):
        raise ValueError("give either a size or a scale")

    def factor(axis: int) -> Any:
        return scale[axis] if isinstance(scale, tuple) else scale

    def new_size(axis: int, old: int) -> int:
        if size is not None:
            return pair("the size", size)[axis]
        return whole_number("the new size", int(old * factor(axis)), minimum=1)

    def taps(axis: int, old: int, new: int) -> Taps:
        check_taps(new, 2)
        if new == 1:  # Paddle takes the first cell, and not the middle
            step = 0.0
        elif corners:
            step = (old - 1) / (new - 1)
        else:
            step = old / new if rescales or scale is None else 1 / factor(axis)
        shift = 0.5 if centers and not corners and not nearest else 0
        cells = (np.arange(new, dtype=np.float32) + shift) * np.float32(step) - shift
        if nearest:
            return resizing.nearest_taps(np.floor(cells + corners / 2), old)
        return resizing.kernel_taps(cells.astype(float), old, resizing.linear_kernel, 1)

    def build(x: Node) -> Node:
        old = x.size(2), x.size(3)
        new = new_size(0, old[0]), new_size(1, old[1])
        if new == old:  # Paddle copies, even at a scale such as 1.1
            return resizing.Resize(*map(Taps.identity, old))(x)
        return resizing.Resize(*map(taps, (0, 1), old, new))(x)

    return Layout(data_format).around(build, x)


@primitive
def lrn(x: Node, *, n: int, k: float, alpha: float, beta: float, data_format: str) -> Node:
    before = (whole_number("n", n, minimum=1) - 1) // 2
    return Layout(data_format).around(
        lambda x: normalization.local_response_norm(x, before, n - 1 - before, k, alpha, beta), x
    )
