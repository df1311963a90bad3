"""Convolution and its transpose."""

from typing import Any

from convolt.arguments import whole_number
from convolt.arrays import Pair
from convolt.compat.data_format import Layout
from convolt.ir.geometry import Dimension
from convolt.ir.node import Node
from convolt.ir.ops.convolution import Conv, ConvTranspose
from convolt.ir.shapes import Size, of_rank
from convolt.paddle.primitives.registry import build_or_defer, partial_sizes, primitive
from convolt.paddle.primitives.windows import pair, parse_window


@primitive
def conv2d(
    x: Node, weight: Node, *bias: Node, groups: int, data_format: str, **geometry: Any
) -> Node:
    layout = Layout(data_format)
    of_rank("the filter", weight.shape, 4)
    op = Conv(parse_window(layout, **geometry), whole_number("groups", groups, minimum=1))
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
    window = parse_window(layout, **geometry)
    groups = whole_number("groups", groups, minimum=1)
    of_rank("the filter", weight.shape, 4)
    extras = pair("output_padding", output_padding, minimum=0)
    wanted_sizes = None if output_size is None else pair("output_size", output_size)
    if wanted_sizes and any(extras):
        raise ValueError("output_size and output_padding exclude each other")
    for extra, stride, dilation in zip(extras, window.stride, window.dilation, strict=True):
        _check_extra(extra, stride, limit=max(stride, dilation))

    def padding_and_size(axis: int, size: int, taps: int) -> tuple[Pair, int]:
        """Returns what is cropped from both ends of an axis, and the size that is left."""
        # Paddle finds "SAME" padding as if the input were a convolution's input.
        _, _, stride, dilation, before, after = window.dimension(axis, size, taps)
        extra = extras[axis]
        if wanted_sizes:
            min_size = Dimension.from_outputs(size, taps, stride, dilation, (before, after)).size
            extra = wanted_sizes[axis] - min_size
            _check_extra(extra, stride, limit=stride)
        padding = before, after - extra
        return padding, Dimension.from_outputs(size, taps, stride, dilation, padding).size

    def result_size(axis: int, size: Size, taps: Size) -> Size:
        if size is not None and taps is not None:
            return padding_and_size(axis, size, taps)[1]
        return wanted_sizes[axis] if wanted_sizes else None

    def build(x: Node, weight: Node, *bias: Node) -> Node:
        rows, _ = padding_and_size(0, x.size(2), weight.size(2))
        columns, _ = padding_and_size(1, x.size(3), weight.size(3))
        return ConvTranspose(window._replace(padding=(rows, columns)), groups).of(x, weight, *bias)

    def transposed(x: Node, weight: Node, *bias: Node) -> Node:
        # The window has no bearing on the dtype, the batch or the channels, which this checks.
        plain = ConvTranspose(groups=groups).of(x, weight, *bias)
        image_sizes = map(result_size, (0, 1), partial_sizes(x)[2:], partial_sizes(weight)[2:])
        sizes = *partial_sizes(plain)[:2], *image_sizes
        return build_or_defer(build, [x, weight, *bias], (plain.dtype, sizes))

    return layout.around(transposed, x, weight, *bias)


def _check_extra(extra: int, stride: int, *, limit: int) -> None:
    if not 0 <= extra < limit:
        raise ValueError(f"the output cannot be {extra} elements longer at a stride of {stride}")
