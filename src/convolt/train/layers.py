"""The layers that a `Trainer`'s network is written in. Images are (N, C, H, W)."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from convolt.arguments import parse_pair, real_number, whole_number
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
from convolt.ir.ops.convolution import Conv, Linear
from convolt.ir.ops.dropout import dropout
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.normalization import batch_norm
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.reduction import mean
from convolt.ir.ops.views import reshape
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
