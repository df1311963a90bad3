"""Runs one of convolt's ops on the Triton kernels."""

import functools
from typing import Any

import torch
from torch import Tensor

from convolt.arrays import Shape
from convolt.backends.cuda import Weights
from convolt.backends.cuda.choice import implementation
from convolt.backends.cuda.exchange import callers_stream
from convolt.ir.activation import NO_ACTIVATION
from convolt.ir.geometry import Geometry
from convolt.ir.ops.convolution import Conv, ConvTranspose, WeightGradient
from convolt.torch.running import MAX_COMPILED_OPS, checked_shape

Op = Conv | ConvTranspose | WeightGradient


@functools.lru_cache(MAX_COMPILED_OPS)
def _forward(op: Op, channels_last: bool, *shapes: Shape) -> Geometry:
    result = checked_shape(op, shapes)
    x = result if isinstance(op, ConvTranspose) else shapes[0]
    weight = result if isinstance(op, WeightGradient) else shapes[1]
    return op.window.geometry(x, weight, op.groups)._replace(channels_last=channels_last)


def run(op: Op, channels_last: bool, *tensors: Any) -> Tensor:
    """The tensors are the op's inputs, but a bias may be None."""
    shapes = (() if one is None else tuple(one.shape) for one in tensors)
    geometry, kernels = _forward(op, channels_last, *shapes), implementation("triton")
    x, *others = tensors
    with callers_stream(x):
        if isinstance(op, WeightGradient):
            result: Tensor = kernels.weight_gradient(geometry, x, others[0])
        elif isinstance(op, ConvTranspose):
            result = kernels.transpose(geometry, x, Weights(*others))
        else:
            result = kernels.convolve(geometry, x, Weights(*others), NO_ACTIVATION, None)
    return result.contiguous(
        memory_format=torch.channels_last if channels_last else torch.contiguous_format
    )
