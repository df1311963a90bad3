"""Layers with weights: convolution, its transpose, and the matrix product.

Each takes x, a weight, a bias that is a vector or a scalar, and perhaps a residual.
"""

import functools
import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from convolt._core import Function
from convolt.arrays import Shape
from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import CHANNELS_LAST, BufferView, Order
from convolt.backends.cpu.convolution import activate, convolve, weight_gradient
from convolt.backends.cpu.emitter import Emitter
from convolt.conv.options import NO_ACTIVATION, Activation
from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.geometry import Dimension, Geometry, check_input, check_parameters
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.views import along_axis, full_like, reshape, transpose, unbroadcast
from convolt.ir.phases import phases
from convolt.ir.shapes import PartialShape, Size, Sizes
from convolt.ir.windows import Window


@dataclass(frozen=True)
class WeightedOp(Op):
    """activation(x * weight + bias + residual)"""

    activation: Activation = field(default=NO_ACTIVATION, kw_only=True)
    channel_axis: ClassVar[int] = -3
    takes_residual: ClassVar[bool] = True

    def of(self, x: Node, weight: Node, bias: Node | None = None) -> Node:
        if bias is not None:
            shapes.of_rank("bias", bias.shape, 1)
        return self(x, weight, constant(0, x.dtype) if bias is None else bias)

    def infer(self, *inputs: Node) -> TensorType:
        x, weight, bias, *_ = inputs
        dtype = common_dtype(self.name, "f", *inputs)
        shape = self.output_shape(x.shape, weight.shape)
        filters = None if shape is None else shape[self.channel_axis]
        if bias.shape != () and not shapes.compatible(bias.shape, (filters,)):
            raise ShapeError(
                f"bias has shape {shapes.describe(bias.shape)}, expected "
                f"{shapes.describe((filters,))}: one per filter"
            )
        return dtype, shape

    def output_shape(self, x: PartialShape, weight: PartialShape) -> PartialShape:
        raise NotImplementedError

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        assert self.activation == NO_ACTIVATION, "only a plan fuses"
        x, weight, bias = inputs
        if index == 2:
            return reshape(
                unbroadcast(grad, along_axis(bias, self.channel_axis, y.rank)), bias.sizes
            )
        return (self.weight_gradient if index else self.input_gradient)(grad, x, weight)

    def input_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        raise NotImplementedError

    def weight_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        raise NotImplementedError

    def scaled(self, weight: Node, function: Op, factors: Node) -> Node:
        """The weight, with each filter multiplied or divided by its factor."""
        return function(weight, along_axis(factors, 0, weight.rank))

    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        return CHANNELS_LAST


def _check_images(
    x: PartialShape, weight: PartialShape, groups: int, *, transposed: bool
) -> tuple[Sizes, Sizes]:
    x, weight = shapes.of_rank("x", x, 4), shapes.of_rank("weight", weight, 4)
    known = tuple(size for size in weight if size is not None)
    if known == weight:
        check_parameters(known, None, groups, transposed=transposed)
        check_input(x, known, groups, "NCHW", transposed=transposed)
    return x, weight


# Each pass builds a layer again if anything before it has changed. A network has few kinds.
@functools.lru_cache(256)
def _convolved_shape(x: PartialShape, weight: PartialShape, window: Window, groups: int) -> Sizes:
    x, weight = _check_images(x, weight, groups, transposed=False)
    return x[0], weight[0], *map(window.outputs, (0, 1), x[2:], weight[2:])


@dataclass(frozen=True)
class Conv(WeightedOp):
    """The weight is (filters, channels / groups, height, width)."""

    window: Window = field(default_factory=Window)
    groups: int = 1

    def output_shape(self, x: PartialShape, weight: PartialShape) -> PartialShape:
        return _convolved_shape(x, weight, self.window, self.groups)

    def input_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        rows, columns = (
            self.window.dimension(axis, x.size(2 + axis), weight.size(2 + axis)) for axis in (0, 1)
        )
        window = self.window._replace(padding=(rows.exact_padding, columns.exact_padding))
        return ConvTranspose(window, self.groups).of(grad, weight)

    def weight_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        return WeightGradient(self.window, self.groups)(x, grad, weight)

    def geometry(self, x: Shape, weight: Shape) -> Geometry:
        rows, columns = map(self.window.dimension, (0, 1), x[2:], weight[2:])
        return Geometry(x[0], x[1], weight[0], self.groups, rows, columns, True)

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        geometry = self.geometry(inputs[0].shape, inputs[1].shape)
        convolve(emitter, geometry, out, *inputs, activation=self.activation)


@dataclass(frozen=True)
class WeightGradient(Op):
    """Takes a convolution's input, its result's gradient, and its weight for shape and layout."""

    window: Window = field(default_factory=Window)
    groups: int = 1

    @property
    def forward(self) -> Conv:
        return Conv(self.window, self.groups)

    def infer(self, *inputs: Node) -> TensorType:
        x, grad, weight = inputs
        expected = self.forward.output_shape(x.shape, weight.shape)
        if not shapes.compatible(grad.shape, expected):
            raise ShapeError(
                f"the gradient has shape {shapes.describe(grad.shape)}, expected "
                f"{shapes.describe(expected)}"
            )
        return common_dtype("a weight's gradient", "f", *inputs), weight.shape

    def differentiable(self, index: int) -> bool:
        return index < 2

    def gradient(self, index: int, grad: Node, y: Node, *inputs: Node) -> Node:
        x, given, _ = inputs
        return self.forward.of(x, grad) if index else self.forward.input_gradient(given, x, grad)

    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        return inputs[2].order

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        x, grad, _ = inputs
        weight_gradient(emitter, self.forward.geometry(x.shape, out.shape), out, x, grad)


