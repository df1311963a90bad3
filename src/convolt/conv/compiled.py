"""The transpose and the weight gradient of whole arrays, lowered exactly as in a graph.

`import convolt` does not load this module, since that would load the compiler.
"""

import functools
import math

import numpy as np

from convolt.arrays import Array, DType
from convolt.backends.cpu.buffers import CHANNELS_FIRST, CHANNELS_LAST, AxisOrder
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.convolution import convolve_transposed, weight_gradient
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.memory import contiguous, has_channels_last, in_memory_order
from convolt.errors import ShapeError
from convolt.ir.geometry import Geometry
from convolt.lru import MAX_SHAPES

_MAX_ELEMENTS = 1 << 55  # the core addresses 2**58 bytes


def run_transpose(
    forward: Geometry, dtype: DType, algorithm: str, x: Array, weight: Array, bias: Array | None
) -> Array:
    """Computes the transpose of a convolution, for arguments that were checked against it."""
    weights_last = has_channels_last(weight)
    compiled, zeros = _compile_transpose(forward, dtype, algorithm, weights_last)
    bias = zeros if bias is None else contiguous(bias, dtype)
    return compiled.run([contiguous(x, dtype), in_memory_order(weight, dtype, weights_last), bias])[
        0
    ]


def run_weight_gradient(
    geometry: Geometry, dtype: DType, algorithm: str, x: Array, grad: Array
) -> Array:
    """Computes the gradient of a convolution's weights, for arguments that were checked."""
    compiled = _compile_weight_gradient(geometry, dtype, algorithm)
    return compiled.run([contiguous(x, dtype), contiguous(grad, dtype)])[0]


@functools.lru_cache(MAX_SHAPES)
def _compile_transpose(
    forward: Geometry, dtype: DType, algorithm: str, weights_last: bool
) -> tuple[CompiledGraph, Array]:
    """The graph of the input, the weight and the bias, and the zeros that stand for no bias."""
    if math.prod(size or 1 for size in forward.input_shape) > _MAX_ELEMENTS:
        raise ShapeError(f"a result of shape {forward.input_shape} is too large to address")
    emitter, order = Emitter(algorithm=algorithm), _order(forward.channels_last)
    x = emitter.input(forward.planar.output_shape, dtype, order)
    weight = emitter.input(forward.weight_shape, dtype, _order(weights_last))
    bias = emitter.input((forward.channels,), dtype)
    out = emitter.result(forward.planar.input_shape, dtype, order)
    convolve_transposed(emitter, forward, out, x, weight, bias)
    emitter.check_algorithm()
    return emitter.finish(), np.zeros(forward.channels, dtype)


@functools.lru_cache(MAX_SHAPES)
def _compile_weight_gradient(geometry: Geometry, dtype: DType, algorithm: str) -> CompiledGraph:
    """The graph from a convolution's input and its result's gradient to its weights'."""
    emitter = Emitter(algorithm=algorithm)
    order = _order(geometry.channels_last)
    x = emitter.input(geometry.planar.input_shape, dtype, order)
    grad = emitter.input(geometry.planar.output_shape, dtype, order)
    weight_gradient(emitter, geometry, emitter.result(geometry.weight_shape, dtype), x, grad)
    emitter.check_algorithm()
    return emitter.finish()


def _order(channels_last: bool) -> AxisOrder:
    return CHANNELS_LAST if channels_last else CHANNELS_FIRST
