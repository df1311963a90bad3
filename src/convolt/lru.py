"""The cache that all layers use where `functools.lru_cache` will not do."""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

_Value = TypeVar("_Value")

SharedSizes = Mapping[Hashable, int]
"""The size of each object that an entry keeps alive, and that other entries may hold too."""

# The shapes for which a function or a layer keeps its kernel. Each costs a few KiB, and takes well
# under a millisecond to choose again.
MAX_SHAPES = 256

# A full cache frees this share of its capacity, so that it is not measured for each new entry.
_FREED_SHARE = 0.1
# Another image size may want all weights packed in another way, so a second such entry must fit.
_LARGEST_ENTRIES = 2


class _Entry(Generic[_Value]):
    __slots__ = ("last_use", "shared", "shared_size", "size", "value")

    def __init__(self, value: _Value, size: int, shared: SharedSizes, last_use: int) -> None:
        self.value, self.size, self.shared, self.last_use = value, size, shared, last_use
        self.shared_size = sum(shared.values())


class LruCache(Generic[_Value]):
    """A cache that evicts entries that were not used lately. Any number of threads may use it.

    It evicts the older of two entries that it draws at random. To evict the very oldest would
    drop each entry of a loop just before its turn, as soon as the loop is one entry too long.

    It has no lock, which a fork could leave held. A race at worst evicts a little early or late.

    Args:
        capacity: The limit on the entries' own sizes. By default an entry has size 1.
        min_entries: So many entries may stay, whatever their own sizes.
        shared_capacity: What entries share is counted apart, and each object once. Its limit is
            this, plus twice what the largest entry holds.
    """

    def __init__(self, capacity: int, *, min_entries: int = 1, shared_capacity: int = 0) -> None:
        self._capacity, self._min_entries = capacity, min_entries
        self._shared_capacity = shared_capacity
        self._entries: dict[Hashable, _Entry[_Value]] = {}
        self._clock = itertools.count()
        # What is sure to fit, and the shared objects that this allows for.
        self._room, self._shared_room = capacity, shared_capacity
        self._counted: set[Hashable] = set()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> _Value | None:
        """Returns the value, or None if the key is not in the cache."""
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.last_use = next(self._clock)
        return entry.value

    def put(
        self, key: Hashable, value: _Value, size: int = 1, shared: SharedSizes | None = None
    ) -> None:
        """Stores a value, and evicts others if the cache is then over a limit."""
        entry = self._entries[key] = _Entry(value, size, shared or {}, next(self._clock))
        self._room -= size
        if uncounted := entry.shared.keys() - self._counted:
            self._shared_room -= sum(entry.shared[name] for name in uncounted)
            self._counted |= uncounted
        if self._room < 0 or self._shared_room < 0:
            self._evict()

    def _evict(self) -> None:
        import random  # few programs ever fill a cache, so the others need not load it

        entries = list(self._entries.copy().items())
        sizes: dict[Hashable, int] = {}
        holders: Counter[Hashable] = Counter()
        for _, entry in entries:
            sizes.update(entry.shared)
            holders.update(entry.shared.keys())
        largest = max((entry.shared_size for _, entry in entries), default=0)
        own, shared = sum(entry.size for _, entry in entries), sum(sizes.values())

        shared_limit = self._shared_capacity + _LARGEST_ENTRIES * largest
        own_goal, shared_goal = self._capacity, shared_limit
        if own > self._capacity:
            own_goal -= int(_FREED_SHARE * self._capacity)
        if shared > shared_limit:
            shared_goal -= int(_FREED_SHARE * self._shared_capacity)

        generator = random.Random(next(self._clock))
        # The newest entry is not drawn, so it cannot push out the one that was used just before.
        entries.sort(key=lambda item: item[1].last_use)
        del entries[-1:]
        while entries:
            owns_too_much = own > own_goal and len(entries) >= self._min_entries
            if not owns_too_much and shared <= shared_goal:
                break
            drawn = generator.sample(range(len(entries)), min(len(entries), 2))
            key, entry = entries.pop(min(drawn))
            self._entries.pop(key, None)
            holders.subtract(entry.shared.keys())
            own -= entry.size
            shared -= sum(size for name, size in entry.shared.items() if not holders[name])
        self._room, self._shared_room = self._capacity - own, shared_limit - shared
        self._counted = {name for name, count in holders.items() if count}
