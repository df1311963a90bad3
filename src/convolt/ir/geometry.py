"""Shapes and options, checked against each other. Every backend starts from a `Geometry`."""

import math
from typing import NamedTuple

from convolt.arrays import Pair, Shape
from convolt.errors import ShapeError
from convolt.ir.activation import Activation

CPU_ALGORITHMS = ("auto", "direct", "winograd", "fft")
GPU_ALGORITHMS = ("triton", "cudnn")


class Options(NamedTuple):
    """The options of a convolution, checked and in one spelling."""

    stride: Pair
    padding: tuple[Pair, Pair] | None
    """None is "same", which depends on the image."""
    dilation: Pair
    groups: int
    layout: str
    activation: Activation
    algorithm: str


class Dimension(NamedTuple):
    """A convolution's geometry along one axis. `before` and `after` are the padding."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @classmethod
    def of(cls, size: int, taps: int, stride: int, dilation: int, pads: Pair | None) -> "Dimension":
        """Without `pads` it follows TensorFlow's "same": the odd element of padding goes last."""
        if pads is not None:
            return cls(size, taps, stride, dilation, *pads)
        bare = cls(size, taps, stride, dilation, 0, 0)
        total = max((size - 1) // stride * stride + bare.reach - size, 0)
        return bare._replace(before=total // 2, after=total - total // 2)

    @classmethod
    def from_outputs(
        cls, outputs: int, taps: int, stride: int, dilation: int, pads: Pair | None, extra: int = 0
    ) -> "Dimension":
        """The axis with so many outputs, and `extra` elements at its end that none reads."""
        if pads is None:
            return cls.of(outputs * stride, taps, stride, dilation, None)
        bare = cls(0, taps, stride, dilation, pads[0], pads[1] - extra)
        size = (outputs - 1) * stride + bare.reach - bare.padded
        if size < 1:
            raise ShapeError(
                f"padding is {pads}, expected less than {size + sum(pads)} in all, the size of the "
                "transposed convolution's result before it is cropped"
            )
        return bare._replace(size=size)

    @property
    def reach(self) -> int:
        """The elements from the first tap to the last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def outputs(self) -> int:
        return (self.padded - self.reach) // self.stride + 1

    @property
    def exact_padding(self) -> Pair:
        """The padding, less the elements at the end that no output reads. It may be negative."""
        return self.before, self.after - (self.padded - self.reach) % self.stride


class WeightView(NamedTuple):
    """Where a convolution finds its weights in an array. All is in elements."""

    strides: Shape
    """Of the groups, the filters in a group, the channels, the rows and the columns."""
    offset: int = 0
    reverses_taps: bool = False


class Geometry(NamedTuple):
    """All sizes of a two-dimensional convolution."""

    images: int
    channels: int
    filters: int
    groups: int
    rows: Dimension
    columns: Dimension
    channels_last: bool

    @property
    def planar(self) -> "Geometry":
        """The same convolution in NCHW."""
        return self._replace(channels_last=False)

    @property
    def input_shape(self) -> Shape:
        return self._shape(self.channels, self.rows.size, self.columns.size)

    @property
    def padded_shape(self) -> Shape:
        """Of the input with its padding."""
        return self._shape(self.channels, self.rows.padded, self.columns.padded)

    @property
    def output_shape(self) -> Shape:
        return self._shape(self.filters, self.rows.outputs, self.columns.outputs)

    @property
    def weight_shape(self) -> Shape:
        return self.filters, self.channels // self.groups, self.rows.taps, self.columns.taps

    @property
    def input_strides(self) -> Shape:
        """In elements, and in NCHW order whatever the layout."""
        return self._strides(self.channels, self.rows.size, self.columns.size)

    @property
    def output_strides(self) -> Shape:
        return self._strides(self.filters, self.rows.outputs, self.columns.outputs)

    @property
    def flops(self) -> int:
        """The multiplications and additions of direct summation."""
        return 2 * math.prod(self.output_shape) * math.prod(self.weight_shape[1:])

    def weight_strides(self, channels_last: bool) -> Shape:
        """The strides of dense weights, which PyTorch may store with the channels last."""
        return self._replace(channels_last=channels_last)._strides(*self.weight_shape[1:])

    def weight_view(self, strides: Shape) -> "WeightView":
        return WeightView((self.filters // self.groups * strides[0], *strides))

    def _shape(self, channels: int, height: int, width: int) -> Shape:
        if self.channels_last:
            return self.images, height, width, channels
        return self.images, channels, height, width

    def _strides(self, channels: int, height: int, width: int) -> Shape:
        if self.channels_last:
            return height * width * channels, 1, width * channels, channels
        return channels * height * width, height * width, width, 1


def check_parameters(
    weight_shape: Shape,
    bias_shape: Shape | None,
    groups: int,
    *,
    transposed: bool = False,
    rank: int = 2,
) -> None:
    """Raises ShapeError unless these are a weight and its bias, for `rank` spatial axes."""
    first, second = ("channels", "filters") if transposed else ("filters", "channels")
    if len(weight_shape) != 2 + rank or 0 in weight_shape:
        taps = ", ".join(("depth", "height", "width")[-rank:])
        raise ShapeError(
            f"weight has shape {weight_shape}, expected {_spelled(2 + rank)} positive sizes: "
            f"({first}, {second} per group, {taps})"
        )
    if weight_shape[0] % groups:
        raise ShapeError(
            f"groups is {groups}, expected a divisor of weight's {weight_shape[0]} {first}"
        )
    filters = weight_shape[1] * groups if transposed else weight_shape[0]
    if bias_shape not in (None, (filters,), (filters, 1)):
        raise ShapeError(f"bias has shape {bias_shape}, expected ({filters},): one per filter")


def check_input(
    input_shape: tuple[int | None, ...],
    weight_shape: Shape,
    groups: int,
    layout: str,
    *,
    transposed: bool = False,
) -> None:
    """Raises ShapeError unless an input fits the weight. Sizes that are not known yet are None."""
    if len(input_shape) != len(layout):
        raise ShapeError(
            f"x has shape {input_shape}, expected {_spelled(len(layout))} axes: "
            f"({', '.join(layout)})"
        )
    channels = input_shape[layout.index("C")]
    expected = weight_shape[0] if transposed else weight_shape[1] * groups
    if channels not in (expected, None):
        raise ShapeError(
            f"x has shape {input_shape}, with {channels} channels in layout {layout}; expected "
            f"{expected}, for weight of shape {weight_shape} and groups={groups}"
        )
    if any(size == 0 for size, axis in zip(input_shape, layout, strict=True) if axis not in "NC"):
        raise ShapeError(f"x has shape {input_shape}, expected at least one row and one column")


def _spelled(count: int) -> str:
    return {3: "three", 4: "four", 5: "five"}.get(count, str(count))


def resolve_geometry(input_shape: Shape, weight_shape: Shape, options: Options) -> Geometry:
    """The geometry for an input, given a weight shape that passed `check_parameters`."""
    layout, groups = options.layout, options.groups
    check_input(input_shape, weight_shape, groups, layout)
    images, channels, height, width = (input_shape[layout.index(axis)] for axis in "NCHW")
    filters, _, *taps = weight_shape
    pads = options.padding or (None, None)
    rows, columns = map(Dimension.of, (height, width), taps, options.stride, options.dilation, pads)
    if rows.reach > rows.padded or columns.reach > columns.padded:
        raise ShapeError(
            f"weight has shape {weight_shape} and spans {rows.reach}x{columns.reach} at dilation "
            f"{options.dilation}, expected at most {rows.padded}x{columns.padded}, the padded "
            f"size of x of shape {input_shape}"
        )
    return Geometry(images, channels, filters, groups, rows, columns, layout == "NHWC")


def check_gradient(shape: Shape, forward: Geometry) -> None:
    """Raises ShapeError unless this is the shape of the convolution's result."""
    if shape != forward.output_shape:
        raise ShapeError(
            f"grad has shape {shape}, expected {forward.output_shape}, the shape of the result for "
            f"an input of shape {forward.input_shape}"
        )


def transposed_geometry(
    input_shape: Shape, weight_shape: Shape, options: Options, extra: Pair
) -> Geometry:
    """The convolution whose result has the shape of a transposed convolution's input."""
    layout, groups = options.layout, options.groups
    check_input(input_shape, weight_shape, groups, layout, transposed=True)
    images, filters, *sizes = (input_shape[layout.index(axis)] for axis in "NCHW")
    _, group_channels, *taps = weight_shape
    pads = options.padding or (None, None)
    rows, columns = map(
        Dimension.from_outputs, sizes, taps, options.stride, options.dilation, pads, extra
    )
    channels = group_channels * groups
    return Geometry(images, channels, filters, groups, rows, columns, layout == "NHWC")
