"""PyTorch's two functions, with their arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from convolt.arguments import one_of
from convolt.ir.precision import allows_integers
from convolt.torch import operators
from convolt.torch.formats import Settings, is_predictable
from convolt.torch.routing import ALGORITHMS, can_serve, choose_kernels

Numbers = int | Sequence[int]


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
    """Computes `torch.nn.functional.conv2d`, with its arguments, result and errors.

    A call that convolt cannot serve, such as one in bfloat16, goes to PyTorch.

    Args:
        input: The images, as (N, C, H, W), or one image as (C, H, W).
        weight: The filters, as (filters, channels / groups, height, width).
        bias: One value for each filter, or None.
        stride: One number, or one for the rows and one for the columns.
        padding: Zeros on each side, as one number or two. Or "same" or "valid".
        dilation: The distance between taps, as one number or two.
        groups: The number of groups into which the channels and the filters are split.
        keeps_weights: Whether to use the packed weight again while its values stay the same.
        algorithm: "auto", or "triton" to run CUDA tensors on convolt's kernels.

    Returns:
        The result, with the strides that PyTorch would give it.

    Raises:
        ValueError: If the algorithm is unknown, or cannot run on the input's device.
    """
    one_of("algorithm", algorithm, ALGORITHMS)
    arguments: Any = input, weight, bias, stride, padding, dilation, groups
    y = try_conv(2, algorithm, keeps_weights, *arguments)
    return functional.conv2d(*arguments) if y is None else y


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
    """Computes `torch.nn.functional.conv_transpose2d`, with its arguments, result and errors.

    A call that convolt cannot serve, such as one in bfloat16, goes to PyTorch.

    Args:
        input: The images, as (N, C, H, W), or one image as (C, H, W).
        weight: The filters, as (channels, filters / groups, height, width).
        bias: One value for each filter, or None.
        stride: One number, or one for the rows and one for the columns.
        padding: What is cropped from each side of the result, as one number or two.
        output_padding: What is added to the bottom and the right of the result.
        groups: The number of groups into which the channels and the filters are split.
        dilation: The distance between taps, as one number or two.
        keeps_weights: Whether to use the packed weight again while its values stay the same.
        algorithm: "auto", or "triton" to run CUDA tensors on convolt's kernels.

    Returns:
        The result, with the strides that PyTorch would give it.

    Raises:
        ValueError: If the algorithm is unknown, or cannot run on the input's device.
    """
    one_of("algorithm", algorithm, ALGORITHMS)
    arguments = input, weight, bias, stride, padding, output_padding, groups, dilation
    y = try_conv_transpose(2, algorithm, keeps_weights, *arguments)
    return functional.conv_transpose2d(*arguments) if y is None else y


def try_conv(
    rank: int,
    algorithm: str,
    keeps_weights: bool,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Numbers = 1,
    padding: Numbers | str = 0,
    dilation: Numbers = 1,
    groups: int = 1,
) -> Tensor | None:
    """The convolution over `rank` axes, or None if the call is left to PyTorch."""
    if not (_is_count(groups, 1) and can_serve(rank, input, weight, bias, groups)):
        return None
    steps, gaps = _per_axis(stride, rank, 1), _per_axis(dilation, rank, 1)
    if not (steps and gaps):
        return None
    if not isinstance(padding, str):
        pads = _per_axis(padding, rank, 0)
    elif padding == "valid":
        pads = [0] * rank
    elif padding == "same" and steps == [1] * rank:
        totals = [gaps[axis] * (weight.size(2 + axis) - 1) for axis in range(rank)]
        pads = [total // 2 for total in totals]
        if any(total % 2 for total in totals):
            # As PyTorch does, so that a checkpoint finds the same saved tensors on either path.
            input = functional.pad(
                input, [side for total in totals[::-1] for side in (0, total % 2)]
            )
    else:
        return None
    if not pads:
        return None
    settings = Settings(steps, pads, gaps, False, [0] * rank, int(groups))
    return _try_layer(algorithm, keeps_weights, input, weight, bias, settings)


def try_conv_transpose(
    rank: int,
    algorithm: str,
    keeps_weights: bool,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Numbers = 1,
    padding: Numbers = 0,
    output_padding: Numbers = 0,
    groups: int = 1,
    dilation: Numbers = 1,
) -> Tensor | None:
    """The transposed convolution over `rank` axes, or None if the call is left to PyTorch."""
    if not (_is_count(groups, 1) and can_serve(rank, input, weight, bias, groups)):
        return None
    steps, gaps = _per_axis(stride, rank, 1), _per_axis(dilation, rank, 1)
    pads, extra = _per_axis(padding, rank, 0), _per_axis(output_padding, rank, 0)
    if not (steps and gaps and pads and extra):
        return None
    if any(extra[axis] >= max(steps[axis], gaps[axis]) for axis in range(rank)):
        return None
    settings = Settings(steps, pads, gaps, True, extra, int(groups))
    return _try_layer(algorithm, keeps_weights, input, weight, bias, settings)


def _try_layer(
    algorithm: str,
    keeps_weights: bool,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    settings: Settings,
) -> Tensor | None:
    is_batched, is_signal = x.dim() == weight.dim(), weight.dim() == 3
    batch = x if is_batched else x.unsqueeze(0)
    if is_signal:  # as PyTorch does it, so that the result has the same strides
        batch, weight, settings = (
            batch.contiguous().unsqueeze(2),
            weight.unsqueeze(2),
            settings.with_rows(),
        )
        if not is_predictable(batch, weight, settings.groups):
            return None
    kernels = choose_kernels(algorithm, batch, weight, settings)
    if kernels == "pytorch":
        return None
    options = *settings, kernels == "triton", keeps_weights, allows_integers(algorithm)
    y = operators.call(operators.convolve, batch, weight, bias, *options)
    y = y.squeeze(2) if is_signal else y
    return y if is_batched else y.squeeze(0)


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, (int, np.integer)) and bool(least <= value < 2**31)


def _per_axis(value: Any, rank: int, least: int) -> list[int]:
    """Empty for anything unusual, which PyTorch then serves or refuses in its own words."""
    numbers = value if isinstance(value, (tuple, list)) else [value]
    if len(numbers) in (1, rank) and all(_is_count(number, least) for number in numbers):
        return [int(number) for number in numbers] * (rank // len(numbers))
    return []
