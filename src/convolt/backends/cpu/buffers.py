"""Where values live. A layout is nothing but strides, so a transpose or a slice moves no data."""

import functools
import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convolt.arrays import Array, DType, Shape
from convolt.ir.strides import reshaped_strides

AxisOrder = tuple[int, ...]
"""Axes as they lie in memory, the outermost first."""

CHANNELS_FIRST: AxisOrder = (0, 1, 2, 3)
CHANNELS_LAST: AxisOrder = (0, 2, 3, 1)


@functools.cache
def channels_last(rank: int) -> AxisOrder:
    """The order with the second of so many axes last."""
    return 0, *range(2, rank), 1


@dataclass(eq=False, slots=True)
class Buffer:
    """A constant, an array that comes with each run, or else a part of the run's arena."""

    nbytes: int
    constant: Array | None = None
    slot: int | None = None
    """Its position among the inputs and results of a run."""
    variable: Hashable = None
    """Names an input that seldom changes. While it is the same array, it has the same values."""

    @property
    def in_arena(self) -> bool:
        return self.constant is None and self.slot is None


class BufferView(NamedTuple):
    """An array's elements within a buffer, whose address is not known until a run."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    """In elements. Never negative, and zero along an axis of one element."""
    offset: int = 0

    @classmethod
    def dense(cls, shape: Shape, dtype: DType, order: AxisOrder | None = None) -> "BufferView":
        """A view that fills a new buffer. The default order is C's."""
        buffer = Buffer(math.prod(shape) * dtype.itemsize)
        return cls(buffer, dtype, shape, _dense_strides(shape, order))

    @classmethod
    def of(cls, array: Array) -> "BufferView":
        """A view of a constant, which is left where it is if the kernels can read it there."""
        if not array.flags.aligned or min(array.strides, default=0) < 0 or not array.size:
            array = array.copy()
        shape, itemsize = array.shape, array.itemsize
        pairs = zip(shape, array.strides, strict=True)
        strides = tuple([stride // itemsize if size > 1 else 0 for size, stride in pairs])
        if array.flags.c_contiguous:
            flat = array.reshape(-1)
        else:
            flat = as_strided(array, (span(shape, strides),), (itemsize,))
        return cls(Buffer(flat.nbytes, flat), array.dtype, shape, strides)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored_size(self) -> int:
        """The number of elements, without those that a stride of zero repeats."""
        return math.prod(itertools.compress(self.shape, self.strides))

    @property
    def is_constant(self) -> bool:
        return self.buffer.constant is not None

    @property
    def order(self) -> AxisOrder:
        """Axes without a stride count as the outermost."""
        return _order(self.strides)

    @property
    def adjacent_axis(self) -> int | None:
        """The axis along which elements are neighbours in memory."""
        return self.strides.index(1) if 1 in self.strides else None

    def strided(self, shape: Shape, strides: Sequence[int]) -> "BufferView":
        """Any view of the buffer that starts at the same element."""
        pairs = zip(shape, strides, strict=True)
        strides = tuple(stride if size > 1 else 0 for size, stride in pairs)
        return self._replace(shape=shape, strides=strides)

    def transpose(self, axes: Sequence[int]) -> "BufferView":
        return self._replace(
            shape=tuple(self.shape[axis] for axis in axes),
            strides=tuple(self.strides[axis] for axis in axes),
        )

    def sliced(self, axis: int, part: slice) -> "BufferView":
        positions = range(self.shape[axis])[part]
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + (positions.start * strides[axis] if positions else 0)
        shape[axis] = len(positions)
        strides[axis] *= positions.step if len(positions) > 1 else 0
        return BufferView(self.buffer, self.dtype, tuple(shape), tuple(strides), offset)

    def broadcast(self, shape: Shape) -> "BufferView":
        if shape == self.shape:
            return self
        new_axes = (0,) * (len(shape) - len(self.shape))
        return BufferView(self.buffer, self.dtype, shape, new_axes + self.strides, self.offset)

    def reshaped(self, shape: Shape) -> "BufferView | None":
        """The same elements in another shape, or None if that needs a copy."""
        if not self.size:
            return self._replace(shape=shape, strides=(0,) * len(shape))
        strides = reshaped_strides(self.shape, self.strides, shape)
        return None if strides is None else self._replace(shape=shape, strides=strides)

    def array(self, memory: Array, start: int = 0) -> Array:
        """The elements, given the array in which the buffer begins at byte `start`."""
        itemsize = self.dtype.itemsize
        strides = [stride * itemsize for stride in self.strides]
        if self.dtype.hasobject or not self.size:  # NumPy builds neither on a plain buffer
            flat = memory.reshape(-1)[self.offset :] if self.size else np.empty(0, self.dtype)
            return as_strided(flat, self.shape, strides)
        return np.ndarray(self.shape, self.dtype, memory, start + self.offset * itemsize, strides)


# The layers of a network have few different shapes among them, so these two are remembered.
@functools.lru_cache(256)
def _dense_strides(shape: Shape, order: AxisOrder | None) -> Shape:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = stride if shape[axis] > 1 else 0
        stride *= shape[axis]
    return tuple(strides)


@functools.lru_cache(256)
def _order(strides: Shape) -> AxisOrder:
    return tuple(sorted(range(len(strides)), key=lambda axis: -(strides[axis] or math.inf)))


def span(shape: Shape, strides: Sequence[int]) -> int:
    """The number of elements in memory from an array's first to its last."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
