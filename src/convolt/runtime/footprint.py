"""A cache that is bounded by the memory that its entries hold."""

import itertools
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.ir.walk import walk

_Value = TypeVar("_Value")

Blocks = dict[int, int]
"""The bytes of each object that an entry keeps alive, by its `id`. Entries may share objects."""

# Enough for thousands of small plans, or for hundreds of a deep network's.
SPARE_BYTES = 64 << 20
# Another image size may want all weights packed in another way, so a second such plan must fit.
_LARGEST_ENTRIES = 2
# A full cache frees this share of its spare bytes, so that it is not counted for each new entry.
_FREED_SHARE = 0.1
# A tensor with its op, its shape and its label, as tracemalloc finds them.
_TENSOR_BYTES = 400


@dataclass(slots=True)
class _Entry(Generic[_Value]):
    value: _Value
    blocks: Blocks
    last_use: int


class Cache(Generic[_Value]):
    """Holds `SPARE_BYTES` and twice its largest entry. Any number of threads may use it.

    It has no lock, which a fork could leave held. A race at worst evicts a little early or late.
    """

    def __init__(self) -> None:
        self._entries: dict[object, _Entry[_Value]] = {}
        self._clock = itertools.count()
        self._room = SPARE_BYTES
        """What is sure to fit. New entries are taken to share nothing, until it runs out."""

    def get(self, key: object) -> _Value | None:
        if (entry := self._entries.get(key)) is None:
            return None
        entry.last_use = next(self._clock)
        return entry.value

    def add(self, key: object, value: _Value, blocks: Blocks) -> None:
        self._entries[key] = _Entry(value, blocks, next(self._clock))
        self._room -= sum(blocks.values())
        if self._room < 0:
            self._make_room()

    def _make_room(self) -> None:
        entries = list(self._entries.copy().items())
        sizes = {block: size for _, entry in entries for block, size in entry.blocks.items()}
        holders = Counter(block for _, entry in entries for block in entry.blocks)
        largest = max((sum(entry.blocks.values()) for _, entry in entries), default=0)
        held, limit = sum(sizes.values()), SPARE_BYTES + _LARGEST_ENTRIES * largest
        goal = limit if held <= limit else limit - _FREED_SHARE * SPARE_BYTES
        # The older of two that are drawn. To take the oldest of all would evict each entry of a
        # loop just before its turn, as soon as the loop is one entry too long.
        generator = random.Random(next(self._clock))
        while held > goal and len(entries) > 1:
            drawn = generator.sample(range(len(entries)), 2)
            key, entry = entries.pop(min(drawn, key=lambda at: entries[at][1].last_use))
            self._entries.pop(key, None)
            holders.subtract(entry.blocks.keys())
            held -= sum(size for block, size in entry.blocks.items() if not holders[block])
        self._room = limit - held


def array_blocks(arrays: Iterable[Array]) -> Blocks:
    """A view counts as all of the array that it keeps alive."""
    blocks = {}
    for array in arrays:
        owner, base = array, array.base
        while base is not None:
            if isinstance(base, np.ndarray):
                owner = base
            base = getattr(base, "base", None)
        blocks[id(owner)] = owner.nbytes
    return blocks


def graph_blocks(owner: object, outputs: Iterable[Node]) -> Blocks:
    """The graph's constants, and its tensors as one block of their owner."""
    tensors = list(walk(outputs))
    constants = array_blocks(x.value for x in tensors if x.value is not None)
    return constants | {id(owner): (1 + len(tensors)) * _TENSOR_BYTES}
