"""The implementation that calls PyTorch's convolutions, which on a GPU are cuDNN's."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_input, conv2d_weight

from convolt.backends.cuda.problem import CHANNELS_LAST, PLAIN, Layout
from convolt.backends.cuda.weights import Prepared, Weights, in_order
from convolt.ir.activation import DEFAULT_PARAMETERS, Activation
from convolt.ir.geometry import Geometry
from convolt.lru import MAX_SHAPES

_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "none": lambda y: y,
    "relu": torch.relu_,
    "relu6": functools.partial(functional.relu6, inplace=True),
    "leaky_relu": functional.leaky_relu_,
    "sigmoid": torch.sigmoid_,
    "tanh": torch.tanh_,
    "swish": functools.partial(functional.silu, inplace=True),
    "hard_swish": functools.partial(functional.hardswish, inplace=True),
    "mish": functools.partial(functional.mish, inplace=True),
    "gelu": functional.gelu,
    "elu": functional.elu_,
    "softplus": functools.partial(functional.softplus, threshold=40),  # exact in float64 too
}


@functools.lru_cache(MAX_SHAPES)
def _arguments(geometry: Geometry) -> tuple[list[int], Any]:
    """The zeros to add on the left, right, top and bottom, and then PyTorch's own arguments.

    It pads both sides alike, which will do whenever that gives the same number of outputs.
    """
    axes = geometry.rows, geometry.columns
    shared = [one.before * (one._replace(after=one.before).outputs == one.outputs) for one in axes]
    added: list[int] = []
    for one, padding in zip(axes, shared, strict=True):
        added[:0] = [0, 0] if padding else [one.before, one.after]
    strides, dilations = [one.stride for one in axes], [one.dilation for one in axes]
    return added, (strides, shared, dilations, geometry.groups)


def _padded(x: Tensor, added: list[int]) -> Tensor:
    return functional.pad(x, added) if any(added) else x


def _packed(geometry: Geometry, x: Tensor, weights: Weights) -> tuple[Tensor, Tensor | None]:
    order = CHANNELS_LAST if geometry.channels_last else PLAIN
    return weights.packed(x.dtype, order, functools.partial(in_order, order=order))


def describe(geometry: Geometry, dtype: torch.dtype) -> tuple[str, str]:
    return "cudnn", "chosen by PyTorch"


def prepare(geometry: Geometry, x: Layout, dtype: torch.dtype, activation: Activation) -> Prepared:
    def run(images: Tensor, weights: Weights) -> Tensor:
        if images.requires_grad:
            images = images.detach()
        if not geometry.channels_last:
            return convolve(geometry, images, weights, activation, None).contiguous()
        y = convolve(geometry, images.permute(0, 3, 1, 2), weights, activation, None)
        return y.permute(0, 2, 3, 1).contiguous()

    return run


def convolve(
    geometry: Geometry, x: Tensor, weights: Weights, activation: Activation, out: Tensor | None
) -> Tensor:
    if torch.is_autocast_enabled(x.device.type):
        with torch.autocast(x.device.type, enabled=False):
            return convolve(geometry, x, weights, activation, out)
    (added, arguments), (name, parameter) = _arguments(geometry), activation
    y = functional.conv2d(_padded(x, added), *_packed(geometry, x, weights), *arguments)
    return _ACTIVATIONS[name](y, parameter) if name in DEFAULT_PARAMETERS else _ACTIVATIONS[name](y)


def transpose(forward: Geometry, x: Tensor, weights: Weights) -> Tensor:
    (added, arguments), (weight, bias) = _arguments(forward), _packed(forward, x, weights)
    sizes = forward.rows.size + sum(added[2:]), forward.columns.size + sum(added[:2])
    shape = forward.images, forward.channels, *sizes
    y: Tensor = conv2d_input(shape, weight, x, *arguments)  # type: ignore[no-untyped-call]
    y = _padded(y, [-zeros for zeros in added])
    return y if bias is None else y.add_(bias[:, None, None])


def weight_gradient(geometry: Geometry, x: Tensor, grad: Tensor) -> Tensor:
    added, arguments = _arguments(geometry)
    return conv2d_weight(_padded(x, added), geometry.weight_shape, grad, *arguments)  # type: ignore[no-any-return, no-untyped-call]
