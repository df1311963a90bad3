"""Quantized operators. Each but the integer ones dequantizes, works in floats and quantizes.

ir/passes/quantized.py then makes layers of integers from that, as it does for a QDQ model.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.arguments import whole_number
from convolt.arrays import DType
from convolt.ir.integer_layers import integer_layer
from convolt.ir.node import Node, common_dtype, constant
from convolt.ir.ops.convolution import Linear, WeightedOp
from convolt.ir.ops.elementwise import apply, cast, clip, scalar, where
from convolt.ir.ops.indexing import Gather
from convolt.ir.ops.matrix import matmul, matrix_transpose
from convolt.ir.ops.normalization import widened
from convolt.ir.ops.quantization import FLOAT, Dequantize, Narrow, Quantize, is_byte
from convolt.ir.ops.reduction import reduce
from convolt.ir.ops.views import Unsqueeze, along_axis, reshape, transpose
from convolt.ir.shapes import positive_axis
from convolt.onnx.operators.indexing import positions
from convolt.onnx.operators.layers import convolve, gemm
from convolt.onnx.operators.recurrent import recurrent_layer
from convolt.onnx.operators.registry import TRANSLATORS, translates
from convolt.onnx.tensors import dtype_of

_UINT8, _INT32 = np.dtype(np.uint8), np.dtype(np.int32)
_MICROSOFT = "com.microsoft."


def _spread(levels: Node, x: Node, axis: int, block_size: int = 0) -> Node:
    """A scale or a zero point, shaped to broadcast against `x`."""
    if block_size:
        along = positive_axis(axis, x.rank)
        blocks = apply(
            "floor_divide",
            positions(x.size(along), 0, 1),
            whole_number("block_size", block_size, minimum=1),
        )
        return Gather(along)(levels, blocks)
    if levels.sizes in ((), (1,)):
        return reshape(levels, ())
    return along_axis(levels, axis, x.rank) if levels.rank == 1 else levels


def _dequantized(
    x: Node, scale: Node, zero_point: Node | None, axis: int = 1, block_size: int = 0
) -> Node:
    zero = _spread(zero_point, x, axis, block_size) if zero_point else constant(0, x.dtype)
    return Dequantize()(x, _spread(widened(scale), x, axis, block_size), zero)


def _quantized(
    x: Node, scale: Node, zero_point: Node | DType, axis: int = 1, block_size: int = 0
) -> Node:
    """`zero_point` is only a dtype if it is left out."""
    zero = (
        _spread(zero_point, x, axis, block_size)
        if isinstance(zero_point, Node)
        else constant(0, zero_point)
    )
    return Quantize()(cast(x, FLOAT), _spread(cast(scale, FLOAT), x, axis, block_size), zero)


def _quantized_dtype(
    _x: Node, _scale: Node, zero_point: Node | None = None, *, output_dtype: int = 0, **_: int
) -> DType:
    return dtype_of(output_dtype) if output_dtype else zero_point.dtype if zero_point else _UINT8


# `saturate` concerns only 8-bit floats.
@translates("QuantizeLinear", f"{_MICROSOFT}QuantizeLinear", dtypes=[_quantized_dtype])
def _quantize(
    x: Node,
    scale: Node,
    zero_point: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Node:
    dtype = _quantized_dtype(x, scale, zero_point, output_dtype=output_dtype)
    return _quantized(x, scale, zero_point or dtype, axis, block_size)


def _dequantized_dtype(_x: Node, scale: Node, *_: Node, output_dtype: int = 0, **__: int) -> DType:
    return dtype_of(output_dtype) if output_dtype else scale.dtype


@translates("DequantizeLinear", f"{_MICROSOFT}DequantizeLinear", dtypes=[_dequantized_dtype])
def _dequantize(
    x: Node,
    scale: Node,
    zero_point: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Node:
    dtype = _dequantized_dtype(x, scale, output_dtype=output_dtype)
    return cast(_dequantized(x, scale, zero_point, axis, block_size), dtype)


@translates("DynamicQuantizeLinear", dtypes=[_UINT8, 0, _UINT8])
def _quantize_dynamically(x: Node) -> list[Node]:
    def largest(values: Node) -> Node:
        return clip(reduce("maximum", values, range(x.rank), keep=False), 0, None)

    below = largest(-x)
    span = largest(x) + below
    scale = where(apply("equal", span, 0), 1, span / 255)
    zero_point = Quantize()(below, scale, constant(0, _UINT8))
    return [Quantize()(x, scale, zero_point), scale, zero_point]


def _exact_layer(layer: WeightedOp, x: Node, zero_point: Node | None, weight: Node) -> Node | None:
    """With int32 sums, if a kernel serves it. `weight` is without its zero point."""
    if weight.value is None or (zero_point and zero_point.sizes not in ((), (1,))):
        return None
    known = scalar(zero_point) if zero_point else 0
    if zero_point and known is None:
        x, known = (
            Narrow(np.dtype(np.int16))(cast(x, FLOAT) - cast(reshape(zero_point, ()), FLOAT)),
            0,
        )
    return integer_layer(layer, x, int(known or 0), weight.value, _INT32)


def _centred(x: Node, zero_point: Node | None, axis: int, dtype: type[np.generic]) -> Node:
    if not is_byte(common_dtype("an integer product", "iu", x, zero_point or x)):
        raise TypeError(f"an input is {x.dtype}, expected uint8 or int8")
    return (
        cast(x, dtype) - cast(_spread(zero_point, x, axis), dtype) if zero_point else cast(x, dtype)
    )


def _forwarding(target: str) -> Callable[[Any], Any]:
    """Gives a translator that takes `**attributes` those of another operator's."""

    def decorate(function: Any) -> Any:
        own = inspect.signature(function)
        theirs = inspect.signature(TRANSLATORS[target].function).parameters.values()
        parameters = [one for one in own.parameters.values() if one.kind is not one.VAR_KEYWORD]
        parameters += [
            one for one in theirs if one.kind is one.KEYWORD_ONLY and one.name not in own.parameters
        ]
        function.__signature__ = own.replace(parameters=parameters)
        return function

    return decorate


