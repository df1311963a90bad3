"""Keeps a quantized model in bytes between its layers.

Such a model dequantizes before each op and quantizes after it. These rules move the two together
until they meet in a layer of integers or in a table. What is left runs in floats.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from convolt.arrays import Array, DType
from convolt.ir.activation import NO_ACTIVATION
from convolt.ir.integer_layers import by_filter, integer_layer
from convolt.ir.node import ADD, Cast, Elementwise, Node, constant
from convolt.ir.ops.convolution import ConvTranspose, WeightedOp
from convolt.ir.ops.elementwise import FUNCTIONS, scalar
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.quantization import (
    FLOAT,
    ByteSum,
    Dequantize,
    IntegerLayer,
    Lookup,
    Quantize,
    Rounding,
    expand_quantization,
    is_byte,
)
from convolt.ir.ops.resizing import Resize
from convolt.ir.ops.views import Broadcast, Reshaping, View, along_axis
from convolt.ir.passes.constants import Evaluator
from convolt.ir.walk import Rule, rewrite, walk

# The longest function of one byte that is made a table. Spelled-out activations have under ten.
_MAX_TABLE_OPS = 32
_MAXIMUM, _MINIMUM = FUNCTIONS["maximum"], FUNCTIONS["minimum"]
_ALL_BITS = np.arange(256, dtype=np.uint8)


class _Levels(NamedTuple):
    """One scale and one zero point for a whole tensor of bytes."""

    scale: float
    zero_point: int
    dtype: DType

    def unsigned(self, value: float) -> int:
        """A byte as the kernels count it, after saturation."""
        return int(np.clip(value - np.iinfo(self.dtype).min, 0, 255))

    @property
    def rounding(self) -> Rounding:
        return Rounding(self.unsigned(self.zero_point))


def _levels(node: Node, kind: type[Quantize | Dequantize]) -> _Levels | None:
    """None unless the node is of this kind, and has constant levels for all of its bytes."""
    if not isinstance(node.op, kind):
        return None
    _, scale, zero_point = node.inputs
    if scale.shape != () or zero_point.shape != () or scale.dtype != FLOAT:
        return None
    step, zero = scalar(scale), scalar(zero_point)
    if step is None or zero is None or not 0 < step < np.inf or not is_byte(zero_point.dtype):
        return None
    return _Levels(step, int(zero), zero_point.dtype)


def keep_in_bytes(outputs: Sequence[Node], evaluate: Evaluator) -> list[Node]:
    """Runs the rules, and spells out the constants that no layer has taken."""
    outputs = rewrite(outputs, _move_before_dequantizing, _to_integer_layer)
    outputs = rewrite(outputs, _quantizer(evaluate))
    # Only now is it known which layers have a single reader.
    return rewrite(rewrite(outputs, _fuse_table), _fuse_sum, _expand_constant)


def _expand_constant(node: Node, shared: Container[Node]) -> Node | None:
    is_constant = all(x.value is not None for x in node.inputs)
    return expand_quantization(node, shared) if is_constant else None


def _only_picks(node: Node) -> bool:
    """Whether each element of the result is one of the input's, however those are scaled."""
    op = node.op
    if isinstance(op, Resize):
        return op.only_picks
    return isinstance(op, View) or (
        isinstance(op, Pool) and op.kind == "max" and op.window.rank < 3
    )


def _move_before_dequantizing(node: Node, _shared: Container[Node]) -> Node | None:
    """Views and max pooling work on the bytes. Constants that are quantized in the graph fold."""
    if isinstance(node.op, Quantize):
        return _expand_constant(node, _shared)
    if not (node.inputs and isinstance(node.inputs[0].op, Dequantize) and _only_picks(node)):
        return None
    (source,) = node.inputs
    x, *levels = source.inputs
    if _levels(source, Dequantize):
        return source.op(node.op(x), *levels)
    if isinstance(node.op, View) and all(one.value is not None for one in source.inputs):
        moved = [node.op(Broadcast(source.sizes)(one)) for one in source.inputs]
        return source.op(*moved) if all(one.value is not None for one in moved) else None
    return None


