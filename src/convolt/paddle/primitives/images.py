"""Convolution, pooling and resizing, with Paddle's spellings of a window."""

from typing import Any

import numpy as np

from convolt.arguments import one_of, whole_number
from convolt.conv.geometry import Dimension
from convolt.conv.options import Pair, parse_pair
from convolt.errors import ShapeError
from convolt.ops import normalization, reduction, resizing
from convolt.ops.convolution import Conv, ConvTranspose
from convolt.ops.layouts import Layout
from convolt.ops.pooling import Pool
from convolt.ops.shapes import of_rank
from convolt.ops.tensor import Tensor as Node
from convolt.ops.windows import Window
from convolt.paddle.primitives.registry import frozen, primitive
from convolt.steps.resampling import Taps, check_taps


def pair(name: str, value: Any, least: int = 1) -> Pair:
    if isinstance(value := frozen(value), tuple) and len(value) != 2:
        raise ShapeError(f"{name} is {value!r}, expected a whole number or a pair of them")
    return parse_pair(name, value, least=least)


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
    op = Conv(window(layout, **geometry), whole_number("groups", groups, least=1))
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
            least = Dimension.yielding(size, taps, stride, dilation, (before, after)).size
            extra = pair("output_size", output_size)[axis] - least
        if not 0 <= extra < max(stride, dilation * (output_size is None)):
            raise ValueError(f"the output cannot be {extra} cells longer at a stride of {stride}")
        return before, after - extra

    def build(x: Node) -> Node:
        exact = given._replace(padding=(cropped(0, x), cropped(1, x)))
        return ConvTranspose(exact, whole_number("groups", groups, least=1)).of(x, weight, *bias)

    return layout.around(build, x)


@primitive
def pool2d(x: Node, *, kind: str, size: Any, ceil: bool, data_format: str, **geometry: Any) -> Node:
    """The kinds are the engine's, and "fixed_average", which always divides by the whole window."""
    layout = Layout(data_format)
    given, taps = window(layout, **geometry), pair("the size", size)
    one_of("the kind of pooling", kind, ("max", "average", "padded_average", "fixed_average"))
    if kind == "padded_average":
        return layout.around(Pool(kind, taps, given, ceil), x)
    if ceil and not isinstance(given.padding, str):  # Paddle keeps a last window without cells
        rows, columns = (
            (before, after + step - 1)
            for (before, after), step in zip(given.padding, given.stride, strict=True)
        )
        given = given._replace(padding=(rows, columns))
    return layout.around(Pool(kind.replace("fixed", "padded"), taps, given), x)


@primitive
def adaptive_pool2d(x: Node, *, largest: bool, size: Any, data_format: str) -> Node:
    def averages(old: int, new: int) -> Taps:
        check_taps(new, old // new + 2)
        starts = np.arange(new)[:, None] * old
        cells = starts // new + np.arange(old // new + 2)
        inside = cells < -((-starts - old) // new)
        return Taps(cells, inside / inside.sum(1, keepdims=True))

    def build(x: Node) -> Node:
        rows, columns = pair("the size", size)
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

    def taps(axis: int, old: int) -> Taps:
        factor = scale[axis] if isinstance(scale, tuple) else scale
        new = int(old * factor) if size is None else pair("the size", size)[axis]
        check_taps(whole_number("the new size", new, least=1), 2)
        step = old / new if rescales or not factor else 1 / factor
        step = (old - 1) / max(new - 1, 1) if corners else step
        shift = 0.5 if centers and not corners and not nearest else 0
        cells = (np.arange(new, dtype=np.float32) + shift) * np.float32(step) - shift
        if nearest:
            return resizing.nearest_taps(np.floor(cells + corners / 2), old)
        return resizing.kernel_taps(cells.astype(float), old, resizing.linear_kernel, 1)

    def build(x: Node) -> Node:
        return resizing.Resize(taps(0, x.size(2)), taps(1, x.size(3)))(x)

    return Layout(data_format).around(build, x)


@primitive
def lrn(x: Node, *, n: int, k: float, alpha: float, beta: float, data_format: str) -> Node:
    before = (whole_number("n", n, least=1) - 1) // 2
    return Layout(data_format).around(
        lambda x: normalization.local_response_norm(x, before, n - 1 - before, k, alpha, beta), x
    )
