"""PyTorch's two functions, with their arguments."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from convolt.arguments import one_of
from convolt.conv.devices import check_device
from convolt.conv.geometry import Dimension
from convolt.torch import operators
from convolt.torch.running import DTYPES

Numbers = int | Sequence[int]
ALGORITHMS = "auto", "triton"


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Numbers = 1,
    padding: Numbers | str = 0,
    dilation: Numbers = 1,
    groups: int = 1,
    *,
    keeps_weights: bool = False,
    algorithm: str = "auto",
) -> Tensor:
    """`torch.nn.functional.conv2d`, which still serves other devices and dtypes.

    With `keeps_weights`, the packed weight is used again while its values stay the same. With
    `algorithm="triton"`, CUDA tensors go to convolt's kernels instead of cuDNN.
    """
    steps, gaps = _pair(stride, 1), _pair(dilation, 1)
    if steps and gaps and _can_serve(input, weight, bias, groups, algorithm):
        sides = []
        if padding == "same" and steps == [1, 1]:
            axes = map(Dimension.of, (1, 1), weight.shape[2:], steps, gaps, (None, None))
            sides = [side for one in axes for side in (one.before, one.after)]
        elif pads := _pair(0 if padding == "valid" else padding, 0):
            sides = [pads[0], pads[0], pads[1], pads[1]]
        if sides:
            settings = steps, sides, gaps, groups, algorithm == "triton", keeps_weights
            return _batched(operators.convolve, input, weight, bias, *settings)
    return functional.conv2d(input, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Numbers = 1,
    padding: Numbers = 0,
    output_padding: Numbers = 0,
    groups: int = 1,
    dilation: Numbers = 1,
    *,
    keeps_weights: bool = False,
    algorithm: str = "auto",
) -> Tensor:
    """`torch.nn.functional.conv_transpose2d`, in the same way."""
    steps, gaps = _pair(stride, 1), _pair(dilation, 1)
    pads, extra = _pair(padding, 0), _pair(output_padding, 0)
    sound = all((steps, gaps, pads, extra)) and all(
        extra[axis] < max(steps[axis], gaps[axis]) for axis in (0, 1)
    )
    if sound and _can_serve(input, weight, bias, groups, algorithm):
        sides = pads[0], pads[0] - extra[0], pads[1], pads[1] - extra[1]
        settings = steps, sides, gaps, groups, algorithm == "triton", keeps_weights
        return _batched(operators.transpose, input, weight, bias, *settings)
    return functional.conv_transpose2d(
        input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def _pair(value: Any, least: int) -> list[int]:
    """Empty for anything unusual, which PyTorch then serves or refuses in its own words."""
    numbers = list(value) if isinstance(value, tuple | list) else [value]
    sound = all(isinstance(number, int) and least <= number < 2**31 for number in numbers)
    return (numbers * 2)[:2] if sound and len(numbers) in (1, 2) else []


def _can_serve(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, algorithm: str) -> bool:
    if one_of("algorithm", algorithm, ALGORITHMS) == "triton":
        check_device(algorithm, "input", str(x.device))
    elif not getattr(x, "is_cpu", False):
        return False
    tensors = (x, weight) if bias is None else (x, weight, bias)
    return (
        not torch.overrides.has_torch_function(tensors)
        and all(
            isinstance(one, Tensor)
            and one.device == x.device
            and one.dtype == x.dtype
            and one.layout == torch.strided
            for one in tensors
        )
        and x.dtype in DTYPES
        and (x.dim(), weight.dim()) in ((3, 4), (4, 4))
        and (bias is None or bias.dim() == 1)
        and bool(_pair(groups, 1))
        and not torch.is_autocast_enabled(x.device.type)
        # An exported model should need nothing but PyTorch's own operators.
        and not (torch.jit.is_tracing() or torch.compiler.is_exporting())  # type: ignore[attr-defined, no-untyped-call]
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
    )


def _batched(operator: torch._ops.OpOverload, x: Tensor, *arguments: object) -> Tensor:
    y: Tensor = operator(x, *arguments) if x.dim() == 4 else operator(x[None], *arguments)[0]
    return y
