"""Callers' arrays as tensors on the same memory, and back."""

import contextlib
import functools
import sys
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from convolt.arrays import Array, Shape
from convolt.conv.plan import MOST_PLANS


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
            f"{name} has dtype {array.dtype}, expected float16, float32 or float64"
        ) from None


@functools.lru_cache(4 * MOST_PLANS)  # a call has up to four arrays
def _hollow(shape: Shape, dtype: object) -> Array:
    cell = np.zeros((), str(dtype).removeprefix("torch."))
    return np.lib.stride_tricks.as_strided(cell, shape, [0] * len(shape))


def is_reversed(array: Any) -> bool:
    """PyTorch has no negative strides."""
    return not isinstance(array, Tensor) and min(array.strides) < 0


def tensor_of(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array.detach()
    return torch.from_dlpack(array.copy() if is_reversed(array) else array)  # type: ignore[attr-defined]


def of_the_kind(array: Any, result: Tensor) -> Array:
    """It is typed as the CPU's results are."""
    return cast(Array, result if isinstance(array, Tensor) else _library(array).from_dlpack(result))


def callers_stream(array: Any) -> contextlib.ExitStack:
    """Makes the array's device current, with the stream that its library would use there."""
    stack = contextlib.ExitStack()
    if isinstance(array, Tensor):
        stack.enter_context(torch.cuda.device(array.get_device()))  # the CPU's -1 changes nothing
    elif not isinstance(array, np.ndarray):
        stack.enter_context(array.device)
        address, device = _library(array).cuda.get_current_stream().ptr, array.device.id
        stream = (
            torch.cuda.get_stream_from_external(address, device)
            if address
            else torch.cuda.default_stream(device)
        )
        stack.enter_context(torch.cuda.stream(stream))
    return stack


def span(tensor: Tensor) -> int:
    """The elements from the first to the last."""
    return 1 + sum(
        (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )


def may_overlap(first: Tensor, second: Tensor) -> bool:
    ends = [one.data_ptr() + span(one) * one.element_size() for one in (first, second)]
    return max(first.data_ptr(), second.data_ptr()) < min(ends)
