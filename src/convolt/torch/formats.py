"""The memory format that PyTorch's own convolution would give each of its results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from convolt.ir.windows import Window

_rules: Any = torch._C
_BACKENDS = _rules._ConvBackend
# These take one group at a time, and choose the format again from that group's tensors.
_BY_GROUP = _BACKENDS.Slow2d, _BACKENDS.SlowDilated2d, _BACKENDS.SlowTranspose2d


class Settings(NamedTuple):
    """What `torch.convolution` takes after its tensors."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    transposed: bool
    output_padding: Sequence[int]
    groups: int

    def window(self) -> Window:
        """The window in convolt's terms, where output padding is taken off the far sides."""
        pairs = zip(self.padding, self.output_padding, strict=True)
        padding = tuple((side, side - extra) for side, extra in pairs)
        return Window(tuple(self.stride), padding, tuple(self.dilation))

    def with_rows(self) -> "Settings":
        """A signal's settings, for it as an image of one row."""
        stride, padding, dilation, transposed, extra, groups = self
        return Settings(
            [1, *stride], [0, *padding], [1, *dilation], transposed, [0, *extra], groups
        )

    def output_shape(self, x: Tensor, weight: Tensor) -> tuple[int, ...]:
        """The shape of the layer's output. The sizes may be symbols."""
        axes = range(x.dim() - 2), x.shape[2:], weight.shape[2:]
        if self.transposed:
            sizes = [axis.size for axis in map(self.window().dimension_for_outputs, *axes)]
            return x.size(0), weight.size(1) * self.groups, *sizes
        sizes = [axis.outputs for axis in map(self.window().dimension, *axes)]
        return x.size(0), weight.size(0), *sizes


class ChannelsLast(NamedTuple):
    """Whether each result of a layer has its channels last."""

    output: bool
    input_gradient: bool
    weight_gradient: bool


def channels_last(
    x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings
) -> ChannelsLast:
    """Asks PyTorch, which also refuses shapes that do not fit together, in its own words."""
    backend = _rules._select_conv_backend(x, weight, bias, *settings)
    chosen = _rules._conv_determine_backend_memory_format(x, weight, backend)
    is_last = chosen in (torch.channels_last, torch.channels_last_3d)
    if not is_last or backend not in _BY_GROUP:
        return ChannelsLast(is_last, is_last, is_last)

    # The second choice differs only for tensors that fit both formats, through axes of size one.
    weight_is_last = _stays_channels_last(weight)
    is_last = weight_is_last or _stays_channels_last(x)
    groups = settings.groups
    joins_single_elements = groups > 1 and settings.output_shape(x, weight)[1:] == (groups, 1, 1)
    return ChannelsLast(
        output=is_last and not joins_single_elements,
        input_gradient=is_last,
        weight_gradient=is_last if backend == _BACKENDS.SlowDilated2d else weight_is_last,
    )


def is_predictable(x: Tensor, weight: Tensor, groups: int) -> bool:
    """False where one element stands for a whole image or filter, and PyTorch follows no rule."""
    if x.shape[-3:] == (groups, 1, 1):
        return False
    return weight.shape[1:] != (1, 1, 1) or weight.stride() == (1, 1, 1, 1)


def _stays_channels_last(tensor: Tensor) -> bool:
    """Whether PyTorch takes `tensor.contiguous(channels_last)` for a channels-last tensor."""
    is_copied = not tensor.is_contiguous(memory_format=torch.channels_last)
    return is_copied or suggest_memory_format(tensor) == torch.channels_last
