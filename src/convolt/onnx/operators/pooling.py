"""Pooling, and the operators that spread windows out again."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from convolt.arguments import whole_number
from convolt.ir.node import Node, constant
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.indexing import INDEX, Scatter
from convolt.ir.ops.normalization import power, widened
from convolt.ir.ops.pooling import Pool, max_pool_indices
from convolt.ir.ops.reduction import mean, reduce
from convolt.ir.ops.views import Broadcast, ensure_shape, reshape, transpose
from convolt.onnx.operators.indexing import positions
from convolt.onnx.operators.registry import integers, translates
from convolt.onnx.operators.shapes import padded
from convolt.onnx.operators.windows import Sizes, check_axes, parse_window, per_axis


def _pool(
    kind: str,
    kernel_shape: Sequence[int],
    auto_pad: str,
    pads: Sizes,
    strides: Sizes,
    dilations: Sizes,
    ceil_mode: int,
) -> Pool:
    axes = check_axes(len(kernel_shape))
    window = parse_window(axes, auto_pad, pads, strides, dilations)
    ceil = bool(ceil_mode) and auto_pad in ("", "NOTSET")
    return Pool(kind, per_axis("kernel_shape", kernel_shape, axes, 1), window, ceil)


@translates("AveragePool")
def _average_pool(
    x: Node,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Node:
    kind = "padded_average" if count_include_pad else "average"
    pool = _pool(kind, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    return pool(x)


@translates("MaxPool", dtypes=[0, INDEX])
def _max_pool(
    x: Node,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    storage_order: int = 0,
    strides: Sizes = None,
    outputs: int,
) -> list[Node]:
    pool = _pool("max", kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    floats = cast(x, np.float32) if x.dtype.itemsize == 1 and outputs > 1 else x
    pooled = pool(floats)
    results = [cast(pooled, x.dtype)]
    if outputs > 1:
        images, channels, *sizes = floats.sizes
        indices = max_pool_indices(pool, floats, pooled)
        if storage_order:
            indices = _column_major(indices, sizes)
        planes = positions(images, 0, x.rank) * channels + positions(channels, 1, x.rank)
        results.append(indices + planes * math.prod(sizes))
    return results


def _column_major(indices: Node, sizes: Sequence[int]) -> Node:
    """Converts flat indices into an array of these sizes from C's order to Fortran's."""
    converted = indices * 0
    for size in reversed(sizes):
        converted = converted * size + apply("remainder", indices, size)
        indices = apply("floor_divide", indices, size)
    return converted


def _globally(fold: Callable[[Node, Sequence[int]], Node]) -> Callable[[Node], Node]:
    return lambda x: fold(x, range(2, x.rank))


translates("GlobalAveragePool")(_globally(mean))
translates("GlobalMaxPool")(_globally(lambda x, axes: reduce("maximum", x, axes)))


def _norm(x: Node, order: int, total: Callable[[Node], Node]) -> Node:
    wide, order = widened(x), whole_number("p", order, minimum=1)
    powers = power(apply("absolute", wide), constant(order, wide.dtype))
    return cast(power(total(powers), constant(1 / order, wide.dtype)), x.dtype)


@translates("GlobalLpPool")
def _global_norm_pool(x: Node, *, p: int = 2) -> Node:
    return _norm(x, p, lambda powers: reduce("add", powers, range(2, x.rank)))


@translates("LpPool")
def _norm_pool(
    x: Node,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = None,
    p: int = 2,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Node:
    return _norm(x, p, _pool("sum", kernel_shape, auto_pad, pads, strides, dilations, ceil_mode))


def _zeros(like: Node, *shape: int) -> Node:
    return Broadcast(shape)(constant(0, like.dtype))


@translates("MaxUnpool")
def _unpool(
    x: Node,
    indices: Node,
    output_shape: Node | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sizes = None,
    strides: Sizes = None,
) -> Node:
    axes = len(kernel_shape)
    window = parse_window(axes, "NOTSET", pads, strides, None)
    taps = per_axis("kernel_shape", kernel_shape, axes, 1)
    x = ensure_shape(x, (None,) * (2 + axes))
    if output_shape is None:
        spatial = map(window.dimension_for_outputs, range(axes), x.sizes[2:], taps)
        shape = [*x.sizes[:2], *(dimension.size for dimension in spatial)]
    else:
        shape = integers("output_shape", output_shape)
    return reshape(Scatter()(_zeros(x, math.prod(shape)), x, indices), shape)


@translates("Col2Im")
def _fold(
    x: Node,
    image_shape: Node,
    block_shape: Node,
    *,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Node:
    """Adds up blocks that overlap, as PyTorch's `fold` does."""
    sizes = integers("image_shape", image_shape)
    axes = len(sizes)
    block = per_axis("block_shape", integers("block_shape", block_shape), axes, 1)
    window = parse_window(axes, "NOTSET", pads, strides, dilations)
    dimensions = list(map(window.dimension, range(axes), sizes, block))
    places = constant(0, INDEX)  # in the padded image, as (taps..., blocks...)
    for axis, one in enumerate(dimensions):
        taps, blocks = (
            positions(one.taps, axis, 2 * axes),
            positions(one.outputs, axes + axis, 2 * axes),
        )
        places = places * one.padded + taps * one.dilation + blocks * one.stride
    images, rows, _ = ensure_shape(x, (None, None, math.prod(places.sizes[axes:]))).sizes
    channels, whole = rows // math.prod(block), [one.padded for one in dimensions]
    terms = transpose(reshape(x, (images * channels, math.prod(places.sizes))), (1, 0))
    sums = Scatter("add")(
        _zeros(x, math.prod(whole), images * channels), terms, reshape(places, (-1,))
    )
    margins = {axis: (-one.before, -one.after) for axis, one in enumerate(dimensions, 2)}
    return padded(reshape(transpose(sums, (1, 0)), (images, channels, *whole)), margins)
