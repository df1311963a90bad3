"""Each op in ONNX's operators. A rule takes the op, the writer, the node and its inputs."""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.export.writer import Operand, Writer, dtype_code
from convolt.ir import resampling
from convolt.ir.activation import NO_ACTIVATION
from convolt.ir.deferred import Deferred
from convolt.ir.node import Cast, Elementwise, Node, Op
from convolt.ir.ops import views
from convolt.ir.ops.convolution import Conv, ConvTranspose, Linear
from convolt.ir.ops.elementwise import Where, scalar
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.ops.matrix import MatMul
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.reduction import Reduce
from convolt.ir.ops.resizing import Resize
from convolt.ir.ops.sources import ShapeOf
from convolt.ir.taps import Taps
from convolt.ir.windows import Window

_SAME_NAME = """add ceil cos cosh equal erf exp floor greater less log relu sigmoid sign sin sinh
softplus sqrt tan tanh"""
_FUNCTIONS = {name: name.title() for name in _SAME_NAME.split()} | {
    "absolute": "Abs", "divide": "Div", "greater_equal": "GreaterOrEqual",
    "hard_swish": "HardSwish", "less_equal": "LessOrEqual", "logical_and": "And",
    "logical_not": "Not", "logical_or": "Or", "maximum": "Max", "minimum": "Min",
    "multiply": "Mul", "power": "Pow", "rint": "Round", "subtract": "Sub",
}  # fmt: skip
_REDUCTIONS = {"maximum": "ReduceMax", "minimum": "ReduceMin", "multiply": "ReduceProd"}
_END = np.iinfo(np.int64).max


def _whole(numbers: Iterable[int]) -> Array:
    return np.array(list(numbers), np.int64)


@functools.singledispatch
def write_node(op: Op, writer: Writer, node: Node, *inputs: Node) -> str:
    """Adds the operators that compute a node, and returns the name of its value."""
    if isinstance(op, Deferred):
        raise ValueError("it cannot be exported while the sizes of its input are free")
    raise ValueError(f"the op {op.name!r} cannot be exported")


@write_node.register
def _elementwise(op: Elementwise, writer: Writer, node: Node, *inputs: Node) -> str:
    add, x, number = writer.add, inputs[0], functools.partial(np.array, dtype=node.dtype)
    match op.function:
        case "relu6":
            return add("Clip", x, number(0), number(6))
        case "leaky_relu" | "elu" if (parameter := scalar(inputs[1])) is not None:
            return add("Elu" if op.function == "elu" else "LeakyRelu", x, alpha=float(parameter))
        case "leaky_relu":
            return add("PRelu", *inputs)
        case "swish":
            return add("Mul", x, add("Sigmoid", x))
        case "mish":
            return add("Mul", x, add("Tanh", add("Softplus", x)))
        case "gelu":
            doubled = add("Add", add("Erf", add("Div", x, number(math.sqrt(2)))), number(1))
            return add("Mul", add("Mul", x, doubled), number(0.5))
        case "gate":
            return add("Where", add("Greater", inputs[1], number(0)), x, number(0))
        case "expm1":
            return add("Sub", add("Exp", x), number(1))
        case "log1p":
            return add("Log", add("Add", x, number(1)))
    if op.function not in _FUNCTIONS:
        raise ValueError(f"the function {op.function!r} cannot be exported")
    return add(_FUNCTIONS[op.function], *inputs)


def _window(window: Window) -> dict[str, Any]:
    attributes: dict[str, Any] = {"strides": window.stride}
    if max(window.dilation) > 1:
        attributes["dilations"] = window.dilation
    if isinstance(window.padding, str):
        return attributes | {"auto_pad": "SAME_UPPER" if window.padding == "same" else "SAME_LOWER"}
    return attributes | {"pads": [pair[side] for side in (0, 1) for pair in window.padding]}


def _in_numbers(window: Window, x: Node, taps: Iterable[int]) -> Window:
    """With its padding spelled out if the sizes allow, which more runtimes take."""
    sizes = (x.shape or (None,) * 3)[2:]
    if not isinstance(window.padding, str) or None in sizes:
        return window
    found = map(window.dimension, itertools.count(), sizes, taps)  # type: ignore[arg-type]
    return window._replace(padding=tuple((one.before, one.after) for one in found))


def _bias(bias: Node, filters: int) -> list[Operand]:
    if bias.shape != ():
        return [bias]
    return [] if scalar(bias) == 0 else [np.full(filters, bias.known())]


@write_node.register
def _conv(op: Conv, writer: Writer, node: Node, x: Node, weight: Node, bias: Node) -> str:
    assert op.activation == NO_ACTIVATION, "only the backend fuses"
    taps = weight.sizes[2:]
    attributes = _window(_in_numbers(op.window, x, taps))
    attributes |= {
        "kernel_shape": taps,
        "group": op.groups,
    }
    return writer.add("Conv", x, weight, *_bias(bias, node.size(1)), **attributes)


@write_node.register
def _conv_transpose(
    op: ConvTranspose, writer: Writer, node: Node, x: Node, weight: Node, bias: Node
) -> str:
    attributes = _window(op.window)
    attributes |= {"kernel_shape": weight.sizes[2:], "group": op.groups}
    before, after = np.reshape(attributes["pads"], (2, -1))
    if (before < 0).any() or (-after >= op.window.stride).any():
        raise ValueError(
            "a transposed convolution that reaches beyond its stride cannot be exported"
        )
    attributes |= {"pads": [*before, *after.clip(0)], "output_padding": list((-after).clip(0))}
    return writer.add("ConvTranspose", x, weight, *_bias(bias, node.size(1)), **attributes)


