"""The operators that PyTorch sees. The gradients of each are the other two."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from convolt.ops.convolution import Conv, ConvTranspose, WeightGradient
from convolt.ops.windows import Window
from convolt.torch import on_triton, running

# The padding is top, bottom, left and right. For the transpose it crops, and it may be negative.
_GEOMETRY = "SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups, bool triton"
_LAYER = f"(Tensor x, Tensor weight, Tensor? bias, {_GEOMETRY}, bool keeps_weights) -> Tensor"

_library = torch.library.Library("convolt", "DEF")  # type: ignore[no-untyped-call]
for _schema in (
    f"conv2d{_LAYER}",
    f"conv_transpose2d{_LAYER}",
    # The weight gives only its shape and its memory format.
    f"conv2d_grad_weight(Tensor x, Tensor grad, Tensor weight, {_GEOMETRY}) -> Tensor",
):
    _library.define(_schema, tags=[torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag])  # type: ignore[no-untyped-call]

convolve = torch.ops.convolt.conv2d.default
transpose = torch.ops.convolt.conv_transpose2d.default
weight_gradient = torch.ops.convolt.conv2d_grad_weight.default

_ZEROS = {dtype: torch.zeros((), dtype=dtype, device="cpu") for dtype in running.DTYPES}
_Numbers = Sequence[int]


def _has_channels_last(*tensors: Tensor) -> bool:
    """As in PyTorch, the result has if any input has."""
    return any(x.stride(1) == 1 and x.size(1) > 1 and x.stride(3) != 1 for x in tensors)


def _window(stride: _Numbers, padding: _Numbers, dilation: _Numbers) -> Window:
    top, bottom, left, right = padding
    return Window(
        (stride[0], stride[1]), ((top, bottom), (left, right)), (dilation[0], dilation[1])
    )


def _empty(like: Tensor, shape: _Numbers, channels_last: bool) -> Tensor:
    chosen = torch.channels_last if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=chosen)


def _input_gradient(grad: Tensor, weight: Tensor, x: Tensor, geometry: Sequence[Any]) -> Tensor:
    stride, padding, dilation, *rest = geometry
    axes = map(_window(stride, padding, dilation).dimension, (0, 1), x.shape[2:], weight.shape[2:])
    exact = [side for one in axes for side in one.exact_padding]
    result: Tensor = transpose(grad, weight, None, stride, exact, dilation, *rest, False)
    return result


def _register_layer(name: str, op: type[Conv | ConvTranspose]) -> None:
    def compute(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        *window, groups, triton, keeps_weights = settings
        layer, last = op(_window(*window), groups), _has_channels_last(x, weight)
        if triton:
            return on_triton.run(layer, last, x, weight, bias)
        if not keeps_weights:
            running.forget(weight)
        run = running.run_keeping_weights if keeps_weights else running.run
        shifts = _ZEROS[x.dtype] if bias is None else bias
        return run(layer, last, x, weight, shifts)

    def fake(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        """The sizes may be symbols."""
        window, groups = _window(*settings[:3]), settings[3]
        axes: Any = (0, 1), x.shape[2:], weight.shape[2:]
        if op is Conv:
            sizes = [weight.size(0), *(one.outputs for one in map(window.dimension, *axes))]
        else:
            sizes = [weight.size(1) * groups, *(one.size for one in map(window.yielding, *axes))]
        return _empty(x, [x.size(0), *sizes], _has_channels_last(x, weight))

    def save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.geometry = inputs[3:8]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), geometry = ctx.saved_tensors, ctx.geometry
        rules = (
            lambda: (
                _input_gradient(grad, weight, x, geometry)
                if op is Conv
                else convolve(grad, weight, None, *geometry, False)
            ),
            lambda: weight_gradient(*((x, grad) if op is Conv else (grad, x)), weight, *geometry),
            lambda: grad.sum((0, 2, 3)),
        )
        wanted = zip(rules, ctx.needs_input_grad, strict=False)
        return *(rule() if needed else None for rule, needed in wanted), *[None] * 6  # type: ignore[no-untyped-call]

    _register(name, compute, fake, save, backward)


def _register_weight_gradient() -> None:
    def compute(x: Tensor, grad: Tensor, weight: Tensor, *geometry: Any) -> Tensor:
        op = WeightGradient(_window(*geometry[:3]), geometry[3])
        run = on_triton.run if geometry[4] else running.run
        return run(op, _has_channels_last(weight), x, grad, weight)

    def fake(x: Tensor, grad: Tensor, weight: Tensor, *geometry: Any) -> Tensor:
        return _empty(weight, weight.shape, _has_channels_last(weight))

    def save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.geometry = inputs[3:]

    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        (x, grad), geometry, needed = ctx.saved_tensors, ctx.geometry, ctx.needs_input_grad
        by_input = _input_gradient(grad, outer, x, geometry) if needed[0] else None
        by_grad = convolve(x, outer, None, *geometry, False) if needed[1] else None
        return by_input, by_grad, *[None] * 6

    _register("conv2d_grad_weight", compute, fake, save, backward)


def _register(name: str, compute: Any, fake: Any, save: Any, backward: Any) -> None:
    for device in ("CPU", "CUDA"):
        _library.impl(name, torch.compiler.disable(compute), device)  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"convolt::{name}", fake, lib=_library)
    torch.library.register_autograd(f"convolt::{name}", backward, setup_context=save, lib=_library)


_register_layer("conv2d", Conv)
_register_layer("conv_transpose2d", ConvTranspose)
_register_weight_gradient()
