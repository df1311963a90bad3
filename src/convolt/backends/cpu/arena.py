"""Gives each buffer an offset in one arena, so that buffers whose lives do not overlap share it."""

import bisect
import sys
from collections.abc import Sequence

from convolt.backends.cpu.buffers import Buffer, BufferView
from convolt.backends.cpu.instructions import Instruction

_CACHE_LINE = 64


def arrange(steps: Sequence[Instruction]) -> tuple[dict[Buffer, int], int]:
    """The offsets, and the size of the arena, in bytes."""
    last_use = {
        place.buffer: index for index, step in enumerate(steps) for place in (*step.reads, step.out)
    }
    offsets: dict[Buffer, int] = {}
    spans: dict[Buffer, tuple[int, int]] = {}  # of the buffers that are alive
    gaps = _Gaps()
    size = 0
    for index, step in enumerate(steps):
        buffer = step.out.buffer
        if buffer.in_arena and buffer not in offsets:
            dying = (old for old in step.overwrites if last_use[old.buffer] == index)
            old = next((old for old in dying if _can_replace(step, old)), None)
            if old is None:
                spans[buffer] = gaps.take(buffer.nbytes)
            else:
                spans[buffer] = spans.pop(old.buffer)
            offsets[buffer] = spans[buffer][0]
            size = max(size, spans[buffer][1])
        for place in (*step.reads, step.out):
            if last_use[place.buffer] == index and place.buffer in spans:
                gaps.give_back(*spans.pop(place.buffer))
    return offsets, size


def _can_replace(step: Instruction, old: BufferView) -> bool:
    """Whether each output cell would land on the one cell of `old` that it is computed from."""
    return (
        old.buffer.in_arena
        and old.buffer.nbytes >= step.out.buffer.nbytes
        and old._replace(buffer=step.out.buffer) == step.out
        and sum(place.buffer is old.buffer for place in step.reads) == step.overwrites.count(old)
    )


class _Gaps:
    """The free parts of the arena. They are few even where thousands of buffers are alive."""

    def __init__(self) -> None:
        self._spans: list[tuple[int, int]] = [(0, sys.maxsize)]
        """Sorted, and never adjacent."""

    def take(self, nbytes: int) -> tuple[int, int]:
        """Low addresses were used last, so they are the likeliest to be in a cache."""
        length = -(-nbytes // _CACHE_LINE) * _CACHE_LINE
        at = next(at for at, (low, high) in enumerate(self._spans) if high - low >= length)
        start, high = self._spans[at]
        if start + length == high:
            del self._spans[at]
        else:
            self._spans[at] = start + length, high
        return start, start + length

    def give_back(self, low: int, high: int) -> None:
        at = bisect.bisect(self._spans, (low, high))
        if self._spans[at][0] == high:
            _, high = self._spans.pop(at)
        if at and self._spans[at - 1][1] == low:
            at -= 1
            low, _ = self._spans.pop(at)
        self._spans.insert(at, (low, high))
