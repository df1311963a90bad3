"""The layers that a `Trainer`'s network is written in. Images are (N, C, H, W)."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from convolt.arguments import one_of, parse_pair, real_number, whole_number
from convolt.arrays import Array, Shape
from convolt.conv.options import (
    ActivationLike,
    PaddingLike,
    PairLike,
    parse_activation,
    parse_options,
)
from convolt.errors import ShapeError
from convolt.ir.activation import DEFAULT_PARAMETERS
from convolt.ir.node import Node
from convolt.ir.ops.convolution import Conv, ConvTranspose, Linear
from convolt.ir.ops.dropout import dropout
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.normalization import batch_norm
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.reduction import mean
from convolt.ir.ops.resizing import Resize
from convolt.ir.ops.sources import placeholder
from convolt.ir.ops.views import Slice, reshape, transpose
from convolt.ir.resampling import coordinates, linear_taps, nearest_taps
from convolt.ir.shapes import positive_axis
from convolt.ir.taps import Taps
from convolt.ir.windows import Window
from convolt.train import initializers
from convolt.train.running_statistics import move_towards, normalize_batch
from convolt.train.state import State


class Layers:
    """The layers of a network. A `Trainer` makes this object, and hands it to the network.

    Each method takes nodes of the graph and returns one. Nodes also have `+`, `-`, `*` and `/`.
    The network is called twice, for training and for prediction. Layers are numbered as they are
    used, so the second call finds the parameters of the first.

    Attributes:
        training: Whether this is the call for training.
    """

    def __init__(self, state: State, seed: int, key: Node | None) -> None:
        self.training = key is not None
        self.statistics: dict[Node, Node] = {}
        """Each variable of the running statistics, with its value after the batch."""
        self._state, self._dropout_key = state, key
        self._random = np.random.default_rng(seed)
        self._counts: Counter[str] = Counter()

    def conv(
        self,
        x: Node,
        filters: int,
        size: PairLike = 3,
        *,
        stride: PairLike = 1,
        padding: PaddingLike = "same",
        dilation: PairLike = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> Node:
        """A 2-D convolution. Its weights start as He's normal, and its bias as zeros.

        Args:
            x: The input, (N, C, H, W).
            filters: The number of output channels.
            size: The filters' height and width, or one number for both.
            stride: As for `convolt.conv2d`.
            padding: As for `convolt.conv2d`.
            dilation: As for `convolt.conv2d`.
            groups: The number of groups that the channels and the filters are divided into.
            bias: Whether a bias is added to each output channel.

        Returns:
            The output, (N, filters, H', W').

        Raises:
            ValueError: An option is out of range.
            ShapeError: The filters or the groups do not fit the input.
        """
        options = parse_options(stride, padding, dilation, groups, "NCHW", None, "auto")
        taps = parse_pair("size", size, minimum=1)
        filters = whole_number("filters", filters, minimum=1)
        op = Conv(Window(options.stride, options.padding or "same", options.dilation), groups)
        shape = filters, x.size(1) // groups, *taps
        return op.of(x, *self._weight_and_bias("conv", x, shape, bias))

    def conv_transpose(
        self,
        x: Node,
        filters: int,
        size: PairLike = 2,
        *,
        stride: PairLike = 2,
        groups: int = 1,
        bias: bool = True,
    ) -> Node:
        """A transposed convolution, whose output is `stride` times as high and as wide.

        Args:
            x: The input, (N, C, H, W).
            filters: The number of output channels.
            size: The filters' height and width, or one number for both.
            stride: The factor for the height and the width, or one for both.
            groups: The number of groups that the channels and the filters are divided into.
            bias: Whether a bias is added to each output channel.

        Returns:
            The output. What reaches beyond it is cut off evenly, with an odd row or column first.

        Raises:
            ValueError: An option is out of range.
            ShapeError: The groups do not fit the input or the filters.
        """
        taps, steps = parse_pair("size", size, minimum=1), parse_pair("stride", stride, minimum=1)
        filters, groups = (
            whole_number("filters", filters, minimum=1),
            whole_number("groups", groups, minimum=1),
        )
        if filters % groups:
            raise ShapeError(f"{filters} filters cannot be divided into {groups} groups")
        spare = [count - step for count, step in zip(taps, steps, strict=True)]
        padding = tuple((max(one + 1, 0) // 2, one - max(one + 1, 0) // 2) for one in spare)
        name, shape = (
            f"parameters/{self._next_name('conv_transpose')}",
            (x.size(1), filters // groups, *taps),
        )
        # An output meets only one in so many of a filter's taps.
        inputs = max(x.size(1) // groups * math.prod(taps) / math.prod(steps), 1)
        draw = functools.partial(initializers.draw, self._random)
        weight = self._variable(
            f"{name}.weight", x, shape, lambda one: draw(one, "normal", math.sqrt(2 / inputs))
        )
        biases = self._variable(f"{name}.bias", x, (filters,), np.zeros) if bias else None
        return ConvTranspose(Window(steps, padding), groups).of(x, weight, biases)

    def upsample(self, x: Node, factor: PairLike = 2, mode: str = "nearest") -> Node:
        """Makes an image larger, as PyTorch's `interpolate` does.

        Args:
            x: The input, (N, C, H, W).
            factor: A whole number for the height and one for the width, or one for both.
            mode: "nearest" or "bilinear".

        Returns:
            The larger image.

        Raises:
            ValueError: An option is out of range.
        """
        is_nearest = one_of("mode", mode, ("nearest", "bilinear")) == "nearest"

        def taps(size: int, times: int) -> Taps:
            if is_nearest:
                return nearest_taps(coordinates("asymmetric", size, size * times), size)
            return linear_taps(coordinates("half_pixel", size, size * times), size)

        sizes = x.size(-2), x.size(-1)
        return Resize(*map(taps, sizes, parse_pair("factor", factor, minimum=1)))(x)

    def squeeze_and_excite(
        self, x: Node, units: int, *, activation: ActivationLike = "relu"
    ) -> Node:
        """Weighs each channel by what two dense layers and a sigmoid make of all channels' means.

        Args:
            x: The input, (N, C, H, W).
            units: The outputs of the first of those layers.
            activation: What follows the first.

        Returns:
            The weighted input.

        Raises:
            ValueError: `units` is below 1, or there is no such activation.
        """
        hidden = self.activation(self.dense(self.global_average(x), units), activation)
        weights = apply("sigmoid", self.dense(hidden, x.size(1)))
        return x * self.reshape(weights, (x.size(1), *[1] * (x.rank - 2)))

    def dense(self, x: Node, units: int, *, bias: bool = True) -> Node:
        """A fully connected layer. Its weights start as He's normal, and its bias as zeros.

        Args:
            x: The input. All axes but the batch are flattened first.
            units: The number of outputs.
            bias: Whether a bias is added to each output.

        Returns:
            The output, (N, units).

        Raises:
            ValueError: `units` is below 1.
        """
        units = whole_number("units", units, minimum=1)
        features = math.prod(x.size(axis) for axis in range(1, x.rank))
        parameters = self._weight_and_bias("dense", x, (units, features), bias)
        return Linear().of(reshape(x, (-1, features)), *parameters)

    def batch_norm(self, x: Node, momentum: float = 0.1, epsilon: float = 1e-5) -> Node:
        """Batch norm with a learned scale and shift, as PyTorch's.

        Args:
            x: The input, with its channels on axis 1.
            momentum: A batch's share in the running statistics.
            epsilon: What is added to the variance.

        Returns:
            The input, normalized by the batch's statistics in training, and by the running ones
            in prediction.

        Raises:
            ValueError: `momentum` or `epsilon` is negative or not finite.
        """
        momentum, epsilon = real_number("momentum", momentum), real_number("epsilon", epsilon)
        name, shape = self._next_name("norm"), (x.size(1),)
        scale = self._variable(f"parameters/{name}.scale", x, shape, np.ones)
        shift = self._variable(f"parameters/{name}.shift", x, shape, np.zeros)
        running_mean = self._variable(f"statistics/{name}.mean", x, shape, np.zeros)
        running_variance = self._variable(f"statistics/{name}.variance", x, shape, np.ones)
        if not self.training:
            return batch_norm(x, scale, shift, running_mean, running_variance, epsilon)
        batch = normalize_batch(x, scale, shift, axis=1, epsilon=epsilon, unbiased=True)
        self.statistics[running_mean] = move_towards(running_mean, batch.mean, momentum)
        self.statistics[running_variance] = move_towards(running_variance, batch.variance, momentum)
        return batch.output

    def dropout(self, x: Node, rate: float) -> Node:
        """Zeroes random elements in training, and scales the others up to make good the loss.

        Args:
            x: The input.
            rate: The share of the elements that are zeroed.

        Returns:
            The output, which in prediction is the input.

        Raises:
            ValueError: `rate` is not at least 0 and below 1.
        """
        rate = real_number("rate", rate, below=1)
        self._counts["dropout"] += 1
        if self._dropout_key is None:
            return x
        return dropout(x, rate, self._dropout_key, self._counts["dropout"])

    def activation(self, x: Node, name: ActivationLike) -> Node:
        """Applies an activation function.

        Args:
            x: The input.
            name: Any `activation` of `convolt.conv2d`, such as "gelu" or ("leaky_relu", 0.1).

        Returns:
            The function of each element.

        Raises:
            ValueError: There is no such activation.
        """
        function, parameter = parse_activation(name)
        if function == "none":
            return x
        if function in DEFAULT_PARAMETERS:
            return apply(function, x, parameter)
        return apply(function, x)

    def relu(self, x: Node) -> Node:
        """Applies ReLU.

        Args:
            x: The input.

        Returns:
            The input, with zero for each negative element.
        """
        return apply("relu", x)

    def max_pool(
        self,
        x: Node,
        size: PairLike = 2,
        stride: PairLike | None = None,
        padding: PaddingLike = 0,
    ) -> Node:
        """Max pooling.

        Args:
            x: The input, (N, C, H, W).
            size: The window's height and width, or one number for both.
            stride: The distance between windows. The default is their size.
            padding: As for `convolt.conv2d`.

        Returns:
            The largest element of each window.

        Raises:
            ValueError: An option is out of range.
            ShapeError: The window does not fit the input.
        """
        return _pool("max", size, stride, padding)(x)

    def average_pool(
        self,
        x: Node,
        size: PairLike = 2,
        stride: PairLike | None = None,
        padding: PaddingLike = 0,
    ) -> Node:
        """Average pooling.

        Args:
            x: The input, (N, C, H, W).
            size: The window's height and width, or one number for both.
            stride: The distance between windows. The default is their size.
            padding: As for `convolt.conv2d`. It does not count towards a mean.

        Returns:
            The mean of each window.

        Raises:
            ValueError: An option is out of range.
            ShapeError: The window does not fit the input.
        """
        return _pool("average", size, stride, padding)(x)

    def global_average(self, x: Node) -> Node:
        """Averages each channel over all rows and columns.

        Args:
            x: The input, (N, C, H, W).

        Returns:
            The means, (N, C).
        """
        return mean(x, range(2, x.rank), keep=False)

    def concat(self, *inputs: Node) -> Node:
        """Joins nodes along the channels.

        Args:
            *inputs: Nodes whose shapes differ only along axis 1.

        Returns:
            Their channels, in order.

        Raises:
            ShapeError: The shapes differ along another axis.
        """
        return Concat(1)(*inputs)

    def reshape(self, x: Node, shape: Sequence[int]) -> Node:
        """Gives each example another shape.

        Args:
            x: The input.
            shape: Without the batch. One size may be -1, for whatever is left.

        Returns:
            The same elements in the same order.

        Raises:
            ShapeError: An example has another number of elements.
        """
        example = placeholder(x.dtype, tuple(map(x.size, range(1, x.rank))))
        sizes = tuple(whole_number("shape", size, minimum=-1) for size in shape)
        return reshape(x, (-1, *reshape(example, sizes).sizes))

    def transpose(self, x: Node, axes: Sequence[int]) -> Node:
        """Puts the axes in another order.

        Args:
            x: The input.
            axes: All of them, the batch first, as for `np.transpose`.

        Returns:
            The transposed input.

        Raises:
            ShapeError: They are not all of the input's, or the batch is not first.
        """
        if tuple(axes[:1]) != (0,):
            raise ShapeError(f"the axes are {tuple(axes)}, expected the batch first")
        return transpose(x, axes)

    def slice(
        self, x: Node, start: int | None, stop: int | None, step: int = 1, *, axis: int = 1
    ) -> Node:
        """Takes a part of one axis, as `start:stop:step` does in Python.

        Args:
            x: The input.
            start: The first position, or None.
            stop: The position after the last, or None.
            step: The distance between those that are taken.
            axis: Any but the batch. The default is the channels.

        Returns:
            The part.

        Raises:
            ValueError: The step is 0.
            ShapeError: The axis is the batch, or the part is empty.
        """
        if not positive_axis(axis, x.rank) or not range(x.size(axis))[start:stop:step]:
            raise ShapeError(
                f"{start}:{stop}:{step} on axis {axis} is no part of an example of {x}"
            )
        return Slice(axis, start, stop, step)(x)

    def _next_name(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}{self._counts[kind]}"

    def _weight_and_bias(
        self, kind: str, x: Node, shape: Shape, has_bias: bool
    ) -> tuple[Node, Node | None]:
        name = f"parameters/{self._next_name(kind)}"
        weight = self._variable(f"{name}.weight", x, shape, self._he_normal)
        bias = self._variable(f"{name}.bias", x, shape[:1], np.zeros) if has_bias else None
        return weight, bias

    def _he_normal(self, shape: Shape) -> Array:
        fans = initializers.fans(shape, input_axis=1, output_axis=0)
        spread = initializers.variance_scaling(fans, scale=2, mode="fan_in", distribution="normal")
        return initializers.draw(self._random, shape, "normal", spread)

    def _variable(
        self, name: str, x: Node, shape: Shape, initializer: Callable[[Shape], Array]
    ) -> Node:
        """The variable of this name, in the dtype of `x`."""
        found = self._state.variable(name, lambda: initializer(shape).astype(x.dtype))
        if found.shape != shape:
            raise ShapeError(f"{name} has shape {found.shape} in training, and {shape} otherwise")
        return found


def _pool(kind: str, size: PairLike, stride: PairLike | None, padding: PaddingLike) -> Pool:
    taps = parse_pair("size", size, minimum=1)
    options = parse_options(taps if stride is None else stride, padding, 1, 1, "NCHW", None, "auto")
    return Pool(kind, taps, Window(options.stride, options.padding or "same"))
