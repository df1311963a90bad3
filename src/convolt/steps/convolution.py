"""A convolution between two places, with its weights packed once if they are constants."""

from dataclasses import dataclass

import numpy as np

from convolt import _core
from convolt._core import Function
from convolt.arrays import Array, Shape, dense
from convolt.conv.geometry import Geometry
from convolt.conv.options import NO_ACTIVATION, Activation
from convolt.conv.phases import Reversal
from convolt.conv.plan import native_plan
from convolt.steps import maps
from convolt.steps.place import CHANNELS_LAST, Place
from convolt.steps.recorder import Recorder
from convolt.steps.step import Locate, NativeStep, Summary


@dataclass(eq=False)
class Packing:
    packed: _core.Packed
    nbytes: int
    source: Array
    """Kept alive, because its address is part of the key under which plans share the packing."""


@dataclass(eq=False, kw_only=True)
class ConvolutionStep(NativeStep):
    geometry: Geometry
    activation: Activation
    plan: _core.Plan
    packing: Packing | None
    parameters: tuple[Place, Place] | None
    """The weight and the bias, if they are packed on every run."""
    residual: Place | None

    def add_to(self, program: _core.Program, locate: Locate) -> None:
        weight, bias, residual = (
            place and locate(place) for place in (*(self.parameters or (None, None)), self.residual)
        )
        packed = self.packing.packed if self.packing else None
        x, out = locate(self.reads[0]), locate(self.out)
        program.add_convolution(self.plan, packed, x, weight, bias, residual, out)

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
    recorder: Recorder,
    geometry: Geometry,
    out: Place,
    x: Place,
    weight: Place,
    bias: Place,
    residual: Place | None = None,
    *,
    activation: Activation = NO_ACTIVATION,
    reversal: Reversal | None = None,
) -> None:
    """Computes activation(convolution + bias + residual). Places are (N, C, H, W).

    For one phase of a transposed convolution, `reversal` picks its weights from those given.
    """
    if not out.size:
        return
    if (x.adjacent_axis not in (1, 3) and x.size > 1) or x.stored < x.size:
        x = maps.copied(recorder, x, CHANNELS_LAST)
    bias = bias.broadcast((geometry.filters,))
    constant = weight.buffer.constant is not None and bias.buffer.constant is not None

    def plan_with(fused: Activation) -> _core.Plan:
        return native_plan(
            geometry,
            x.dtype,
            fused,
            packs_each_call=not constant,
            instruction_set=recorder.instruction_set,
            strides=_strides(x) + _strides(out),
            rival_bytes=max(0, recorder.weight_bytes - weight.size * x.dtype.itemsize),
        )

    plan = plan_with(activation)
    late = residual and not (plan.takes_residual and residual.strides == out.strides)
    if late:
        plan = plan_with(NO_ACTIVATION)
    fused = None if late else residual
    parameters = None if constant else _dense_parameters(recorder, geometry, weight, bias, reversal)
    recorder.add(
        ConvolutionStep(
            out=out,
            reads=(x, *(parameters or ()), *([fused] if fused else ())),
            overwrites=(fused,) if fused and plan.adds_in_place else (),
            geometry=geometry,
            activation=NO_ACTIVATION if late else activation,
            plan=plan,
            packing=_shared_packing(recorder, plan, weight, bias, reversal) if constant else None,
            parameters=parameters,
            residual=fused,
        )
    )
    if residual and late:
        activate(recorder, out, activation, (Function.add, 0, 1), out, residual)


def activate(
    recorder: Recorder, out: Place, activation: Activation, sums: maps.Expression, *inputs: Place
) -> None:
    """The end of a convolution as a step of its own."""
    name, parameter = activation
    slope = Place.of(np.array(parameter, out.dtype))
    maps.apply(recorder, out, (Function[name], sums, len(inputs)), *inputs, slope)


def _strides(place: Place) -> Shape:
    """The planner tells a layout by its strides, so an axis of one cell needs a plausible one."""
    _, channels, height, width = place.shape
    image, channel, row, column = place.strides
    channel = channel or 1
    column = column or (channels if channel == 1 else 1)
    row = row or width * column
    return image or height * row, channel, row, column


def _shared_packing(
    recorder: Recorder,
    plan: _core.Plan,
    weight: Place,
    bias: Place,
    reversal: Reversal | None,
) -> Packing:
    source, shifts = weight.values(), dense(bias.values(), bias.dtype)
    identity = source.ctypes.data, weight.shape, weight.strides, reversal, shifts.tobytes()
    packing: Packing | None = recorder.packings.get((plan.packing, identity))
    if packing is None:
        values = dense(reversal.of(source) if reversal else source, weight.dtype)
        packing = Packing(plan.pack(values, shifts), plan.packed_bytes, source)
        recorder.packings[plan.packing, identity] = packing
    return packing


def _dense_parameters(
    recorder: Recorder,
    geometry: Geometry,
    weight: Place,
    bias: Place,
    reversal: Reversal | None,
) -> tuple[Place, Place]:
    if reversal:
        _, channels, filters, groups, rows, columns, _ = geometry
        shape = filters, channels // groups, rows.taps, columns.taps
        given, weight = weight, recorder.scratch(shape, weight.dtype)
        recorder.call(
            "weights", lambda to, values: np.copyto(to, reversal.of(values)), weight, given
        )
    first, second = (
        place
        if place.strides == Place.dense(place.shape, place.dtype).strides
        else maps.copied(recorder, place)
        for place in (weight, bias)
    )
    return first, second
