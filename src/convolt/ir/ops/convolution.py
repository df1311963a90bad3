"""Ops with weights: convolution, its transpose and the matrix product, and a weight's gradient."""

import functools
from dataclasses import field
from typing import ClassVar

from convolt.errors import ShapeError
from convolt.ir import shapes
from convolt.ir.activation import NO_ACTIVATION, Activation
from convolt.ir.geometry import check_input, check_parameters
from convolt.ir.node import Node, Op, TensorType, common_dtype, constant
from convolt.ir.ops.reduction import sum_to_shape
from convolt.ir.ops.views import along_axis, full_like, reshape, transpose
from convolt.ir.shapes import PartialShape, Size, Sizes
from convolt.ir.windows import Window


class WeightedOp(Op):
    """activation(x * weight + bias + residual), of inputs in that order.

    The bias is a vector or a scalar. Only a pass adds the residual and the activation.
    """

    activation: Activation = field(default=NO_ACTIVATION, kw_only=True)
    channel_axis: ClassVar[int] = 1
    takes_residual: ClassVar[bool] = True

    def of(self, x: Node, weight: Node, bias: Node | None = None) -> Node:
        """The op's result, with a bias that may be left out."""
        if bias is None:
            return self(x, weight, constant(0, x.dtype))
        shapes.of_rank("bias", bias.shape, 1)
        return self(x, weight, bias)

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
        assert self.activation == NO_ACTIVATION, "gradients are taken before any fusion"
        x, weight, bias = inputs
        if index == 0:
            return self.input_gradient(grad, x, weight)
        if index == 1:
            return self.weight_gradient(grad, x, weight)
        along_channels = along_axis(bias, self.channel_axis, y.rank)
        return reshape(sum_to_shape(grad, along_channels.sizes), bias.sizes)

    def input_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        raise NotImplementedError

    def weight_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        raise NotImplementedError

    def scaled(self, weight: Node, function: Op, factors: Node) -> Node:
        """The weight, with each filter multiplied or divided by its factor."""
        return function(weight, along_axis(factors, 0, weight.rank))


def _checked_shapes(
    x: PartialShape, weight: PartialShape, window: Window, groups: int, *, transposed: bool
) -> tuple[Sizes, Sizes]:
    """The shapes of a convolution's input and weight, each with its rank."""
    rank = 2 + window.rank
    x, weight = shapes.of_rank("x", x, rank), shapes.of_rank("weight", weight, rank)
    known = tuple(size for size in weight if size is not None)
    if known == weight:
        check_parameters(known, None, groups, transposed=transposed, rank=window.rank)
        layout = "NC" + "DHW".rjust(window.rank, "D")[-window.rank :]
        check_input(x, known, groups, layout, transposed=transposed)
    return x, weight


# Each pass builds a convolution again if anything before it has changed. A network has few kinds.
@functools.lru_cache(256)
def _convolved_shape(x: PartialShape, weight: PartialShape, window: Window, groups: int) -> Sizes:
    x, weight = _checked_shapes(x, weight, window, groups, transposed=False)
    return x[0], weight[0], *map(window.outputs, range(window.rank), x[2:], weight[2:])


class Conv(WeightedOp):
    """Cross-correlation of (N, C, ...). The weight is (filters, channels / groups, ...)."""

    window: Window = field(default_factory=Window)
    groups: int = 1

    def output_shape(self, x: PartialShape, weight: PartialShape) -> PartialShape:
        return _convolved_shape(x, weight, self.window, self.groups)

    def input_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        padding = tuple(
            self.window.dimension(axis, x.size(2 + axis), weight.size(2 + axis)).exact_padding
            for axis in range(self.window.rank)
        )
        return ConvTranspose(self.window._replace(padding=padding), self.groups).of(grad, weight)

    def weight_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        return WeightGradient(self.window, self.groups)(x, grad, weight)


class WeightGradient(Op):
    """The gradient of a convolution's weight.

    It takes that convolution's input, its result's gradient, and the weight for shape and layout.
    """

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
        x, result_gradient, _ = inputs
        if index == 0:
            return self.forward.input_gradient(result_gradient, x, grad)
        return self.forward.of(x, grad)


class ConvTranspose(WeightedOp):
    """The transposed convolution. The weight is (channels, filters / groups, ...).

    The window's padding is in numbers. It crops the result, or extends it where it is negative.
    """

    window: Window = field(default_factory=Window)
    groups: int = 1
    takes_residual: ClassVar[bool] = False

    def output_shape(self, x: PartialShape, weight: PartialShape) -> PartialShape:
        def output_size(axis: int, size: Size, taps: Size) -> Size:
            if size is None or taps is None:
                return None
            return self.window.dimension_for_outputs(axis, size, taps).size

        x, weight = _checked_shapes(x, weight, self.window, self.groups, transposed=True)
        filters = shapes.product([weight[1], self.groups])
        return x[0], filters, *map(output_size, range(self.window.rank), x[2:], weight[2:])

    def input_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        return Conv(self.window, self.groups).of(grad, weight)

    def weight_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        return WeightGradient(self.window, self.groups)(grad, x, weight)

    def scaled(self, weight: Node, function: Op, factors: Node) -> Node:
        _, filters, *taps = weight.sizes
        grouped = reshape(weight, (self.groups, -1, filters, *taps))
        by_group = reshape(factors, (self.groups, 1, filters, *(1 for _ in taps)))
        return reshape(function(grouped, by_group), weight.sizes)


class Linear(WeightedOp):
    """A matrix product over the last axis. The weight is (filters, channels)."""

    channel_axis: ClassVar[int] = -1

    def output_shape(self, x: PartialShape, weight: PartialShape) -> PartialShape:
        filters, channels = shapes.of_rank("weight", weight, 2)
        if x is None:
            return None
        if not shapes.compatible(x[-1:], (channels,)):
            raise ShapeError(
                f"shapes {shapes.describe(x)} and {shapes.describe((channels, filters))} cannot "
                "be multiplied as matrices"
            )
        return *x[:-1], filters

    def input_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        return self.of(grad, transpose(weight, (1, 0)))

    def weight_gradient(self, grad: Node, x: Node, weight: Node) -> Node:
        if 0 in (*x.sizes, *weight.sizes):
            return full_like(weight, 0)

        def as_image(rows: Node) -> Node:
            return transpose(reshape(rows, (1, 1, -1, rows.size(-1))), (0, 3, 1, 2))

        pointwise = reshape(weight, (*weight.sizes, 1, 1))
        return reshape(WeightGradient()(as_image(x), as_image(grad), pointwise), weight.sizes)
