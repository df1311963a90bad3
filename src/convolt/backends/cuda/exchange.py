"""Callers' arrays as tensors on the same memory, and back."""

import contextlib
import functools
import sys
from collections.abc import Hashable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from convolt.arrays import Array, Shape
from convolt.backends.cuda.problem import Layout
from convolt.lru import MAX_SHAPES


def _library(array: Any) -> Any:
    """CuPy, NumPy under Triton's interpreter, or None. The caller has imported the one in use."""
    libraries = sys.modules.get("cupy"), np
    return next((one for one in libraries if one and isinstance(array, one.ndarray)), None)


def stand_in(name: str, array: Any) -> Array:
    """A NumPy array of the same shape and dtype, without memory, for the CPU's own checks."""
    if not (isinstance(array, Tensor) or _library(array)):
        raise TypeError(f"{name} is a {type(array).__name__}, expected a PyTorch or CuPy array")
    try:
        return _hollow(tuple(array.shape), array.dtype)
    except TypeError:
        raise TypeError(
            f"{name} has dtype {dtype_name(array.dtype)}, expected float16, float32 or float64"
        ) from None


@functools.lru_cache(4 * MAX_SHAPES)  # a call has up to four arrays
def _hollow(shape: Shape, dtype: object) -> Array:
    element = np.zeros((), dtype_name(dtype))
    return np.lib.stride_tricks.as_strided(element, shape, [0] * len(shape))


def needs_copy(array: Any) -> bool:
    """PyTorch has no negative strides, and the kernels do not see a tensor's pending negation."""
    return array.is_neg() if isinstance(array, Tensor) else min(array.strides) < 0


def signature(x: object) -> Hashable:
    """All that a prepared call depends on, or None if `x` cannot go straight to one."""
    if type(x) is not Tensor or x.is_neg() or not _is_on_current_device(x):
        return None
    return x.shape, x.stride(), x.dtype, x.get_device(), uses_tf32(x.dtype)


def _is_on_current_device(x: Tensor) -> bool:
    return not x.is_cuda or x.get_device() == torch.cuda.current_device()


def tensor_of(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array.detach().resolve_neg()
    # Not through DLPack, in which PyTorch refuses managed memory.
    device = "cpu" if isinstance(array, np.ndarray) else f"cuda:{array.device.id}"
    return torch.as_tensor(array.copy() if needs_copy(array) else array, device=device)


def of_the_kind(array: Any, result: Tensor) -> Array:
    """It is typed as the CPU's results are."""
    return cast(Array, result if isinstance(array, Tensor) else _library(array).from_dlpack(result))


def callers_stream(array: Any) -> contextlib.AbstractContextManager[object]:
    """Makes the array's device current, with the stream that its library would use there."""
    if isinstance(array, np.ndarray):
        return contextlib.nullcontext()
    if isinstance(array, Tensor):
        return torch.cuda.device(array.get_device())  # the CPU's -1 changes nothing
    stack = contextlib.ExitStack()
    stack.enter_context(array.device)
    address, device = _library(array).cuda.get_current_stream().ptr, array.device.id
    stream = (
        torch.cuda.get_stream_from_external(address, device)
        if address
        else torch.cuda.default_stream(device)
    )
    stack.enter_context(torch.cuda.stream(stream))
    return stack


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def uses_tf32(dtype: torch.dtype) -> bool:
    """By the switch of PyTorch's own convolutions, which `cudnn.allow_tf32` sets too."""
    return dtype == torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]


def may_overlap(first: Tensor, second: Tensor) -> bool:
    ends = [one.data_ptr() + Layout.of(one).span * one.element_size() for one in (first, second)]
    return max(first.data_ptr(), second.data_ptr()) < min(ends)
