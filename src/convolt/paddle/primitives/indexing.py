"""Primitives that pick elements."""

from collections.abc import Sequence

import numpy as np

from convolt.arguments import whole_number
from convolt.errors import ShapeError
from convolt.ir.deferred import deferred
from convolt.ir.node import Node, constant
from convolt.ir.ops import views
from convolt.ir.ops.host_functions import checked_indices
from convolt.ir.ops.indexing import INDEX, ArgSort, Gather, Index
from convolt.ir.shapes import positive_axis, product, replaced
from convolt.paddle.primitives.registry import build_or_defer, partial_sizes, primitive


@primitive
def gather(x: Node, indices: Node, *, axis: int) -> Node:
    """Takes one index, a vector of them, or a column."""

    def build(x: Node, indices: Node) -> Node:
        flat = views.reshape(indices, [-1]) if indices.rank else indices
        return Gather(axis)(x, checked_indices("an index", flat, x.size(axis)))

    if indices.dtype.kind != "i" or partial_sizes(indices)[1:] not in ((), (1,)):
        raise ShapeError(f"the index is {indices}, expected a vector or a column of integers")
    count = [product(partial_sizes(indices))] if indices.rank else []
    return build_or_defer(build, [x, indices], (x.dtype, replaced(partial_sizes(x), axis, *count)))


@primitive
def top_k(x: Node, *, k: int, axis: int, largest: bool) -> Sequence[Node]:
    """Returns the values in order, and their indices."""
    axis = positive_axis(axis, x.rank)
    whole_number("k", k, minimum=1, maximum=partial_sizes(x)[axis] or 2**31)

    def build(x: Node) -> Sequence[Node]:
        whole_number("k", k, minimum=1, maximum=x.size(axis))
        order = ArgSort(axis, largest, k)(x)
        others = tuple(map(constant, np.indices(order.sizes, sparse=True)))
        return [Index()(x, *replaced(others, axis, order)), order]

    sizes = replaced(partial_sizes(x), axis, k)
    return deferred(build, [x], [(x.dtype, sizes), (INDEX, sizes)])
