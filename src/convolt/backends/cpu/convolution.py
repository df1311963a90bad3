"""The instructions of a convolution, of its transpose and of the gradient of its weights."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from convolt import _core
from convolt._core import Function
from convolt.arrays import Array, Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.expressions import Expression
from convolt.backends.cpu.instructions import Locate, NativeInstruction, Summary
from convolt.backends.cpu.packing import Packing, can_stay_packed, shared_packing
from convolt.backends.cpu.problems import convolution_problem
from convolt.ir.activation import NO_ACTIVATION, Activation
from convolt.ir.geometry import Geometry, WeightView
from convolt.ir.ops.quantization import Requantization
from convolt.ir.phases import phases

_Native = TypeVar("_Native")


@dataclass(eq=False, kw_only=True)
class ConvolutionInstruction(NativeInstruction):
    """Computes activation(convolution + bias + residual). It reads its input first."""

    geometry: Geometry
    activation: Activation
    convolution: _core.Convolution
    weight: BufferView
    bias: BufferView
    residual: BufferView | None
    packing: Packing | None
    """None if the weights are packed on every run."""
    packed_index: int | None
    """For variables, the position of their packed weights among those that a run is given."""

    def packed(self, inputs: Sequence[Array] = ()) -> _core.PackedWeights:
        assert self.packing is not None
        return self.packing.packed(self.convolution, self.weight, self.bias, inputs)

    def to_native(self, locate: Locate) -> _core.ConvolutionInstruction:
        weights: Any = self.packed_index
        if self.packing is None:
            weights = locate(self.weight), locate(self.bias)
        elif self.packed_index is None:
            weights = self.packed()
        return _core.ConvolutionInstruction(
            convolution=self.convolution,
            weights=weights,
            x=locate(self.reads[0]),
            out=locate(self.out),
            residual=None if self.residual is None else locate(self.residual),
        )

    def packed_sizes(self) -> dict[Hashable, int]:
        return {id(self.packing): self.packing.nbytes} if self.packing else {}

    def summary(self) -> Summary:
        _, channels, filters, groups, rows, columns, _ = self.geometry
        operation = f"conv {rows.taps}x{columns.taps}"
        if rows.stride * columns.stride > 1:
            operation += f"/{max(rows.stride, columns.stride)}"
        if self.residual:
            operation += ", add"
        if self.activation != NO_ACTIVATION:
            operation += f", {self.activation[0]}"
        if self.weight.dtype.kind != "f":
            operation += f", to {self.out.dtype}"
        parameters = filters * (channels // groups * rows.taps * columns.taps + 1)
        _, kernel, *_ = self.convolution.candidates[0]
        return Summary(
            self.name,
            operation,
            kernel,
            (self.reads[0].shape,),
            self.out.shape,
            parameters if self.packing else 0,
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
    weight_view: WeightView | None = None,
    requantization: Requantization | None = None,
) -> None:
    """Emits activation(convolution + bias + residual). Images have the axes (N, C, H, W).

    For one phase of a transposed convolution, `weight_view` picks its weights from those given.
    A layer of integers has a `requantization`, and its residual has the strides of `out`.
    """
    if not out.size:
        return
    x, bias = x if requantization else _readable(emitter, x), bias.broadcast((geometry.filters,))
    view = weight_view or geometry.weight_view(weight.strides)
    other_weight_bytes = max(0, emitter.weight_bytes - weight.size * weight.dtype.itemsize)
    if view.offset:
        weight = weight._replace(offset=weight.offset + view.offset)
    stays_packed = can_stay_packed(weight, bias)
    strides = _strides(x, geometry), _strides(out, geometry)

    def choose_kernel(fused: Activation) -> _core.Convolution:
        integers = requantization and (weight.dtype, requantization)
        facts = geometry, x.dtype, *strides, view, fused, other_weight_bytes, integers
        if (known := emitter.convolutions.get((facts, stays_packed))) is not None:
            return known
        problem = convolution_problem(*facts)

        def make(algorithm: str) -> _core.Convolution:
            # FFT would accept a 1x1 kernel or a matrix product, and only add work and rounding.
            if algorithm == "fft" and geometry.rows.taps == geometry.columns.taps == 1:
                algorithm = "direct"
            return _core.Convolution(problem, algorithm, not stays_packed, emitter.instruction_set)

        made = emitter.convolutions[facts, stays_packed] = _with_fallback(emitter, make)
        return made

    convolution = choose_kernel(activation)
    can_fuse = not residual or (convolution.takes_residual and residual.strides == out.strides)
    if not can_fuse:
        convolution = choose_kernel(NO_ACTIVATION)
    fused_residual = residual if can_fuse else None
    is_bias_dense = bias.size == 1 or bias.strides == (1,)
    if not stays_packed and not is_bias_dense:
        bias = maps.copied(emitter, bias)

    residuals = (fused_residual,) if fused_residual else ()
    has_variables = stays_packed and not (weight.is_constant and bias.is_constant)
    instruction = ConvolutionInstruction(
        out=out,
        reads=(x, weight, bias, *residuals),
        overwrites=residuals if convolution.adds_in_place else (),
        geometry=geometry,
        activation=activation if can_fuse else NO_ACTIVATION,
        convolution=convolution,
        weight=weight,
        bias=bias,
        residual=fused_residual,
        packing=shared_packing(emitter.packings, convolution, weight, bias)
        if stays_packed
        else None,
        packed_index=len(emitter.packers) if has_variables else None,
    )
    if has_variables:
        emitter.packers.append(instruction.packed)
    emitter.add(instruction)
    if residual and not can_fuse:
        apply_epilogue(emitter, out, activation, out, residual)


def convolve_transposed(
    emitter: Emitter,
    forward: Geometry,
    out: BufferView,
    x: BufferView,
    weight: BufferView,
    bias: BufferView,
    activation: Activation = NO_ACTIVATION,
) -> None:
    """Emits the transpose of the `forward` convolution, as one convolution for each phase."""
    found, reaches_all = phases(forward)
    if not reaches_all:  # an output that no tap reaches holds the bias alone
        apply_epilogue(emitter, out, activation, maps.reshaped(emitter, bias, (bias.size, 1, 1)))
    for phase in found:
        part = out.sliced(2, phase.rows.outputs).sliced(3, phase.columns.outputs)
        view = phase.weight_view(weight.strides)
        convolve(
            emitter, phase.geometry, part, x, weight, bias, activation=activation, weight_view=view
        )


def apply_epilogue(
    emitter: Emitter, out: BufferView, activation: Activation, *terms: BufferView
) -> None:
    """Emits activation(sum of the terms) as an instruction of its own."""
    total: Expression = 0
    for index in range(1, len(terms)):
        total = Function.add, total, index
    name, parameter = activation
    parameter_view = BufferView.of(np.array(parameter, out.dtype))
    maps.apply(emitter, out, (Function[name], total, len(terms)), *terms, parameter_view)


@dataclass(eq=False, kw_only=True)
class WeightGradientInstruction(NativeInstruction):
    """Computes the gradient of the weights, from the input and the result's gradient."""

    geometry: Geometry
    weight_gradient: _core.WeightGradient

    def to_native(self, locate: Locate) -> _core.WeightGradientInstruction:
        x, gradient = map(locate, self.reads)
        return _core.WeightGradientInstruction(
            weight_gradient=self.weight_gradient, x=x, gradient=gradient, out=locate(self.out)
        )

    def summary(self) -> Summary:
        shapes = self._input_shapes(), self.out.shape
        kernel, *_ = self.weight_gradient.candidates[0]
        return Summary(self.name, "weight gradient", kernel, *shapes, flops=self.geometry.flops)


