"""Weights on the device, in the dtype and the order that a kernel reads best."""

import torch
from torch import Tensor

Order = tuple[int, int, int, int]
"""The axes of (filters, channels, height, width) as they lie in memory, the slowest first."""

PLAIN: Order = 0, 1, 2, 3
CHANNELS_LAST: Order = 0, 2, 3, 1
FILTERS_LAST: Order = 1, 2, 3, 0


class Weights:
    def __init__(self, weight: Tensor, bias: Tensor | None = None, *, kept: bool = False) -> None:
        """`kept` ones are copied, and each form of them is made only once."""
        self.weight, self.bias, self._is_kept = weight, bias, kept
        self._forms: dict[tuple[torch.dtype, Order], tuple[Tensor, Tensor | None]] = {}
        if kept:
            self.weight, self.bias = weight.clone(), None if bias is None else bias.clone()
            self._settle()

    def packed(self, dtype: torch.dtype, order: Order) -> tuple[Tensor, Tensor | None]:
        if (form := self._forms.get((dtype, order))) is None:
            weight, bias = self.weight, self.bias
            if weight.dtype != dtype or not weight.permute(order).is_contiguous():
                room = torch.empty_permuted(weight.shape, order, dtype=dtype, device=weight.device)
                weight = room.copy_(weight)
            form = weight, None if bias is None else bias.to(dtype).contiguous().view(-1)
            self._settle()
            self._forms[dtype, order] = form
        return form

    def _settle(self) -> None:
        """A later call may come on another stream."""
        if self._is_kept and self.weight.is_cuda:
            torch.cuda.current_stream(self.weight.device).synchronize()
