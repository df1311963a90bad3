"""Weights on the device, in the dtype and the order that a kernel reads best."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from convolt.backends.cuda.exchange import signature
from convolt.backends.cuda.problem import Order
from convolt.lru import MAX_SHAPES

Packed = tuple[Tensor, Tensor | None]
"""The weight and the bias."""

Prepared = Callable[[Tensor, "Weights"], Tensor]
"""A convolution of one kind of input. It and the dense result have the caller's order of axes."""


class Weights:
    def __init__(self, weight: Tensor, bias: Tensor | None = None, *, kept: bool = False) -> None:
        """`kept` ones are copied, and each form of them is made only once."""
        self.weight, self.bias, self._is_kept = weight, bias, kept
        self._forms: dict[Hashable, Packed] = {}
        self._calls: dict[Hashable, Prepared] = {}
        if kept:
            self.weight, self.bias = weight.clone(), None if bias is None else bias.clone()
            self._settle()

    def __getstate__(self) -> dict[str, Any]:
        return {"weight": self.weight, "bias": self.bias, "_is_kept": self._is_kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_forms": {}, "_calls": {}}

    def remember(self, x: object, call: Prepared) -> None:
        """Keep a layer's checked call, for later inputs that look like `x`."""
        has_room = self._is_kept and len(self._calls) < MAX_SHAPES
        if has_room and (key := signature(x)):
            self._calls[key] = call

    def repeat(self, x: Any) -> Any:
        """The result of the call remembered for such an `x`, or None if there is none.

        Checking a call again would take longer than a small layer's kernel.
        """
        call = self._calls.get(signature(x))
        return None if call is None else call(x, self)

    def packed(
        self, dtype: torch.dtype, form: Hashable, pack: Callable[[Tensor], Tensor]
    ) -> Packed:
        """`pack` takes the weight in `dtype`, and gives the `form` that is kept under that name."""
        if (found := self._forms.get((dtype, form))) is None:
            bias = self.bias
            if bias is not None and (bias.dtype != dtype or bias.stride() != (1,)):
                bias = bias.to(dtype).contiguous().view(-1)
            found = pack(self.weight if self.weight.dtype == dtype else self.weight.to(dtype)), bias
            self._settle()
            self._forms[dtype, form] = found
        return found

    def _settle(self) -> None:
        """A later call may come on another stream."""
        if self._is_kept and self.weight.is_cuda:
            torch.cuda.current_stream(self.weight.device).synchronize()


def in_order(weight: Tensor, order: Order) -> Tensor:
    if weight.permute(order).is_contiguous():
        return weight
    room = torch.empty_permuted(weight.shape, order, dtype=weight.dtype, device=weight.device)
    return room.copy_(weight)
