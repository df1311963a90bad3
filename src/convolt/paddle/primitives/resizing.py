"""Nearest and bilinear resizing."""

from typing import Any

from convolt.arguments import whole_number
from convolt.compat.data_format import Layout
from convolt.ir import resampling
from convolt.ir.node import Node, common_dtype
from convolt.ir.ops.resizing import Resize
from convolt.ir.shapes import Size
from convolt.ir.taps import Taps
from convolt.paddle.primitives.registry import build_or_defer, partial_sizes, primitive
from convolt.paddle.primitives.windows import pair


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
    """Resizes to a `size` or by a `scale`.

    `rescales` computes the scale again from the rounded size. `corners` aligns the corners of both
    images, and otherwise `centers` aligns the pixels' centres.
    """
    if (size is None) == (scale is None):
        raise ValueError("give either a size or a scale")
    scales = scale if isinstance(scale, tuple) else (scale, scale)
    mode = "half_pixel" if centers and not nearest else "asymmetric"
    if corners:
        mode = "align_corners"

    def new_size(axis: int, old: Size) -> Any:
        if size is not None:
            return pair("the size", size)[axis]
        if old is None:
            return None
        return whole_number("the new size", int(old * scales[axis]), minimum=1)

    def taps(axis: int, old: int, new: int) -> Taps:
        positions = resampling.coordinates(
            "asymmetric" if new == 1 else mode,  # Paddle takes the first element, not the middle
            old,
            new,
            scale=None if rescales else scales[axis],
            single_precision=True,
        )
        if not nearest:
            return resampling.linear_taps(positions, old)
        return resampling.nearest_taps(positions, old, "round_prefer_ceil" if corners else "floor")

    def build(x: Node) -> Node:
        old = x.size(2), x.size(3)
        new = new_size(0, old[0]), new_size(1, old[1])
        if new == old:  # Paddle copies, even at a scale such as 1.1
            return Resize(*map(Taps.identity, old))(x)
        return Resize(*map(taps, (0, 1), old, new))(x)

    def resized(x: Node) -> Node:
        images, channels, height, width = partial_sizes(x)
        sizes = images, channels, new_size(0, height), new_size(1, width)
        return build_or_defer(build, [x], (common_dtype("resizing", "f", x), sizes))

    return Layout(data_format).around(resized, x)
