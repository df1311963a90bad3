"""Pooling and resizing, which differ only in the tables that they give one native instruction."""

from dataclasses import dataclass

import numpy as np

from convolt import _core
from convolt.arrays import Array, accumulator_dtype
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.instructions import Locate, NativeInstruction, Operand, Summary
from convolt.ir.taps import Taps

# Finding, starting and storing an output costs about as much as reading this many taps.
_OUTPUT_TAPS = 4


def _table(taps: Taps) -> tuple[list[int], list[int], list[float]]:
    """Where each output's taps start, and the index and the weight of each tap."""
    used = taps.weights != 0
    starts = [0, *used.sum(1).cumsum().tolist()]
    return starts, taps.indices[used].tolist(), taps.weights[used].tolist()


@dataclass(eq=False, kw_only=True)
class _TapsInstruction(NativeInstruction):
    operation: str
    rows: Taps
    columns: Taps

    def arrays(self) -> list[Array]:
        return [*super().arrays(), *self.rows, *self.columns]

    def summary(self) -> Summary:
        return Summary(self.name, self.operation, "resample", self._input_shapes(), self.out.shape)

    def _operands(self, locate: Locate) -> list[Operand]:
        return [locate(view.transpose(CHANNELS_LAST)) for view in (*self.reads, self.out)]


@dataclass(eq=False, kw_only=True)
class ResampleInstruction(_TapsInstruction):
    """Computes the weighted sum of each output's taps, or their maximum."""

    takes_max: bool

    def to_native(self, locate: Locate) -> _core.ResampleInstruction:
        x, out = self._operands(locate)
        images, channels, *_ = self.out.shape
        return _core.ResampleInstruction(
            images=images,
            channels=channels,
            rows=_table(self.rows),
            columns=_table(self.columns),
            x=x,
            out=out,
            takes_max=self.takes_max,
        )


@dataclass(eq=False, kw_only=True)
class MaxPoolGradientInstruction(_TapsInstruction):
    """Adds each window's gradient to the first of its largest elements."""

    def to_native(self, locate: Locate) -> _core.MaxPoolGradientInstruction:
        x, gradient, out = self._operands(locate)
        images, channels, height, width = self.out.shape
        return _core.MaxPoolGradientInstruction(
            images=images,
            channels=channels,
            height=height,
            width=width,
            rows=_table(self.rows),
            columns=_table(self.columns),
            x=x,
            gradient=gradient,
            out=out,
        )


def max_pool_gradient(
    emitter: Emitter, out: BufferView, x: BufferView, grad: BufferView, rows: Taps, columns: Taps
) -> None:
    """Emits the gradient of max pooling's input. Images have the axes (N, C, H, W)."""
    dtype = accumulator_dtype(x.dtype)

    def suits_kernel(view: BufferView) -> bool:
        dense = BufferView.dense(view.shape, dtype, CHANNELS_LAST)
        return (view.dtype, view.strides) == (dtype, dense.strides)

    reads = tuple(
        view if suits_kernel(view) else maps.copied(emitter, view, CHANNELS_LAST, dtype)
        for view in (x, grad)
    )
    target = out if suits_kernel(out) else emitter.scratch(out.shape, dtype, CHANNELS_LAST)
    emitter.add(
        MaxPoolGradientInstruction(
            out=target, reads=reads, operation="unpool", rows=rows, columns=columns
        )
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
    takes_max: bool = False,
) -> None:
    """Emits the weighted sum of each output's taps, or their maximum, for (N, C, H, W)."""
    dtype = accumulator_dtype(x.dtype)

    def suits_kernel(view: BufferView) -> bool:
        return view.dtype == dtype and (view.shape[1] == 1 or view.adjacent_axis == 1)

    def add(target: BufferView, source: BufferView, down: Taps, across: Taps) -> None:
        emitter.add(
            ResampleInstruction(
                out=target,
                reads=(source,),
                operation=operation,
                rows=down,
                columns=across,
                takes_max=takes_max,
            )
        )

    if not suits_kernel(x):
        x = maps.copied(emitter, x, CHANNELS_LAST, dtype)
    target = out if suits_kernel(out) else emitter.scratch(out.shape, dtype, CHANNELS_LAST)
    height, width = x.shape[2], out.shape[3]
    row_taps, column_taps = (np.count_nonzero(taps.weights) for taps in (rows, columns))
    one_pass_cost = row_taps * column_taps
    two_pass_cost = height * (column_taps + _OUTPUT_TAPS * width) + row_taps * width
    if two_pass_cost < one_pass_cost:
        narrowed = emitter.scratch((*x.shape[:3], width), dtype, CHANNELS_LAST)
        add(narrowed, x, Taps.identity(height), columns)
        add(target, narrowed, rows, Taps.identity(width))
    else:
        add(target, x, rows, columns)
    maps.copy(emitter, out, target)