@dataclass(frozen=True)
class ConvTranspose(WeightedOp):
    """The weight is (channels, filters / groups, height, width).

    Padding is in numbers. It crops the result, or extends it where it is negative.
    """

    window: Window = field(default_factory=Window)
    groups: int = 1
    takes_residual: ClassVar[bool] = False

    def output_shape(self, x: PartialShape, weight: PartialShape) -> PartialShape:
        def outputs(axis: int, size: Size, taps: Size) -> Size:
            return (
                None
                if size is None or taps is None
                else self.window.from_outputs(axis, size, taps).size
            )

        x, weight = _check_images(x, weight, self.groups, transposed=True)
        filters = shapes.product([weight[1], self.groups])
        return x[0], filters, *map(outputs, (0, 1), x[2:], weight[2:])

    def input_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        return Conv(self.window, self.groups).of(grad, weight)

    def weight_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        return WeightGradient(self.window, self.groups)(grad, x, weight)

    def scaled(self, weight: Node, function: Op, factors: Node) -> Node:
        _, filters, *taps = weight.sizes
        grouped = reshape(weight, (self.groups, -1, filters, *taps))
        by_group = reshape(factors, (self.groups, 1, filters, 1, 1))
        return reshape(function(grouped, by_group), weight.sizes)

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        x, weight, bias = inputs
        rows, columns = map(self.window.from_outputs, (0, 1), x.shape[2:], weight.shape[2:])
        forward = Geometry(x.shape[0], out.shape[1], x.shape[1], self.groups, rows, columns, True)
        found, reaches_all = phases(forward)
        if not reaches_all:
            shifts = maps.reshaped(emitter, bias, (bias.size, 1, 1))
            activate(emitter, out, self.activation, 0, shifts)
        for phase in found:
            part = out.sliced(2, phase.rows.outputs).sliced(3, phase.columns.outputs)
            convolve(
                emitter,
                phase.geometry,
                part,
                x,
                weight,
                bias,
                activation=self.activation,
                view=phase.weight_view(weight.strides),
            )


def _is_worth_exchanging(pixels: int, weight: BufferView) -> bool:
    """Whether to pack the input in place of a weight that would have to be packed on every run.

    It pays for a weight far larger than the input and the second cache, whose rows can be read
    where they lie, if there are pixels enough to fill a vector. float16 would be rounded twice.
    """
    is_large = weight.size >= 1 << 19 and weight.shape[0] >= 4 * pixels >= 64
    changes = weight.buffer.constant is None
    return changes and is_large and weight.adjacent_axis == 1 and weight.dtype != np.float16


@dataclass(frozen=True)
class Linear(WeightedOp):
    """A 1x1 convolution over the last axis. The weight is (filters, channels)."""

    channel_axis: ClassVar[int] = -1

    def output_shape(self, x: PartialShape, weight: PartialShape) -> PartialShape:
        filters, channels = shapes.of_rank("weight", weight, 2)
        if x is not None and not shapes.compatible(x[-1:], (channels,)):
            raise ShapeError(
                f"shapes {shapes.describe(x)} and {shapes.describe((channels, filters))} cannot "
                "be multiplied as matrices"
            )
        return None if x is None else (*x[:-1], filters)

    def input_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        return self.of(grad, transpose(weight, (1, 0)))

    def weight_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        if 0 in (*x.sizes, *weight.sizes):
            return full_like(weight, 0)
        rows = (
            transpose(reshape(one, (1, 1, -1, one.size(-1))), (0, 3, 1, 2)) for one in (x, grad)
        )
        return reshape(
            WeightGradient()(*rows, reshape(weight, (*weight.sizes, 1, 1))), weight.sizes
        )

    def order(self, shape: Shape, *inputs: BufferView) -> Order | None:
        return None

    def record(self, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
        x, weight, bias, *residual = inputs
        filters, channels = weight.shape
        pixels = math.prod(x.shape[:-1])
        if not channels:
            sums: maps.Expression = (Function.add, 0, 1) if residual else 0
            return activate(emitter, out, self.activation, sums, bias, *residual)

        if _is_worth_exchanging(pixels, weight):
            rows = maps.reshaped(emitter, x, (pixels, channels))
            products = emitter.scratch((filters, pixels), out.dtype)
            Linear().record(emitter, products, weight, rows, BufferView.of(np.zeros((), out.dtype)))
            found = maps.reshaped(emitter, products.transpose((1, 0)), out.shape)
            sums = (Function.add, (Function.add, 0, 1), 2) if residual else (Function.add, 0, 1)
            return activate(emitter, out, self.activation, sums, found, bias, *residual)

        def as_image(place: BufferView) -> BufferView:
            flat = maps.reshaped(emitter, place, (1, 1, pixels, place.shape[-1]))
            return flat.transpose((0, 3, 1, 2))

        direct = out.reshaped((pixels, filters)) is not None
        target = out if direct else emitter.scratch(out.shape, out.dtype)
        row, column = Dimension(1, 1, 1, 1, 0, 0), Dimension(pixels, 1, 1, 1, 0, 0)
        convolve(
            emitter,
            Geometry(1, channels, filters, 1, row, column, True),
            as_image(target),
            as_image(x),
            maps.reshaped(emitter, weight, (filters, channels, 1, 1)),
            bias,
            *map(as_image, residual),
            activation=self.activation,
        )
        return maps.copy(emitter, out, target)