@write_node.register
def _linear(op: Linear, writer: Writer, node: Node, x: Node, weight: Node, bias: Node) -> str:
    biases = _bias(bias, weight.size(0))
    if x.shape is not None and x.rank == 2:
        return writer.add("Gemm", x, weight, *biases, transB=1)
    columns = writer.add("Transpose", weight) if weight.value is None else weight.value.T
    product = writer.add("MatMul", x, columns)
    return writer.add("Add", product, *biases) if biases else product


@write_node.register
def _pool(op: Pool, writer: Writer, node: Node, x: Node) -> str:
    attributes = _window(_in_numbers(op.window, x, op.size))
    attributes |= {"kernel_shape": op.size, "ceil_mode": int(op.ceil)}
    if op.kind == "max":
        return writer.add("MaxPool", x, **attributes)
    if op.kind == "sum" or "dilations" in attributes:
        raise ValueError("pooling by a sum, or by a dilated average, cannot be exported")
    return writer.add("AveragePool", x, count_include_pad=int(op.kind != "average"), **attributes)


@write_node.register
def _resize(op: Resize, writer: Writer, node: Node, x: Node) -> str:
    """As ONNX's operator if one of its modes has these taps, and otherwise by gathering."""
    sizes = x.size(2), x.size(3), node.size(2), node.size(3)
    axes = [(op.rows, *sizes[::2]), (op.columns, *sizes[1::2])]
    matrices = [_matrix(taps, old) for taps, old, _ in axes]
    factors = [matrix[0].sum() or 1 for matrix in matrices]
    scales = np.array([1, 1, *(new / old for _, old, new in axes)], np.float32)
    # A whole factor works for any batch, and cannot round to another size.
    is_whole = all(new % old == 0 for _, old, new in axes)
    modes = itertools.product(("nearest", "linear"), ("asymmetric", "half_pixel", "align_corners"))
    for mode, coordinates in modes if is_whole else ():
        make = resampling.nearest_taps if mode == "nearest" else resampling.linear_taps
        theirs = (
            _matrix(make(resampling.coordinates(coordinates, old, new), old), old)
            for _, old, new in axes
        )
        if all(map(np.allclose, map(np.divide, matrices, factors), theirs)):
            attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
            result = writer.add("Resize", x, "", scales, nearest_mode="floor", **attributes)
            factor = np.array(math.prod(factors), node.dtype)
            return result if np.isclose(factor, 1) else writer.add("Mul", result, factor)
    result = writer.name_of(x)
    for axis, (taps, old, _) in enumerate(axes, 2):
        gathered = writer.add(
            "Gather", result, taps.indices.clip(0, old - 1).astype(np.int64), axis=axis
        )
        weights = taps.weights.reshape(*taps.weights.shape, *[1] * (3 - axis)).astype(node.dtype)
        result = writer.add(
            "ReduceSum", writer.add("Mul", gathered, weights), _whole([axis + 1]), keepdims=0
        )
    return result


def _matrix(taps: Taps, size: int) -> Array:
    """The weight of each input in each output."""
    matrix = np.zeros((len(taps.indices), size))
    np.add.at(
        matrix, (np.arange(len(matrix))[:, None], taps.indices.clip(0, size - 1)), taps.weights
    )
    return matrix


@write_node.register
def _reduce(op: Reduce, writer: Writer, node: Node, x: Node) -> str:
    if not op.axes:
        return writer.name_of(x)
    if op.function == "add":
        return writer.add("ReduceSum", x, _whole(op.axes))
    return writer.add(_REDUCTIONS[op.function], x, axes=op.axes)


@write_node.register
def _slice(op: views.Slice, writer: Writer, node: Node, x: Node) -> str:
    first, last = (0, _END) if op.step > 0 else (-1, -_END)
    numbers = (
        first if op.start is None else op.start,
        last if op.stop is None else op.stop,
        op.axis,
        op.step,
    )
    return writer.add("Slice", x, *(_whole([one]) for one in numbers))


@write_node.register
def _pad(op: Pad, writer: Writer, node: Node, x: Node, fill: Node) -> str:
    if op.mode not in ("constant", "edge", "reflect"):
        raise ValueError(f"padding in the mode {op.mode!r} cannot be exported")
    widths = _whole(pair[side] for side in (0, 1) for pair in op.widths)
    return writer.add("Pad", x, widths, fill, mode=op.mode)


@write_node.register
def _squeeze(op: views.Squeeze | views.Unsqueeze, writer: Writer, node: Node, x: Node) -> str:
    return writer.add(type(op).__name__, x, _whole(op.axes)) if op.axes else writer.name_of(x)


@write_node.register
def _reshape(op: views.Reshape | views.Broadcast, writer: Writer, node: Node, x: Node) -> str:
    return writer.add("Reshape" if isinstance(op, views.Reshape) else "Expand", x, _whole(op.shape))


@write_node.register
def _ensure_shape(op: views.EnsureShape, writer: Writer, node: Node, x: Node) -> str:
    return writer.name_of(x)


@write_node.register
def _transpose(op: views.Transpose, writer: Writer, node: Node, x: Node) -> str:
    return writer.add("Transpose", x, perm=op.axes)


@write_node.register
def _cast(op: Cast, writer: Writer, node: Node, x: Node) -> str:
    return writer.add("Cast", x, to=dtype_code(op.dtype))


@write_node.register
def _along_axis(op: Concat | Gather, writer: Writer, node: Node, *inputs: Node) -> str:
    return writer.add(type(op).__name__, *inputs, axis=op.axis)


@write_node.register
def _plain(op: MatMul | Where | ShapeOf, writer: Writer, node: Node, *inputs: Node) -> str:
    return writer.add(type(op).__name__.removesuffix("Of"), *inputs)
