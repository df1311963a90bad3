"""How much memory graphs keep alive, and how much a cache of them may hold."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.ir.walk import walk
from convolt.lru import LruCache

Sizes = dict[Hashable, int]
"""The bytes of each object that is kept alive, by its `id`."""

# For instructions: thousands of small compiled graphs, or forty of a deep network's.
OWN_BYTES = 16 << 20
# However deep a network is, a loop over its usual input sizes should not compile again.
MIN_GRAPHS = 32
# Enough to keep the packed weights of the few tilings that different counts of boxes take.
SECTION_GRAPHS = 4
# For constants and packed weights, beyond what the largest compiled graphs need.
SHARED_BYTES = 64 << 20
# A node with its op, its shape and its label, as tracemalloc finds them.
_NODE_BYTES = 400


def graph_cache() -> LruCache[Any]:
    """Returns an empty cache for graphs, bounded by the bytes that they hold."""
    return LruCache(OWN_BYTES, min_entries=MIN_GRAPHS, shared_capacity=SHARED_BYTES)


def section_cache() -> LruCache[Any]:
    """Returns an empty cache for the graphs of one section, whose shapes follow the data."""
    return LruCache(0, min_entries=SECTION_GRAPHS, shared_capacity=SHARED_BYTES)


def array_sizes(arrays: Iterable[Array]) -> Sizes:
    """Returns the arrays' sizes. A view counts as all of the array that it keeps alive."""
    sizes: Sizes = {}
    for array in arrays:
        owner, base = array, array.base
        while base is not None:
            if isinstance(base, np.ndarray):
                owner = base
            base = getattr(base, "base", None)
        sizes[id(owner)] = owner.nbytes
    return sizes


def graph_sizes(owner: object, outputs: Iterable[Node]) -> Sizes:
    """Returns the sizes of a graph's constants, and that of all its nodes under `owner`."""
    nodes = list(walk(outputs))
    constants = array_sizes(node.value for node in nodes if node.value is not None)
    return constants | {id(owner): (1 + len(nodes)) * _NODE_BYTES}