def _constant_parts(node: Node) -> list[Array] | None:
    """The integers, scale and zero point of a dequantized constant, without what they repeat."""
    if not isinstance(node.op, Dequantize) or any(x.value is None for x in node.inputs):
        return None
    integers, *levels = (np.broadcast_to(x.known(), node.sizes) for x in node.inputs)
    return [
        integers,
        *(one[(*(slice(None if step else 1) for step in one.strides), ...)] for one in levels),
    ]


def _to_integer_layer(node: Node, _shared: Container[Node]) -> Node | None:
    op = node.op
    if isinstance(op, Cast) and op.dtype == FLOAT and _gives(node.inputs[0], np.int32):
        return _changed(node.inputs[0], dtype=FLOAT)
    if not isinstance(op, WeightedOp) or op.activation != NO_ACTIVATION or len(node.inputs) > 3:
        return None
    x, weight, bias = node.inputs
    levels, parts = _levels(x, Dequantize), _constant_parts(weight)
    if levels is None or parts is None or not is_byte(parts[0].dtype) or not parts[0].size:
        return None
    integers, weight_scales, zero_points = parts
    is_transposed = isinstance(op, ConvTranspose)
    if weight_scales.size != weight_scales.shape[is_transposed]:  # not one for each filter
        return None
    filters = len(by_filter(op, integers))
    scales = np.resize(weight_scales.ravel() * np.float32(levels.scale), filters)
    bias_parts = _constant_parts(bias)
    is_in_steps = (
        bias_parts is not None
        and not bias_parts[2].any()
        and np.allclose(bias_parts[1], scales, 1e-6, 0)
    )
    weights = integers - zero_points.astype(np.int16) if zero_points.any() else integers
    offsets = bias_parts[0] if bias_parts and is_in_steps else 0
    layer = integer_layer(op, x.inputs[0], levels.zero_point, weights, FLOAT, offsets, scales)
    if layer is None or is_in_steps or scalar(bias) == 0:
        return layer
    return layer + (bias if op.channel_axis < 0 else along_axis(bias, 1, weight.rank))


def _gives(x: Node, dtype: object) -> bool:
    return isinstance(x.op, IntegerLayer) and x.dtype == dtype


def _changed(layer: Node, *inputs: Node, **changes: Any) -> Node:
    """An integer layer with another requantization, and perhaps other inputs."""
    op = layer.op
    assert isinstance(op, IntegerLayer)
    return replace(op, requantization=op.requantization._replace(**changes))(
        *(inputs or layer.inputs)
    )


def _quantizer(evaluate: Evaluator) -> Rule:
    """A rule that takes each quantization as far back as it can go."""

    def quantized(x: Node, node: Node, levels: _Levels, shared: Container[Node]) -> Node | None:
        def of(source: Node) -> Node:
            return quantized(source, node, levels, shared) or node.op(source, *node.inputs[1:])

        if table := _as_table(node.op(x, *node.inputs[1:]), evaluate):
            return table
        if x in shared:
            return None
        if isinstance(x.op, Concat) and not any(isinstance(one.op, Concat) for one in x.inputs):
            return x.op(*map(of, x.inputs))
        if isinstance(x.op, Reshaping) and _gives(x.inputs[0], FLOAT):
            return x.op(of(x.inputs[0]))
        return _requantized(x, levels, shared)

    def rule(node: Node, shared: Container[Node]) -> Node | None:
        levels = _levels(node, Quantize)
        return levels and quantized(node.inputs[0], node, levels, shared)

    return rule


def _requantized(x: Node, levels: _Levels, shared: Container[Node]) -> Node | None:
    """An integer layer that rounds its own sums, if only clipping lies between."""
    rounding, x = _clipped(x, levels, shared)
    if x in shared or not _gives(x, FLOAT):
        return None
    source, weights, records = x.inputs
    scaled = records.known().view(np.float32).reshape(-1, 2).copy()
    scaled[:, 1] /= np.float32(levels.scale)
    inputs = source, weights, constant(scaled.view(np.int64).ravel())
    return _changed(x, *inputs, dtype=levels.dtype, rounding=rounding)


