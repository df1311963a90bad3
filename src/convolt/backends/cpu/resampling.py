"""Pooling and resizing, which differ only in the tables that they give one native step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convolt import _core
from convolt.arrays import Array, accumulator_dtype
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.instructions import Locate, NativeInstruction, Summary
from convolt.errors import ShapeError

# Finding, starting and storing an output costs about as much as reading this many taps.
_OUTPUT_TAPS = 4
# Tables are lists for a moment, at about a hundred bytes a tap.
_MAX_TAPS = 1 << 22


def check_taps(outputs: int, taps: int) -> None:
    if outputs * taps > _MAX_TAPS:
        raise ShapeError(
            f"one axis has {outputs:,} outputs of {taps:,} taps, expected at most {_MAX_TAPS:,} "
            "taps in all"
        )


class Taps(NamedTuple):
    """What each output reads along one axis. Both arrays are (outputs, taps)."""

    cells: Array
    weights: Array
    """A tap of weight zero is never read, so its cell may lie outside."""

    @classmethod
    def identity(cls, size: int) -> "Taps":
        return cls(np.arange(size)[:, None], np.ones((size, 1)))

    def transposed(self, size: int) -> "Taps":
        """What each of so many inputs gives to, and so where its gradient comes from."""
        outputs, taps = np.nonzero(self.weights)
        order = np.argsort(self.cells[outputs, taps], kind="stable")
        outputs, taps = outputs[order], taps[order]
        inputs = self.cells[outputs, taps]
        places = np.arange(len(inputs)) - np.searchsorted(inputs, inputs)
        cells, weights = (
            np.zeros((size, places.max(initial=0) + 1), kind) for kind in (int, float)
        )
        cells[inputs, places], weights[inputs, places] = outputs, self.weights[outputs, taps]
        return Taps(cells, weights)

    def table(self) -> tuple[list[int], list[int], list[float]]:
        used = self.weights != 0
        starts = [0, *used.sum(1).cumsum().tolist()]
        return starts, self.cells[used].tolist(), self.weights[used].tolist()


@dataclass(eq=False, kw_only=True)
class _TapsStep(NativeInstruction):
    rows: Taps
    columns: Taps

    def arrays(self) -> list[Array]:
        return [*super().arrays(), *self.rows, *self.columns]


@dataclass(eq=False, kw_only=True)
class ResamplingInstruction(_TapsStep):
    operation: str
    largest: bool

    def add_to(self, program: _core.Program, locate: Locate) -> None:
        x, out = (locate(place.transpose(CHANNELS_LAST)) for place in (*self.reads, self.out))
        images, channels, *_ = self.out.shape
        tables = self.rows.table(), self.columns.table()
        program.add_resampling(images, channels, *tables, x, out, self.largest, None)

    def summary(self) -> Summary:
        return Summary(self.name, self.operation, "resample", self._input_shapes(), self.out.shape)


@dataclass(eq=False, kw_only=True)
class MaxPoolGradientInstruction(_TapsStep):
    def add_to(self, program: _core.Program, locate: Locate) -> None:
        x, grad, out = (locate(one.transpose(CHANNELS_LAST)) for one in (*self.reads, self.out))
        images, channels, height, width = self.out.shape
        tables = self.rows.table(), self.columns.table()
        program.add_resampling(images, channels, *tables, x, grad, True, (out, height, width))

    def summary(self) -> Summary:
        return Summary(self.name, "unpool", "resample", self._input_shapes(), self.out.shape)


def route(
    emitter: Emitter, out: BufferView, x: BufferView, grad: BufferView, rows: Taps, columns: Taps
) -> None:
    """Adds each window's gradient to the first of its largest cells."""
    dtype = accumulator_dtype(x.dtype)

    def suits(place: BufferView) -> bool:
        dense = BufferView.dense(place.shape, dtype, CHANNELS_LAST)
        return (place.dtype, place.strides) == (dtype, dense.strides)

    reads = (
        one if suits(one) else maps.copied(emitter, one, CHANNELS_LAST, dtype) for one in (x, grad)
    )
    target = out if suits(out) else emitter.scratch(out.shape, dtype, CHANNELS_LAST)
    emitter.add(
        MaxPoolGradientInstruction(out=target, reads=tuple(reads), rows=rows, columns=columns)
    )
    maps.copy(emitter, out, target)


def resample(
    emitter: Emitter,
    operation: str,
    out: BufferView,
    x: BufferView,
    rows: Taps,
    columns: Taps,
    *,
    largest: bool = False,
) -> None:
    """The weighted sum of each output's taps, or the largest of them. Places are (N, C, H, W)."""
    dtype = accumulator_dtype(x.dtype)

    def suits(place: BufferView) -> bool:
        return place.dtype == dtype and (place.shape[1] == 1 or place.adjacent_axis == 1)

    def add(to: BufferView, source: BufferView, down: Taps, across: Taps) -> None:
        emitter.add(
            ResamplingInstruction(
                out=to,
                reads=(source,),
                operation=operation,
                rows=down,
                columns=across,
                largest=largest,
            )
        )

    if not suits(x):
        x = maps.copied(emitter, x, CHANNELS_LAST, dtype)
    target = out if suits(out) else emitter.scratch(out.shape, dtype, CHANNELS_LAST)
    height, width = x.shape[2], out.shape[3]
    down, across = (np.count_nonzero(taps.weights) for taps in (rows, columns))
    if height * (across + _OUTPUT_TAPS * width) + down * width < down * across:
        narrowed = emitter.scratch((*x.shape[:3], width), dtype, CHANNELS_LAST)
        add(narrowed, x, Taps.identity(height), columns)
        add(target, narrowed, rows, Taps.identity(width))
    else:
        add(target, x, rows, columns)
    maps.copy(emitter, out, target)
