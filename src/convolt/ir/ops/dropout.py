"""Dropout, as a function of a key, so that its gradient sees the same mask."""

import numpy as np

from convolt.ir.deferred import deferred
from convolt.ir.node import Node
from convolt.ir.ops.distributions import uniform
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.ops.identity import StopGradient
from convolt.ir.ops.sources import Random
from convolt.ir.ops.views import transpose


def dropout(x: Node, rate: Node | float, key: Node, seed: int = 0) -> Node:
    """Zeroes this share of the elements, and scales the others up. `key` holds whole numbers."""

    def build(like: Node, numbers: Node) -> list[Node]:
        # Drawn with the channels last, as layers store them.
        order = (0, 2, 3, 1) if like.rank == 4 else tuple(range(like.rank))
        shape = tuple(like.sizes[axis] for axis in order)
        draws = Random(uniform, np.dtype(np.float32), shape, seed)(numbers)
        return [transpose(draws, np.argsort(order).tolist())]

    (draws,) = deferred(build, [StopGradient()(x), key], [(np.dtype(np.float32), x.shape)])
    return dropped(x, rate, draws)


def dropped(x: Node, rate: Node | float, draws: Node) -> Node:
    """`draws` are uniform from 0 up to 1, and are broadcast."""
    share = cast(rate, draws.dtype) if isinstance(rate, Node) else rate
    return apply("gate", x / (1 - rate), cast((1 - draws) - share, x.dtype))
