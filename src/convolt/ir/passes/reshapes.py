"""A chain of reshapes and transposes needs at most one copy."""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

from convolt.arrays import Shape
from convolt.ir.node import Node
from convolt.ir.ops.views import Reshaping, Transpose, reshape, transpose

# Earlier parts of a chain were shortened already, so a longer one has parts that do not compose.
_LONGEST_CHAIN = 8


class _Factor(NamedTuple):
    """A piece of one axis of the chain's source."""

    size: int
    stride: int
    """As if the source were in C's order."""


def compose_reshapes(node: Node, _shared: Container[Node]) -> Node | None:
    """A rule that rewrites such a chain as a split of axes, one transpose, and a merge of axes.

    Only the merge can need a copy, whatever the source's layout. All sizes must be known.
    """
    if not isinstance(node.op, Reshaping) or node.value is not None or 0 in node.sizes:
        return None
    chain = [node]
    while isinstance(chain[-1].op, Reshaping | Transpose) and len(chain) <= _LONGEST_CHAIN:
        chain.append(chain[-1].inputs[0])
    source = chain.pop()
    if sum(isinstance(link.op, Reshaping) for link in chain) < 2:
        return None

    axes = _regrouped([_Factor(math.prod(source.sizes), 1)], source.sizes)
    for link in reversed(chain):
        if axes is None:
            return None
        if isinstance(link.op, Transpose):
            axes = [axes[axis] for axis in link.op.axes]
        else:
            axes = _regrouped([factor for axis in axes for factor in axis], link.sizes)
    if axes is None:
        return None
    factors = [factor for axis in axes for factor in axis]
    stored = sorted(factors, key=lambda factor: -factor.stride)
    split = reshape(source, [factor.size for factor in stored])
    return reshape(transpose(split, [stored.index(factor) for factor in factors]), node.sizes)


def _regrouped(factors: Sequence[_Factor], shape: Shape) -> list[list[_Factor]] | None:
    """The factors of each axis of a new shape, or None if an axis would cut one unevenly."""
    waiting = list(reversed(factors))
    axes = []
    for size in shape:
        own = []
        while size > 1:
            factor = waiting.pop()
            if factor.size > size:
                if factor.size % size:
                    return None
                rest = _Factor(factor.size // size, factor.stride)
                waiting.append(rest)
                factor = _Factor(size, rest.size * rest.stride)
            elif size % factor.size:
                return None
            own.append(factor)
            size //= factor.size
        axes.append(own)
    return axes
