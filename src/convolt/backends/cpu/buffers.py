"""Where a tensor lives. Layout is nothing but strides, so a transpose or a slice moves no data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convolt.arrays import Array, DType, Shape

Order = tuple[int, ...]
"""Axes as they lie in memory, the outermost first."""

CHANNELS_LAST: Order = (0, 2, 3, 1)


@dataclass(eq=False, slots=True)
class Buffer:
    """A constant, an array that comes with each run, or else a part of the run's arena."""

    nbytes: int
    constant: Array | None = None
    slot: int | None = None

    @property
    def in_arena(self) -> bool:
        return self.constant is None and self.slot is None


class BufferView(NamedTuple):
    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    """In elements. Never negative, and zero along an axis of one cell."""
    offset: int = 0

    @classmethod
    def dense(cls, shape: Shape, dtype: DType, order: Order | None = None) -> "BufferView":
        """In a buffer of its own."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis] = step if shape[axis] > 1 else 0
            step *= shape[axis]
        return cls(Buffer(step * dtype.itemsize), dtype, shape, tuple(strides))

    @classmethod
    def of(cls, array: Array) -> "BufferView":
        """A constant, left where it is."""
        if not array.flags.aligned or min(array.strides, default=0) < 0 or not array.size:
            array = array.copy()
        shape = array.shape
        strides = tuple(
            step // array.itemsize if size > 1 else 0
            for size, step in zip(shape, array.strides, strict=True)
        )
        last = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        flat = as_strided(array, (last + 1 if array.size else 0,), (array.itemsize,))
        return cls(Buffer(flat.nbytes, flat), array.dtype, shape, strides)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored(self) -> int:
        """The size without what is only repeated."""
        return math.prod(size for size, step in zip(self.shape, self.strides, strict=True) if step)

    @property
    def order(self) -> Order:
        return tuple(sorted(range(len(self.shape)), key=lambda a: -(self.strides[a] or math.inf)))

    @property
    def adjacent_axis(self) -> int | None:
        """The axis along which elements are neighbours in memory."""
        return self.strides.index(1) if 1 in self.strides else None

    def transpose(self, axes: Sequence[int]) -> "BufferView":
        return self._replace(
            shape=tuple(self.shape[axis] for axis in axes),
            strides=tuple(self.strides[axis] for axis in axes),
        )

    def sliced(self, axis: int, part: slice) -> "BufferView":
        cells = range(self.shape[axis])[part]
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + (cells.start * strides[axis] if cells else 0)
        shape[axis] = len(cells)
        strides[axis] *= cells.step if len(cells) > 1 else 0
        return BufferView(self.buffer, self.dtype, tuple(shape), tuple(strides), offset)

    def broadcast(self, shape: Shape) -> "BufferView":
        return self._replace(
            shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + self.strides
        )

    def reshaped(self, shape: Shape) -> "BufferView | None":
        """The same elements in another shape, unless that needs a copy."""
        if not self.size:
            return self._replace(shape=shape, strides=(0,) * len(shape))
        runs: list[tuple[int, int]] = []  # of evenly spaced elements
        for size, step in zip(self.shape, self.strides, strict=True):
            if runs and runs[-1][1] == size * step:
                runs[-1] = runs[-1][0] * size, step
            elif size > 1:
                runs.append((size, step))
        strides = []
        left = 1
        for size in reversed(shape):
            if size > 1 and left == 1:
                left, step = runs.pop()
            if left % size:
                return None
            strides.append(step if size > 1 else 0)
            if size > 1:
                left, step = left // size, step * size
        return self._replace(shape=shape, strides=tuple(reversed(strides)))

    def values(self) -> Array:
        """Of a constant."""
        assert self.buffer.constant is not None
        return self.array(self.buffer.constant)

    def array(self, memory: Array, start: int = 0) -> Array:
        """The elements, given the array in which the buffer begins at byte `start`."""
        itemsize = self.dtype.itemsize
        strides = [step * itemsize for step in self.strides]
        if self.dtype.hasobject or not self.size:  # NumPy builds neither on a plain buffer
            flat = memory.reshape(-1)[self.offset :] if self.size else np.empty(0, self.dtype)
            return as_strided(flat, self.shape, strides)
        return np.ndarray(self.shape, self.dtype, memory, start + self.offset * itemsize, strides)
