"""Gives each buffer an offset in one arena, so that buffers whose lives do not overlap share it."""

import bisect
import sys
from collections.abc import Sequence

from convolt.backends.cpu.buffers import Buffer, BufferView
from convolt.backends.cpu.instructions import Instruction

_CACHE_LINE = 64


def arrange(instructions: Sequence[Instruction]) -> tuple[dict[Buffer, int], int]:
    """Returns the offsets, and the size of the arena, in bytes."""
    last_use = {
        view.buffer: index
        for index, instruction in enumerate(instructions)
        for view in (*instruction.reads, instruction.out)
    }
    offsets: dict[Buffer, int] = {}
    spans: dict[Buffer, tuple[int, int]] = {}  # of the buffers that are alive
    gaps = _Gaps()
    size = 0
    for index, instruction in enumerate(instructions):
        buffer = instruction.out.buffer
        if buffer.in_arena and buffer not in offsets:
            dying = (old for old in instruction.overwrites if last_use[old.buffer] == index)
            old = next((old for old in dying if _can_replace(instruction, old)), None)
            if old is None:
                spans[buffer] = gaps.take(buffer.nbytes)
            else:
                spans[buffer] = spans.pop(old.buffer)
            offsets[buffer] = spans[buffer][0]
            size = max(size, spans[buffer][1])
        for view in (*instruction.reads, instruction.out):
            if last_use[view.buffer] == index and view.buffer in spans:
                gaps.give_back(*spans.pop(view.buffer))
    return offsets, size


def _can_replace(instruction: Instruction, old: BufferView) -> bool:
    """Whether each output would land on the one element of `old` that it is computed from."""
    out = instruction.out
    has_room = old.buffer.in_arena and old.buffer.nbytes >= out.buffer.nbytes
    has_same_layout = old._replace(buffer=out.buffer) == out
    reads_of_buffer = sum(view.buffer is old.buffer for view in instruction.reads)
    is_read_no_other_way = reads_of_buffer == instruction.overwrites.count(old)
    return has_room and has_same_layout and is_read_no_other_way


class _Gaps:
    """The free parts of the arena. They are few even where thousands of buffers are alive."""

    def __init__(self) -> None:
        self._spans: list[tuple[int, int]] = [(0, sys.maxsize)]
        """Sorted, and never adjacent."""

    def take(self, nbytes: int) -> tuple[int, int]:
        """Low addresses were used last, so they are the likeliest to be in a cache."""
        length = -(-nbytes // _CACHE_LINE) * _CACHE_LINE
        index = next(index for index, (low, high) in enumerate(self._spans) if high - low >= length)
        start, high = self._spans[index]
        if start + length == high:
            del self._spans[index]
        else:
            self._spans[index] = start + length, high
        return start, start + length

    def give_back(self, low: int, high: int) -> None:
        index = bisect.bisect(self._spans, (low, high))
        if self._spans[index][0] == high:
            _, high = self._spans.pop(index)
        if index and self._spans[index - 1][1] == low:
            index -= 1
            low, _ = self._spans.pop(index)
        self._spans.insert(index, (low, high))
