"""A convolution between two places, with its weights packed once if they are constants."""

from dataclasses import dataclass

import numpy as np

from convolt import _core
from convolt._core import Function
from convolt.arrays import Array, Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.instructions import Locate, NativeInstruction, Summary
from convolt.backends.cpu.memory import contiguous
from convolt.conv.options import NO_ACTIVATION, Activation
from convolt.conv.plan import native_problem
from convolt.ir.geometry import Geometry, WeightView


@dataclass(eq=False)
class Packing:
    packed: _core.Packed
    nbytes: int
    source: Array
    """Kept alive, because its address is part of the key under which plans share the packing."""


@dataclass(eq=False, kw_only=True)
class ConvolutionInstruction(NativeInstruction):
    geometry: Geometry
    activation: Activation
    plan: _core.Plan
    packing: Packing | None
    parameters: tuple[BufferView, BufferView] | None
    """The weight and the bias, if they are packed on every run."""
    residual: BufferView | None

    def add_to(self, program: _core.Program, locate: Locate) -> None:
        weight, bias, residual = (
            place and locate(place) for place in (*(self.parameters or (None, None)), self.residual)
        )
        packed = self.packing.packed if self.packing else None
        x, out = locate(self.reads[0]), locate(self.out)
        program.add_convolution(self.plan, packed, x, weight, bias, residual, out)

    def arrays(self) -> list[Array]:
        return super().arrays() + ([self.packing.source] if self.packing else [])

    def summary(self) -> Summary:
        _, channels, filters, groups, rows, columns, _ = self.geometry
        operation = f"conv {rows.taps}x{columns.taps}"
        if rows.stride * columns.stride > 1:
            operation += f"/{max(rows.stride, columns.stride)}"
        operation += ", add" if self.residual else ""
        operation += "" if self.activation == NO_ACTIVATION else f", {self.activation[0]}"
        return Summary(
            self.name,
            operation,
            self.plan.candidates[0][1],
            (self.reads[0].shape,),
            self.out.shape,
            filters * (channels // groups * rows.taps * columns.taps + 1) if self.packing else 0,
            self.geometry.flops,
        )


def convolve(
    emitter: Emitter,
    geometry: Geometry,
    out: BufferView,
    x: BufferView,
    weight: BufferView,
    bias: BufferView,
    residual: BufferView | None = None,
    *,
    activation: Activation = NO_ACTIVATION,
    view: WeightView | None = None,
) -> None:
    """Computes activation(convolution + bias + residual). Places are (N, C, H, W).

    For one phase of a transposed convolution, `view` picks its weights from those given.
    """
    if not out.size:
        return
    x, bias = _readable(emitter, x), bias.broadcast((geometry.filters,))
    constant = weight.buffer.constant is not None and bias.buffer.constant is not None
    view = view or geometry.weight_view(weight.strides)
    other_weight_bytes = max(0, emitter.weight_bytes - weight.size * x.dtype.itemsize)
    weight = weight._replace(offset=weight.offset + view.offset)

    def plan_with(fused: Activation) -> _core.Plan:
        strides = _strides(x) + _strides(out)
        problem = native_problem(
            geometry,
            x.dtype,
            fused,
            strides=strides,
            weights=view,
            other_weight_bytes=other_weight_bytes,
        )
        # FFT would accept a 1x1 kernel or a matrix product, and only add work and rounding.
        is_pointwise = geometry.rows.taps == geometry.columns.taps == 1
        forced = emitter.algorithm != "auto"
        algorithm = "direct" if forced and is_pointwise else emitter.algorithm
        try:
            return _core.Plan(problem, algorithm, not constant, emitter.instruction_set)
        except ValueError:  # it cannot serve this layer; any other fault is raised again
            return _core.Plan(problem, "direct", not constant, emitter.instruction_set)

    plan = plan_with(activation)
    late = residual and not (plan.takes_residual and residual.strides == out.strides)
    if late:
        plan = plan_with(NO_ACTIVATION)
    fused = None if late else residual
    if not constant and bias.strides != (int(bias.size > 1),):
        bias = maps.copied(emitter, bias)
    parameters = None if constant else (weight, bias)
    emitter.add(
        ConvolutionInstruction(
            out=out,
            reads=(x, *(parameters or ()), *([fused] if fused else ())),
            overwrites=(fused,) if fused and plan.adds_in_place else (),
            geometry=geometry,
            activation=NO_ACTIVATION if late else activation,
            plan=plan,
            packing=_shared_packing(emitter, plan, weight, bias) if constant else None,
            parameters=parameters,
            residual=fused,
        )
    )
    if residual and late:
        activate(emitter, out, activation, (Function.add, 0, 1), out, residual)


def activate(
    emitter: Emitter,
    out: BufferView,
    activation: Activation,
    sums: maps.Expression,
    *inputs: BufferView,
) -> None:
    """The end of a convolution as a step of its own."""
    name, parameter = activation
    slope = BufferView.of(np.array(parameter, out.dtype))
    maps.apply(emitter, out, (Function[name], sums, len(inputs)), *inputs, slope)


@dataclass(eq=False, kw_only=True)
class WeightGradientInstruction(NativeInstruction):
    geometry: Geometry
    plan: _core.GradientPlan

    def add_to(self, program: _core.Program, locate: Locate) -> None:
        program.add_weight_gradient(self.plan, *map(locate, (*self.reads, self.out)))

    def summary(self) -> Summary:
        shapes = self._input_shapes(), self.out.shape
        kernel = self.plan.candidates[0][0]
        return Summary(self.name, "weight gradient", kernel, *shapes, flops=self.geometry.flops)


def weight_gradient(
    emitter: Emitter, geometry: Geometry, out: BufferView, x: BufferView, gradient: BufferView
) -> None:
    if not (x.size and gradient.size):
        return maps.copy(emitter, out, BufferView.of(np.zeros((), out.dtype)))
    x, gradient = _readable(emitter, x), _readable(emitter, gradient)
    strides, view = _strides(x) + _strides(gradient), geometry.weight_view(out.strides)
    problem = native_problem(geometry, x.dtype, strides=strides, weights=view)
    plan = _core.GradientPlan(problem, "auto", emitter.instruction_set)
    return emitter.add(
        WeightGradientInstruction(out=out, reads=(x, gradient), geometry=geometry, plan=plan)
    )


def _readable(emitter: Emitter, x: BufferView) -> BufferView:
    if (x.adjacent_axis not in (1, 3) and x.size > 1) or x.stored < x.size:
        return maps.copied(emitter, x, CHANNELS_LAST)
    return x


def _strides(place: BufferView) -> Shape:
    """The planner tells a layout by its strides, so an axis of one cell needs a plausible one."""
    _, channels, height, width = place.shape
    image, channel, row, column = place.strides
    channel = channel or 1
    column = column or (channels if channel == 1 else 1)
    row = row or width * column
    return image or height * row, channel, row, column


def _shared_packing(
    emitter: Emitter, plan: _core.Plan, weight: BufferView, bias: BufferView
) -> Packing:
    assert weight.buffer.constant is not None
    source, shifts = weight.buffer.constant[weight.offset :], contiguous(bias.values(), bias.dtype)
    key = plan.packing, source.ctypes.data, shifts.tobytes()
    packing: Packing | None = emitter.packings.get(key)
    if packing is None:
        packing = Packing(plan.pack(source, shifts), plan.packed_bytes, source)
        emitter.packings[key] = packing
    return packing
