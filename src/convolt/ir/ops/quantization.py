"""Quantized tensors: integers that stand for (integer - zero point) * scale."""

from collections.abc import Container
from typing import ClassVar, NamedTuple

import numpy as np

from convolt.arrays import Array, DType
from convolt.ir import shapes
from convolt.ir.node import Cast, Node, Op, TensorType, common_dtype
from convolt.ir.ops.convolution import WeightedOp
from convolt.ir.ops.elementwise import apply, cast, clip, scalar
from convolt.ir.ops.sources import placeholder

FLOAT = np.dtype(np.float32)
BIAS_RECORD = np.dtype([("offset", np.int32), ("scale", np.float32)])
"""What an integer layer has for each filter. A node holds these as int64."""


def is_byte(dtype: DType) -> bool:
    return dtype.char in "bB"


class Narrow(Cast):
    """A cast of whole numbers that fit the dtype."""


class Quantize(Op):
    """Takes floats, a scale and a zero point, which broadcast. It rounds to even and saturates."""

    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        x, scale, zero_point = inputs
        common_dtype("quantizing", "f", x, scale)
        return common_dtype("a zero point", "iu", zero_point), shapes.broadcast(
            *(one.shape for one in inputs)
        )

    def expanded(self, x: Node, scale: Node, zero_point: Node) -> Node:
        """The same in element-wise ops."""
        limits, steps = np.iinfo(zero_point.dtype), apply("rint", x / scale)
        steps = steps if scalar(zero_point) == 0 else steps + cast(zero_point, x.dtype)
        return Narrow(zero_point.dtype)(clip(steps, limits.min, limits.max))


class Dequantize(Op):
    """Takes integers, a scale and a zero point, which broadcast."""

    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        x, scale, zero_point = inputs
        common_dtype("dequantizing", "iu", x, zero_point)
        return common_dtype("a scale", "f", scale), shapes.broadcast(*(one.shape for one in inputs))

    def expanded(self, x: Node, scale: Node, zero_point: Node) -> Node:
        """The same in element-wise ops."""
        steps = cast(x, scale.dtype)
        return (steps if scalar(zero_point) == 0 else steps - cast(zero_point, scale.dtype)) * scale


def expand_quantization(node: Node, _shared: Container[Node]) -> Node | None:
    """A rule that spells these two out."""
    return node.op.expanded(*node.inputs) if isinstance(node.op, Quantize | Dequantize) else None


class Lookup(Op):
    """A function of each byte."""

    table: bytes
    """The bits of the result, by those of the input."""
    dtype: DType

    def infer(self, *inputs: Node) -> TensorType:
        return self.dtype, inputs[0].shape

    @property
    def values(self) -> Array:
        return np.frombuffer(self.table, self.dtype)

    def compute(self, out: Array, x: Array) -> None:
        out[...] = self.values[x.view(np.uint8)]


class Rounding(NamedTuple):
    """From a number of steps to a byte: it is rounded, gets the zero point, and is clipped."""

    zero_point: int = 0
    low: int = 0
    high: int = 255


class ByteSum(NamedTuple):
    """How a layer's bytes and a residual's are added. The scales are in steps of the result."""

    own_zero_point: int
    own_scale: float
    residual_zero_point: int
    residual_scale: float
    rounding: Rounding


class Requantization(NamedTuple):
    """What a layer of integers does besides its products.

    Everything after the sums is in the range of uint8. An int8 is that with its top bit flipped.
    """

    zero_point: int
    """Of the input."""
    largest_sum: int
    """A bound on the magnitude of any sum of one filter's products."""
    dtype: DType
    """Of the result. int32 has the sums with their offsets, and float32 those when scaled."""
    rounding: Rounding = Rounding()
    table: bytes | None = None
    """Maps the rounded bytes to others."""
    sum: ByteSum | None = None


class IntegerLayer(Op):
    """A layer with exact sums.

    It takes uint8, int8 or int16; weights of int8 or int16 without their zero point; a
    `BIAS_RECORD` for each filter; and with `sum`, a residual of the result's dtype.
    """

    layer: WeightedOp
    requantization: Requantization
    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        x, weight = (placeholder(FLOAT, one.shape) for one in inputs[:2])
        return self.requantization.dtype, self.layer.of(x, weight).shape