@translates("ConvInteger", dtypes=[_INT32], is_layer=True)
@_forwarding("Conv")
def _convolve_integers(
    x: Node,
    weight: Node,
    x_zero_point: Node | None = None,
    w_zero_point: Node | None = None,
    **attributes: Any,
) -> Node:
    weights = _centred(weight, w_zero_point, 0, np.int16)
    # In float64, any such sums are exact.
    sums = convolve(
        _centred(x, x_zero_point, 1, np.float64), cast(weights, np.float64), **attributes
    )
    assert isinstance(sums.op, WeightedOp)
    return _exact_layer(sums.op, x, x_zero_point, weights) or cast(cast(sums, np.int64), _INT32)


@translates("MatMulInteger", dtypes=[_INT32], is_layer=True)
def _multiply_integers(
    a: Node, b: Node, a_zero_point: Node | None = None, b_zero_point: Node | None = None
) -> Node:
    columns, rows = (
        _centred(b, b_zero_point, -1, np.int16),
        _centred(a, a_zero_point, -2, np.float64),
    )
    layer = (
        _exact_layer(Linear(), a, a_zero_point, matrix_transpose(columns)) if b.rank == 2 else None
    )
    return layer or cast(cast(matmul(rows, cast(columns, np.float64)), np.int64), _INT32)


@translates(f"{_MICROSOFT}MatMulIntegerToFloat", dtypes=[2], is_layer=True)
def _multiply_to_floats(
    a: Node,
    b: Node,
    a_scale: Node,
    b_scale: Node,
    a_zero_point: Node | None = None,
    b_zero_point: Node | None = None,
    bias: Node | None = None,
) -> Node:
    sums = cast(_multiply_integers(a, b, a_zero_point, b_zero_point), a_scale.dtype)
    product = sums * (_spread(a_scale, a, -2) * b_scale)
    return product + bias if bias else product


@translates(f"{_MICROSOFT}DynamicQuantizeMatMul", is_layer=True)
def _multiply_dynamically(
    a: Node, b: Node, b_scale: Node, b_zero_point: Node | None = None, bias: Node | None = None
) -> Node:
    integers, scale, zero_point = _quantize_dynamically(a)
    return _multiply_to_floats(integers, b, scale, b_scale, zero_point, b_zero_point, bias)


def _bias(bias: Node | None, x_scale: Node, weight_scale: Node) -> Node | None:
    """Its scale is that of the products."""
    return bias and _dequantized(bias, widened(x_scale) * widened(weight_scale), None, -1)


@translates("QLinearConv", dtypes=[7], is_layer=True)
@_forwarding("Conv")
def _convolve_quantized(
    x: Node,
    x_scale: Node,
    x_zero_point: Node,
    weight: Node,
    w_scale: Node,
    w_zero_point: Node,
    y_scale: Node,
    y_zero_point: Node,
    bias: Node | None = None,
    **attributes: Any,
) -> Node:
    inputs = _dequantized(x, x_scale, x_zero_point), _dequantized(weight, w_scale, w_zero_point, 0)
    return _quantized(
        convolve(*inputs, _bias(bias, x_scale, w_scale), **attributes), y_scale, y_zero_point
    )


@translates("QLinearMatMul", dtypes=[7], is_layer=True)
def _multiply_quantized(
    a: Node,
    a_scale: Node,
    a_zero_point: Node,
    b: Node,
    b_scale: Node,
    b_zero_point: Node,
    y_scale: Node,
    y_zero_point: Node,
) -> Node:
    product = matmul(
        _dequantized(a, a_scale, a_zero_point, -2), _dequantized(b, b_scale, b_zero_point, -1)
    )
    return _quantized(product, y_scale, y_zero_point, -2)


