"""Convolution, pooling and matrix products. One-dimensional ones become images of a single row."""

from collections.abc import Callable, Sequence

import numpy as np

from convolt.arguments import one_of, whole_number
from convolt.conv.options import Pair
from convolt.errors import ShapeError
from convolt.ir.node import Node
from convolt.ir.ops.convolution import Conv, ConvTranspose
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.indexing import INDEX
from convolt.ir.ops.matrix import matmul
from convolt.ir.ops.pooling import MaxPoolIndices, Pool
from convolt.ir.ops.reduction import mean, reduce
from convolt.ir.ops.views import Squeeze, Unsqueeze, ensure_shape, transpose
from convolt.ir.windows import Window
from convolt.onnx.operators.indexing import positions
from convolt.onnx.operators.registry import translates

_Sizes = Sequence[int] | None
_AUTO_PADS = {"NOTSET": None, "VALID": None, "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def _check_axes(axes: int) -> int:
    if axes not in (1, 2):
        raise ValueError(f"it is {axes}-D, and only 1-D and 2-D are supported")
    return axes


def _pair(name: str, values: _Sizes, axes: int, least: int) -> Pair:
    """The default, and the value for the rows of a signal, is the least."""
    if values and len(values) != axes:
        raise ValueError(f"{name} is {values}, expected {axes} numbers")
    rows, columns = (least, least, *(values or ()))[-2:]
    return whole_number(name, rows, minimum=least), whole_number(name, columns, minimum=least)


def _window(axes: int, auto_pad: str, pads: _Sizes, strides: _Sizes, dilations: _Sizes) -> Window:
    padding = _AUTO_PADS[one_of("auto_pad", auto_pad or "NOTSET", _AUTO_PADS)]
    if pads and (len(pads) != 2 * axes or (auto_pad not in ("", "NOTSET") and any(pads))):
        raise ValueError(f"pads is {pads}, expected {2 * axes} numbers, and none beside auto_pad")
    top, left = _pair("pads", pads and pads[:axes], axes, 0)
    bottom, right = _pair("pads", pads and pads[axes:], axes, 0)
    return Window(
        _pair("strides", strides, axes, 1),
        padding or ((top, bottom), (left, right)),
        _pair("dilations", dilations, axes, 1),
    )


def _as_image(x: Node, axes: int) -> Node:
    return x if axes == 2 else Unsqueeze((2,))(ensure_shape(x, (None,) * 3))


def _from_image(y: Node, axes: int) -> Node:
    return y if axes == 2 else Squeeze((2,))(y)


def _kernel_axes(weight: Node, kernel_shape: _Sizes) -> int:
    axes = _check_axes(len(kernel_shape) if kernel_shape else weight.rank - 2)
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
    return _from_image(layer.of(_as_image(x, axes), _as_image(weight, axes), bias), axes)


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
    extra = _pair("output_padding", output_padding, axes, 0)
    wanted = _pair("output_shape", output_shape and output_shape[-axes:], axes, 1)
    groups = whole_number("group", group, minimum=1)
    x, weight = _as_image(x, axes), _as_image(weight, axes)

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

    layer = ConvTranspose(window._replace(padding=(padding(0), padding(1))), groups)
    return _from_image(layer.of(x, weight, bias), axes)


def _pool(
    kind: str,
    kernel_shape: Sequence[int],
    auto_pad: str,
    pads: _Sizes,
    strides: _Sizes,
    dilations: _Sizes,
    ceil_mode: int,
) -> tuple[Pool, int]:
    axes = _check_axes(len(kernel_shape))
    window = _window(axes, auto_pad, pads, strides, dilations)
    ceil = bool(ceil_mode) and auto_pad in ("", "NOTSET")
    return Pool(kind, _pair("kernel_shape", kernel_shape, axes, 1), window, ceil), axes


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
    pool, axes = _pool(kind, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    return _from_image(pool(_as_image(x, axes)), axes)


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
    pool, axes = _pool("max", kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    image = _as_image(cast(x, np.float32) if x.dtype.itemsize == 1 else x, axes)
    results = [cast(pool(image), x.dtype)]
    if outputs > 1:
        cells = MaxPoolIndices(pool)(image)
        images, channels, height, width = image.sizes
        if storage_order:
            cells = apply("remainder", cells, width) * height + apply("floor_divide", cells, width)
        planes = positions(images, 0, 4) * channels + positions(channels, 1, 4)
        results.append(cells + planes * (height * width))
    return [_from_image(result, axes) for result in results]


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
