"""Convolution and matrix products."""

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import Pair
from convolt.ir.node import Node
from convolt.ir.ops.convolution import Conv, ConvTranspose, Linear
from convolt.ir.ops.elementwise import cast
from convolt.ir.ops.matrix import matmul
from convolt.ir.ops.views import ensure_shape, transpose
from convolt.onnx.operators.registry import translates
from convolt.onnx.operators.windows import Sizes, kernel_axes, parse_window, per_axis


@translates("Conv", is_layer=True)
def convolve(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Node:
    axes = kernel_axes(weight, kernel_shape)
    window = parse_window(axes, auto_pad, pads, strides, dilations)
    layer = Conv(window, whole_number("group", group, minimum=1))
    return layer.of(x, weight, bias)


@translates("ConvTranspose", is_layer=True)
def _convolve_transposed(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Node:
    axes = kernel_axes(weight, kernel_shape)
    window = parse_window(axes, auto_pad, pads, strides, dilations)
    extra = per_axis("output_padding", output_padding, axes, 0)
    wanted = per_axis("output_shape", output_shape and output_shape[-axes:], axes, 1)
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


translates("MatMul", is_layer=True)(lambda a, b: matmul(a, b))


@translates("Gemm", is_layer=True)
def gemm(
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
    matrix = transpose(b, (1, 0) if transB else (0, 1))
    has_plain_bias = (
        c and a.dtype.kind == "f" and alpha == beta == 1 and c.shape == (matrix.shape or ())[1:]
    )
    if has_plain_bias:  # a quantized one then stays with its layer
        return Linear().of(a, transpose(matrix, (1, 0)), c)
    product = matmul(a, matrix)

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
