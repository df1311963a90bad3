"""The three operators that PyTorch sees. The gradients of each are the other two.

All take the settings of the forward layer, and then whether to run on Triton. Despite their names,
they take volumes too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from convolt.ir.ops.convolution import Conv, ConvTranspose, WeightGradient
from convolt.torch import formats, on_triton, running
from convolt.torch.formats import Settings

_SETTINGS = (
    "SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, "
    "SymInt[] output_padding, SymInt groups, bool triton"
)
_library = torch.library.Library("convolt", "DEF")  # type: ignore[no-untyped-call]
for _schema in (
    f"conv2d(Tensor x, Tensor weight, Tensor? bias, {_SETTINGS}, bool keeps_weights, "
    "bool high=False) -> Tensor",
    # The tensor whose gradient is sought gives only its shape and its memory format.
    f"conv2d_grad_input(Tensor grad, Tensor x, Tensor weight, {_SETTINGS}) -> Tensor",
    f"conv2d_grad_weight(Tensor grad, Tensor x, Tensor weight, {_SETTINGS}) -> Tensor",
):
    _library.define(_schema, tags=[torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag])  # type: ignore[no-untyped-call]

convolve = torch.ops.convolt.conv2d.default
input_gradient = torch.ops.convolt.conv2d_grad_input.default
weight_gradient = torch.ops.convolt.conv2d_grad_weight.default

_ZEROS = {dtype: torch.zeros((), dtype=dtype, device="cpu") for dtype in running.DTYPES}
_Gradients = tuple[Tensor | None, ...]


def call(operator: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """Calls one of the operators, past its autograd wrapper if that would have nothing to do."""
    if torch.is_grad_enabled() or torch.compiler.is_dynamo_compiling():
        return operator(*arguments)
    # The wrapper is written in Python, and its time shows in a small layer.
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    settings, (triton, keeps_weights, *high) = Settings(*options[:6]), options[6:]
    is_last = formats.channels_last(x, weight, bias, settings).output
    op = (ConvTranspose if settings.transposed else Conv)(settings.window(), settings.groups)
    if triton:
        return on_triton.run(op, is_last, x, weight, bias)
    if bias is None:
        bias = _ZEROS[x.dtype]
    if keeps_weights:
        return running.run_keeping_weights(op, is_last, x, weight, bias, is_high=any(high))
    running.forget(weight)
    return running.run(op, is_last, x, weight, bias)


def _input_gradient(grad: Tensor, x: Tensor, weight: Tensor, *options: Any) -> Tensor:
    settings, triton = Settings(*options[:6]), options[6]
    is_last = formats.channels_last(x, weight, None, settings).input_gradient
    window = settings.window()
    op: Conv | ConvTranspose
    if settings.transposed:
        op = Conv(window, settings.groups)
    else:
        axes = map(window.dimension, range(window.rank), x.shape[2:], weight.shape[2:])
        exact = window._replace(padding=tuple(axis.exact_padding for axis in axes))
        op = ConvTranspose(exact, settings.groups)
    if triton:
        return on_triton.run(op, is_last, grad, weight, None)
    return running.run(op, is_last, grad, weight, _ZEROS[x.dtype])


def _weight_gradient(grad: Tensor, x: Tensor, weight: Tensor, *options: Any) -> Tensor:
    settings, triton = Settings(*options[:6]), options[6]
    is_last = formats.channels_last(x, weight, None, settings).weight_gradient
    run = on_triton.run if triton else running.run
    op = WeightGradient(settings.window(), settings.groups)
    if settings.transposed:
        return run(op, is_last, grad, x, weight)
    return run(op, is_last, x, grad, weight)


def _empty(like: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    last = torch.channels_last if like.dim() == 4 else torch.channels_last_3d
    chosen = last if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=chosen)


def _fake_convolve(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    settings = Settings(*options[:6])
    is_last = formats.channels_last(x, weight, bias, settings).output
    return _empty(x, settings.output_shape(x, weight), is_last)


def _fake_input_gradient(grad: Tensor, x: Tensor, weight: Tensor, *options: Any) -> Tensor:
    is_last = formats.channels_last(x, weight, None, Settings(*options[:6])).input_gradient
    return _empty(x, x.shape, is_last)


def _fake_weight_gradient(grad: Tensor, x: Tensor, weight: Tensor, *options: Any) -> Tensor:
    is_last = formats.channels_last(x, weight, None, Settings(*options[:6])).weight_gradient
    return _empty(weight, weight.shape, is_last)


def _is_backward_watched() -> bool:
    """Whether a tool that knows only PyTorch's operators began after the forward pass."""
    if torch.compiler.is_dynamo_compiling():
        return False
    # torch.compile traces the backward pass under "infra" modes, and does know these operators.
    has_tool = any(not mode.is_infra_mode() for mode in _get_current_dispatch_mode_stack())
    return has_tool or torch._C._are_functorch_transforms_active()


def _convolve_backward(ctx: Any, grad: Tensor) -> _Gradients:
    x, weight = ctx.saved_tensors
    needed = ctx.needs_input_grad[:3]
    if _is_backward_watched():
        bias_shape, settings = [grad.size(1)], ctx.options[:6]
        found = torch.ops.aten.convolution_backward(grad, x, weight, bias_shape, *settings, needed)
        gradients = [one if wanted else None for one, wanted in zip(found, needed, strict=True)]
        return *gradients, *[None] * 9
    by_input = call(input_gradient, grad, x, weight, *ctx.options) if needed[0] else None
    by_weight = call(weight_gradient, grad, x, weight, *ctx.options) if needed[1] else None
    by_bias = grad.sum((0, *range(2, grad.dim()))) if needed[2] else None
    return by_input, by_weight, by_bias, *[None] * 9


def _input_gradient_backward(ctx: Any, outer: Tensor) -> _Gradients:
    (grad, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
    by_grad = convolve(outer, weight, None, *ctx.options, False) if needed[0] else None
    by_weight = weight_gradient(grad, outer, weight, *ctx.options) if needed[2] else None
    return by_grad, None, by_weight, *[None] * 7


def _weight_gradient_backward(ctx: Any, outer: Tensor) -> _Gradients:
    (grad, x), needed = ctx.saved_tensors, ctx.needs_input_grad
    by_grad = convolve(x, outer, None, *ctx.options, False) if needed[0] else None
    by_input = input_gradient(grad, x, outer, *ctx.options) if needed[1] else None
    return by_grad, by_input, None, *[None] * 7


def _register(operator: Any, compute: Any, fake: Any, backward: Any, saved: Sequence[int]) -> None:
    """`saved` are the positions of the tensors that `backward` reads."""

    def save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.save_for_backward(*(inputs[position] for position in saved))
        ctx.options = inputs[3:10]

    for device in ("CPU", "CUDA"):
        _library.impl(operator, torch.compiler.disable(compute), device)  # type: ignore[no-untyped-call]
    torch.library.register_fake(operator, fake, lib=_library)
    torch.library.register_autograd(operator, backward, setup_context=save, lib=_library)


_register(convolve, _convolve, _fake_convolve, _convolve_backward, (0, 1))
_register(input_gradient, _input_gradient, _fake_input_gradient, _input_gradient_backward, (0, 2))
_register(
    weight_gradient, _weight_gradient, _fake_weight_gradient, _weight_gradient_backward, (0, 1)
)
