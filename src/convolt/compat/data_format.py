"""Images in a caller's layout. A transpose moves no data, so both layouts cost the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.arguments import one_of, parse_pair
from convolt.arrays import Pair
from convolt.ir.node import Node
from convolt.ir.ops.views import transpose
from convolt.ir.shapes import of_rank

_AXES = {"NHWC": ((0, 3, 1, 2), (0, 2, 3, 1)), "NCHW": ((0, 1, 2, 3), (0, 1, 2, 3))}


class Layout:
    """Inward is to the engine's (N, C, H, W)."""

    def __init__(self, data_format: str) -> None:
        self._inward, self._outward = _AXES[one_of("data_format", data_format, _AXES)]
        self.channel_axis = self._inward[1]

    def inward(self, items: Any) -> tuple[Any, ...]:
        return tuple(items[axis] for axis in self._inward)

    def outward(self, items: Any) -> tuple[Any, ...]:
        return tuple(items[axis] for axis in self._outward)

    def around(self, build: Callable[..., Node], x: Node, *others: Node) -> Node:
        """build(x, *others), which takes `x` and gives its result in the engine's order."""
        of_rank("the input", x.shape, 4)
        return transpose(build(transpose(x, self._inward), *others), self._outward)

    def padding(self, pairs: Any) -> tuple[Pair, Pair]:
        """From a pair for each of the four axes."""
        if np.array(pairs, object).shape != (4, 2) or np.any(self.inward(pairs)[:2]):
            raise ValueError(
                f"padding is {pairs!r}, expected four pairs, and 0 for the batch and the channels"
            )
        rows, columns = (parse_pair("padding", pair, minimum=0) for pair in self.inward(pairs)[2:])
        return rows, columns
