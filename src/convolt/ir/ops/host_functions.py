"""Python functions as ops, for what is too rare or too odd to have a kernel."""

import functools
from collections.abc import Callable

from convolt.arrays import Array
from convolt.ir.node import Node, Op, TensorType


class HostFunction(Op):
    """The function is pure. It takes arrays, and may raise a ValueError about their values."""

    function: Callable[..., object]
    result: TensorType

    def infer(self, *inputs: Node) -> TensorType:
        return self.result

    def differentiable(self, index: int) -> bool:
        return False

    def compute(self, out: Array, *inputs: Array) -> None:
        out[...] = self.function(*inputs)


def checked_indices(name: str, indices: Node, count: int) -> Node:
    """Passes the indices on, and stops a run in which one is not below `count`."""
    return HostFunction(_range_check(name, count), (indices.dtype, indices.sizes))(indices)


@functools.lru_cache  # equal checks are then one op, which is computed once
def _range_check(name: str, count: int) -> Callable[[Array], Array]:
    def check(indices: Array) -> Array:
        if (wrong := indices[(indices < 0) | (indices >= count)]).size:
            raise ValueError(f"{name} is {wrong[0]}, expected 0 to {count - 1}")
        return indices

    return check
