"""Convolution, pooling and matrix products."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from convolt.arguments import one_of, whole_number
from convolt.arrays import Pair
from convolt.errors import ShapeError
from convolt.ir.node import Node
from convolt.ir.ops.convolution import Conv, ConvTranspose
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.indexing import INDEX
from convolt.ir.ops.matrix import matmul
from convolt.ir.ops.pooling import MaxPoolIndices, Pool
from convolt.ir.ops.reduction import mean, reduce
from convolt.ir.ops.views import ensure_shape, transpose
from convolt.ir.windows import Window
from convolt.onnx.operators.indexing import positions
from convolt.onnx.operators.registry import translates

_Sizes = Sequence[int] | None
_AUTO_PADS = {"NOTSET": None, "VALID": None, "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def _check_axes(axes: int, most: int) -> int:
    if not 1 <= axes <= most:
        raise ValueError(f"it is {axes}-D, and only 1-D to {most}-D are supported")
    return axes


def _per_axis(name: str, values: _Sizes, axes: int, minimum: int) -> tuple[int, ...]:
    """Checks an attribute that has one number for each spatial axis. The default is the minimum."""
    if values and len(values) != axes:
        raise ValueError(f"{name} is {values}, expected {axes} numbers")
    return tuple(whole_number(name, value, minimum=minimum) for value in values or [minimum] * axes)


def _window(axes: int, auto_pad: str, pads: _Sizes, strides: _Sizes, dilations: _Sizes) -> Window:
    automatic = _AUTO_PADS[one_of("auto_pad", auto_pad or "NOTSET", _AUTO_PADS)]
    pads = pads or [0] * (2 * axes)
    conflicts = auto_pad not in ("", "NOTSET") and any(pads)
    if len(pads) != 2 * axes or conflicts:
        raise ValueError(f"pads is {pads}, expected {2 * axes} numbers, and none beside auto_pad")
    widths = _per_axis("pads", pads, 2 * axes, 0)
    return Window(
        _per_axis("strides", strides, axes, 1),
        automatic or tuple(zip(widths[:axes], widths[axes:], strict=True)),
        _per_axis("dilations", dilations, axes, 1),
    )


def _kernel_axes(weight: Node, kernel_shape: _Sizes) -> int:
    axes = _check_axes(len(kernel_shape) if kernel_shape else weight.rank - 2, 3)
    if kernel_shape and weight.sizes[2:] != tuple(kernel_shape):
        raise ShapeError(f"kernel_shape is {kernel_shape}, but weight has shape {weight.shape}")
    return axes


@translates("Conv")
def _convolve(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: _Sizes = None,
    group: int = 1,
    kernel_shape: _Sizes = None,
    pads: _Sizes = None,
    strides: _Sizes = None,
) -> Node:
    axes = _kernel_axes(weight, kernel_shape)
    window = _window(axes, auto_pad, pads, strides, dilations)
    layer = Conv(window, whole_number("group", group, minimum=1))
    return layer.of(x, weight, bias)


@translates("ConvTranspose")
def _convolve_transposed(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: _Sizes = None,
    group: int = 1,
    kernel_shape: _Sizes = None,
    output_padding: _Sizes = None,
    output_shape: _Sizes = None,
    pads: _Sizes = None,
    strides: _Sizes = None,
) -> Node:
    axes = _kernel_axes(weight, kernel_shape)
    window = _window(axes, auto_pad, pads, strides, dilations)
    extra = _per_axis("output_padding", output_padding, axes, 0)
    wanted = _per_axis("output_shape", output_shape and output_shape[-axes:], axes, 1)
    groups = whole_number("group", group, minimum=1)

    def padding(axis: int) -> Pair:
        if not output_shape and not isinstance(window.padding, str):
            before, after = window.padding[axis]
            return before, after - extra[axis]
        stride, reach = window.stride[axis], window.dimension(axis, 1, weight.size(2 + axis)).reach
        total = reach + extra[axis] - stride  # leaves `stride` times the input
        if output_shape:
            total += x.size(2 + axis) * stride - wanted[axis]
        before = max(0, total // 2 if window.padding == "same" else total - total // 2)
        return before, total - before - extra[axis]

    layer = ConvTranspose(window._replace(padding=tuple(map(padding, range(axes)))), groups)
    return layer.of(x, weight, bias)


def _pool(
    kind: str,
    kernel_shape: Sequence[int],
    auto_pad: str,
    pads: _Sizes,
    strides: _Sizes,
    dilations: _Sizes,
    ceil_mode: int,
) -> Pool:
    axes = _check_axes(len(kernel_shape), 2)
    window = _window(axes, auto_pad, pads, strides, dilations)
    ceil = bool(ceil_mode) and auto_pad in ("", "NOTSET")
    return Pool(kind, _per_axis("kernel_shape", kernel_shape, axes, 1), window, ceil)


@translates("AveragePool")
def _average_pool(
    x: Node,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: _Sizes = None,
    pads: _Sizes = None,
    strides: _Sizes = None,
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
    dilations: _Sizes = None,
    pads: _Sizes = None,
    storage_order: int = 0,
    strides: _Sizes = None,
    outputs: int,
) -> list[Node]:
    pool = _pool("max", kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    floats = cast(x, np.float32) if x.dtype.itemsize == 1 else x
    results = [cast(pool(floats), x.dtype)]
    if outputs > 1:
        images, channels, *sizes = floats.sizes
        indices = MaxPoolIndices(pool)(floats)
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
translates("MatMul")(lambda a, b: matmul(a, b))


@translates("Gemm")
def _gemm(
    a: Node,
    b: Node,
    c: Node | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    if transA and a.rank > 1:
        a = transpose(a, (*range(a.rank - 2), a.rank - 1, a.rank - 2))
    product = matmul(a, transpose(b, (1, 0) if transB else (0, 1)))

    def scaled(x: Node, factor: float) -> Node:
        if factor == 1:
            return x
        return x * factor if x.dtype.kind == "f" else cast(x, np.float64) * factor

    result = scaled(product, alpha)
    if c is not None and beta != 0:
        addend = scaled(c, beta)
        dtype = np.result_type(result.dtype, addend.dtype)
        result = ensure_shape(cast(result, dtype) + cast(addend, dtype), product.shape)
    return cast(result, a.dtype)