@translates(
    f"{_MICROSOFT}QGemm",
    dtypes=[lambda *inputs, **_: inputs[8].dtype if inputs[8:] and inputs[8] else FLOAT],
    is_layer=True,
)
def _gemm_quantized(
    a: Node,
    a_scale: Node,
    a_zero_point: Node,
    b: Node,
    b_scale: Node,
    b_zero_point: Node,
    c: Node | None = None,
    y_scale: Node | None = None,
    y_zero_point: Node | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    a_scale = a_scale * alpha
    inputs = (
        _dequantized(a, a_scale, a_zero_point),
        _dequantized(b, b_scale, b_zero_point, 0 if transB else 1),
    )
    y = gemm(*inputs, _bias(c, a_scale, b_scale), transA=transA, transB=transB)
    return _quantized(y, y_scale, y_zero_point or a.dtype) if y_scale else y


def _in_floats(operator: str, *inputs: Node, **attributes: Any) -> Node:
    result = TRANSLATORS[operator].function(*inputs, **attributes)
    assert isinstance(result, Node)
    return result


def _translate_unary(operator: str) -> None:
    @translates(f"{_MICROSOFT}QLinear{operator}")
    @_forwarding(operator)
    def unary(
        x: Node,
        x_scale: Node,
        x_zero_point: Node | None = None,
        y_scale: Node | None = None,
        y_zero_point: Node | None = None,
        *,
        channels_last: int = 0,
        **attributes: Any,
    ) -> Node:
        if y_scale is None:
            raise ValueError("its input 'y_scale' is missing")
        values = _dequantized(x, x_scale, x_zero_point)
        if channels_last:
            values = transpose(values, (0, x.rank - 1, *range(1, x.rank - 1)))
        y = _in_floats(operator, values, **attributes)
        y = transpose(y, (0, *range(2, x.rank), 1)) if channels_last else y
        return _quantized(y, y_scale, y_zero_point or x.dtype)


for _operator in "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax":
    _translate_unary(_operator)


def _binary(
    operator: str,
    a: Node,
    a_scale: Node,
    a_zero_point: Node | None = None,
    b: Node | None = None,
    b_scale: Node | None = None,
    b_zero_point: Node | None = None,
    y_scale: Node | None = None,
    y_zero_point: Node | None = None,
) -> Node:
    if not (b and b_scale and y_scale):
        raise ValueError("one of its inputs is missing")
    y = _in_floats(
        operator, _dequantized(a, a_scale, a_zero_point), _dequantized(b, b_scale, b_zero_point)
    )
    return _quantized(y, y_scale, y_zero_point or a.dtype)


for _operator in "Add", "Mul":
    translates(f"{_MICROSOFT}QLinear{_operator}")(functools.partial(_binary, _operator))


def _triples(inputs: tuple[Node, ...]) -> list[Node]:
    if not inputs or len(inputs) % 3:
        raise ValueError("expected a scale and a zero point after each input")
    return list(map(_dequantized, inputs[::3], inputs[1::3], inputs[2::3]))


@translates(f"{_MICROSOFT}QLinearConcat", dtypes=[1])
def _concatenate(y_scale: Node, y_zero_point: Node, *inputs: Node, axis: int) -> Node:
    return _quantized(_in_floats("Concat", *_triples(inputs), axis=axis), y_scale, y_zero_point)


@translates(f"{_MICROSOFT}QLinearWhere", dtypes=[1])
def _choose(condition: Node, *inputs: Node) -> Node:
    if len(inputs) != 8:
        raise ValueError(f"it has {1 + len(inputs)} inputs, expected 9")
    return _quantized(where(condition, *_triples(inputs[:6])), inputs[6], inputs[7])


@translates(f"{_MICROSOFT}DynamicQuantizeLSTM", is_layer=True)
@_forwarding("LSTM")
def _lstm(
    x: Node,
    weight: Node,
    recurrent_weight: Node,
    bias: Node | None = None,
    sequence_lens: Node | None = None,
    initial_h: Node | None = None,
    initial_c: Node | None = None,
    peepholes: Node | None = None,
    w_scale: Node | None = None,
    w_zero_point: Node | None = None,
    r_scale: Node | None = None,
    r_zero_point: Node | None = None,
    **attributes: Any,
) -> list[Node]:
    """It runs in floats, so its inputs are not rounded as they are in ONNX Runtime."""

    def in_floats(integers: Node, scale: Node | None, zero_point: Node | None) -> Node:
        if not (scale and zero_point):
            raise ValueError("a weight has no scale or no zero point")
        levels = (Unsqueeze(tuple(range(1, 4 - one.rank)))(one) for one in (scale, zero_point))
        return matrix_transpose(Dequantize().expanded(integers, *levels))

    weights = (
        in_floats(weight, w_scale, w_zero_point),
        in_floats(recurrent_weight, r_scale, r_zero_point),
    )
    others = bias, sequence_lens, initial_h, initial_c, peepholes
    attributes["operator"] = "LSTM"
    return recurrent_layer(x, *weights, *others, **attributes)
