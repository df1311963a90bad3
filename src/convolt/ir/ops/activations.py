"""Activations that the core lacks, written in other ops."""

import math

from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.normalization import widened

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def selu(x: Node, alpha: float = SELU_ALPHA, scale: float = SELU_SCALE) -> Node:
    return apply("elu", x, alpha) * scale


def softsign(x: Node) -> Node:
    return x / (apply("absolute", x) + 1)


def tanh_gelu(x: Node) -> Node:
    """GELU's usual approximation, in which (1 + tanh(y)) / 2 is sigmoid(2y)."""
    wide = widened(x)
    gate = apply("sigmoid", (wide * wide * 0.044715 + 1) * wide * math.sqrt(8 / math.pi))
    return cast(wide * gate, x.dtype)
