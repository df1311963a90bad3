"""Gives each buffer an offset in one arena, so that buffers whose lives do not overlap share it."""

import bisect
from collections.abc import Sequence

from convolt.steps.place import Buffer, Place
from convolt.steps.step import Step

_CACHE_LINE = 64


def arrange(steps: Sequence[Step]) -> tuple[dict[Buffer, int], int]:
    """The offsets, and the size of the arena, in bytes."""
    last_use = {
        place.buffer: index for index, step in enumerate(steps) for place in (*step.reads, step.out)
    }
    offsets: dict[Buffer, int] = {}
    spans: dict[Buffer, tuple[int, int]] = {}  # of the buffers that are alive
    taken: list[tuple[int, int]] = []  # the same, sorted
    size = 0
    for index, step in enumerate(steps):
        buffer = step.out.buffer
        if buffer.in_arena and buffer not in offsets:
            dying = (old for old in step.overwrites if last_use[old.buffer] == index)
            old = next((old for old in dying if _can_replace(step, old)), None)
            if old is None:
                spans[buffer] = _lowest_gap(taken, buffer.nbytes)
                bisect.insort(taken, spans[buffer])
            else:
                spans[buffer] = spans.pop(old.buffer)
            offsets[buffer] = spans[buffer][0]
            size = max(size, spans[buffer][1])
        for place in (*step.reads, step.out):
            if last_use[place.buffer] == index and place.buffer in spans:
                taken.remove(spans.pop(place.buffer))
    return offsets, size


def _can_replace(step: Step, old: Place) -> bool:
    """Whether each output cell would land on the one cell of `old` that it is computed from."""
    return (
        old.buffer.in_arena
        and old.buffer.nbytes >= step.out.buffer.nbytes
        and old._replace(buffer=step.out.buffer) == step.out
        and sum(place.buffer is old.buffer for place in step.reads) == step.overwrites.count(old)
    )


def _lowest_gap(taken: list[tuple[int, int]], nbytes: int) -> tuple[int, int]:
    """Low addresses were used last, so they are the likeliest to be in a cache."""
    length = -(-nbytes // _CACHE_LINE) * _CACHE_LINE
    start = 0
    for low, high in taken:
        if low - start >= length:
            break
        start = high
    return start, start + length
