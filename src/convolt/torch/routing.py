"""Decides who computes a convolution: convolt's CPU kernels, its Triton kernels, or PyTorch."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from convolt.conv.devices import check_device
from convolt.torch.formats import Settings, is_predictable
from convolt.torch.running import DTYPES

ALGORITHMS = "auto", "triton"
Kernels = Literal["cpu", "triton", "pytorch"]


class OwnMode(TorchFunctionMode):
    """The base of convolt's own function mode, to tell it from those of tools."""


def choose_kernels(algorithm: str, x: Tensor, weight: Tensor, settings: Settings) -> Kernels:
    """Chooses for one call that `can_serve`, and for its gradients.

    `x` has four or five axes. torch.compile traces this function, perhaps with symbols for sizes.
    """
    if algorithm == "triton":
        check_device(algorithm, "input", str(x.device))
        return "triton" if x.dim() == 4 else "pytorch"
    return "cpu" if x.is_cpu else "pytorch"


def can_serve(rank: int, x: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> bool:
    """Whether convolt can take the call with no difference that a caller or a tool could see."""
    if _is_watched():
        return False
    tensors = (x, weight) if bias is None else (x, weight, bias)
    for tensor in tensors:
        is_plain = type(tensor) is Tensor or type(tensor) is nn.Parameter
        if not is_plain or tensor.layout != torch.strided or tensor.is_nested:
            return False
        if tensor.dtype != x.dtype or tensor.device != x.device:
            return False
    return (
        x.dtype in DTYPES
        and not x.is_meta
        and not torch.is_autocast_enabled(x.device.type)
        and x.dim() in (rank + 1, rank + 2)
        and weight.dim() == rank + 2
        and x.numel() > 0
        and weight.numel() > 0
        and (rank != 2 or is_predictable(x, weight, groups))
    )


def is_recording() -> bool:
    """Whether a model is being traced or exported, and so should need no convolt afterwards."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()  # type: ignore[attr-defined, no-untyped-call]


def _is_watched() -> bool:
    """Whether a tool is active that records, counts or transforms PyTorch's own operators."""
    if is_recording() or torch._C._are_functorch_transforms_active():
        return True
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    if not torch.compiler.is_dynamo_compiling() and torch._C._len_torch_dispatch_stack():
        return True
    # `torch.set_default_device` is a mode too, but has no interest in convolutions.
    modes = _get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    return any(not isinstance(mode, (DeviceContext, OwnMode)) for mode in modes)