def _clipped(x: Node, levels: _Levels, shared: Container[Node]) -> tuple[Rounding, Node]:
    """The rounding to these levels with any clipping at the end of `x`, and what comes before."""
    rounding = levels.rounding
    while x not in shared and (x.op in (_MAXIMUM, _MINIMUM) or x.op is FUNCTIONS["relu"]):
        bound = (
            0 if len(x.inputs) == 1 else scalar(x.inputs[1]) if x.inputs[1].shape == () else None
        )
        if bound is None or np.isnan(bound):
            break
        byte = levels.unsigned(
            np.rint(np.float32(bound) / np.float32(levels.scale)) + levels.zero_point
        )
        byte = min(max(byte, rounding.low), rounding.high)
        rounding = rounding._replace(high=byte) if x.op is _MINIMUM else rounding._replace(low=byte)
        x = x.inputs[0]
    return rounding, x


def _as_table(node: Node, evaluate: Evaluator) -> Node | None:
    """The node as a table, if it is a function of one tensor of bytes."""

    def is_opaque(x: Node) -> bool:
        return x.value is not None or not isinstance(
            x.op, Elementwise | Quantize | Dequantize | Lookup
        )

    def first_bytes(x: Node) -> bool:
        """A quantization of anything else than a table's argument is where the function starts."""
        return is_opaque(x) or (x is not node and isinstance(x.op, Quantize))

    chain: list[Node] = []
    for x in walk([node], first_bytes):
        chain.append(x)
        if len(chain) > 3 * _MAX_TABLE_OPS:
            return None
    sources = [x for x in chain if first_bytes(x) and x.value is None]
    has_scalars = all(x.shape == () for x in chain if x.value is not None)
    if len(sources) != 1 or not is_byte(sources[0].dtype) or not has_scalars:
        return None
    (source,) = sources

    def exactly(x: Node, shared: Container[Node]) -> Node | None:
        """Functions are computed in float64 and rounded, so that no CPU gives other bits."""
        if not isinstance(x.op, Elementwise) or x.dtype != FLOAT:
            return expand_quantization(x, shared)
        wide = x.op(*(constant(one.known(), np.float64) for one in x.inputs))
        with np.errstate(over="ignore"):
            return constant((evaluate(wide) if wide.value is None else wide.value).astype(FLOAT))

    (values,) = rewrite([node], exactly, given={source: constant(_ALL_BITS.view(source.dtype))})
    table = values.known().tobytes()
    changes_nothing = source.dtype == node.dtype and table == _ALL_BITS.tobytes()
    return source if changes_nothing else Lookup(table, node.dtype)(source)


def _fuse_table(node: Node, shared: Container[Node]) -> Node | None:
    if not isinstance(node.op, Lookup):
        return None
    (layer,) = node.inputs
    if layer in shared or not isinstance(layer.op, IntegerLayer):
        return None
    how = layer.op.requantization
    if how.sum or how.table:
        return None
    flip_in, flip_out = (np.uint8(128 * (x.dtype.kind == "i")) for x in (layer, node))
    table = node.op.values.view(np.uint8)[_ALL_BITS ^ flip_in] ^ flip_out
    return _changed(layer, dtype=node.dtype, table=table.tobytes())


def _fuse_sum(node: Node, shared: Container[Node]) -> Node | None:
    """A layer takes in the quantized sum of its own bytes and a residual's."""
    if not (levels := _levels(node, Quantize)):
        return None
    rounding, total = _clipped(node.inputs[0], levels, shared)
    if total.op is not ADD or total in shared or total.shape is None or None in total.shape:
        return None
    for own, other in total.inputs, total.inputs[::-1]:
        first, second = _levels(own, Dequantize), _levels(other, Dequantize)
        if not (first and second) or own in shared or own is other or own.shape != other.shape:
            continue
        layer, residual = own.inputs[0], other.inputs[0]
        is_free = (
            isinstance(layer.op, IntegerLayer) and len(layer.inputs) == 3 and layer not in shared
        )
        if is_free and layer.op.layer.takes_residual and residual.dtype == node.dtype:  # type: ignore[attr-defined]
            terms = ((one.rounding.zero_point, one.scale / levels.scale) for one in (first, second))
            byte_sum = ByteSum(*next(terms), *next(terms), rounding)
            return _changed(layer, *layer.inputs, residual, dtype=node.dtype, sum=byte_sum)
    return None