def weight_gradient(
    emitter: Emitter, geometry: Geometry, out: BufferView, x: BufferView, gradient: BufferView
) -> None:
    """Emits the gradient of a convolution's weights. Images have the axes (N, C, H, W)."""
    if not (x.size and gradient.size):
        maps.fill(emitter, out, 0)
        return
    x, gradient = _readable(emitter, x), _readable(emitter, gradient)
    strides = _strides(x, geometry), _strides(gradient, geometry)
    problem = convolution_problem(geometry, x.dtype, *strides, geometry.weight_view(out.strides))
    native = _with_fallback(
        emitter, lambda algorithm: _core.WeightGradient(problem, algorithm, emitter.instruction_set)
    )
    emitter.add(
        WeightGradientInstruction(
            out=out, reads=(x, gradient), geometry=geometry, weight_gradient=native
        )
    )


def _with_fallback(emitter: Emitter, make: Callable[[str], _Native]) -> _Native:
    """What `make` gives for the emitter's algorithm, or else for direct summation."""
    try:
        native = make(emitter.algorithm)
    except ValueError as refusal:
        native = make("direct")  # any fault but the algorithm's is raised again here
        emitter.refusal = str(refusal)
    else:
        emitter.used_algorithm = True
    return native


def _readable(emitter: Emitter, x: BufferView) -> BufferView:
    """The kernels need neighbouring channels or columns, and no stride of zero."""
    has_adjacent_elements = x.adjacent_axis in (1, 3) or x.size == 1
    if has_adjacent_elements and x.stored_size == x.size:
        return x
    return maps.copied(emitter, x, CHANNELS_LAST)


def _strides(view: BufferView, geometry: Geometry) -> Shape:
    """The core tells a layout by its strides, so an axis of one element needs a plausible one."""
    _, channels, height, width = view.shape
    image, channel, row, column = view.strides
    if channels == 1 and geometry.channels_last:
        channel = 1
    column = column or (channels if channel == 1 else 1)
    row = row or width * column
    return image or height * row, channel or height * row, row, column
