"""The layers that a network is written in. Images are (N, C, H, W)."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from convolt.arguments import real_number, whole_number
from convolt.arrays import Array, Shape
from convolt.conv.options import (
    DEFAULT_PARAMETERS,
    ActivationLike,
    PaddingLike,
    PairLike,
    parse_activation,
    parse_options,
    parse_pair,
)
from convolt.errors import ShapeError
from convolt.ir.node import Node
from convolt.ir.ops.convolution import Conv, Linear
from convolt.ir.ops.dropout import dropout
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.normalization import batch_norm, normalize
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.reduction import element_count, mean
from convolt.ir.ops.sources import Assign
from convolt.ir.ops.views import along_axis, reshape
from convolt.ir.windows import Window
from convolt.train.state import State


class Layers:
    """A network's function is called twice, for training and for prediction.

    Layers are numbered as they are used, so the second call finds the parameters of the first.
    """

    def __init__(self, state: State, seed: int, key: Node | None) -> None:
        self.training = key is not None
        self.updates: list[Node] = []
        self._state, self._key = state, key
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
        options = parse_options(stride, padding, dilation, groups, "NCHW", None, "auto")
        taps, filters = (
            parse_pair("size", size, minimum=1),
            whole_number("filters", filters, minimum=1),
        )
        op = Conv(Window(options.stride, options.padding or "same", options.dilation), groups)
        return op.of(x, *self._weights("conv", x, (filters, x.size(1) // groups, *taps), bias))

    def dense(self, x: Node, units: int, *, bias: bool = True) -> Node:
        """Flattens all but the batch first."""
        shape = whole_number("units", units, minimum=1), math.prod(map(x.size, range(1, x.rank)))
        return Linear().of(reshape(x, (-1, shape[1])), *self._weights("dense", x, shape, bias))

    def batch_norm(self, x: Node, momentum: float = 0.1, epsilon: float = 1e-5) -> Node:
        """As PyTorch's: `momentum` is a batch's share in the running statistics."""
        momentum, epsilon = real_number("momentum", momentum), real_number("epsilon", epsilon)
        name, shape = self._name("norm"), (x.size(1),)
        scale, shift, *running = (
            self._variable(f"{kind}/{name}.{part}", x, shape, initial)
            for kind, part, initial in (
                ("parameters", "scale", np.ones),
                ("parameters", "shift", np.zeros),
                ("statistics", "mean", np.zeros),
                ("statistics", "variance", np.ones),
            )
        )
        if not self.training:
            return batch_norm(x, scale, shift, running[0], running[1], epsilon)
        axes = [0, *range(2, x.rank)]
        factors = (along_axis(vector, 1, x.rank) for vector in (scale, shift))
        y, center, variance = normalize(x, axes, epsilon, *factors)
        count = element_count(x, axes)
        unbiased = variance * (count / apply("maximum", count - 1, 1))
        for old, new in zip(running, (center, unbiased), strict=True):
            self.updates.append(Assign(old)(old + (reshape(new, shape) - old) * momentum))
        return y

    def dropout(self, x: Node, rate: float) -> Node:
        rate = real_number("rate", rate, below=1)
        self._name("dropout")
        return x if self._key is None else dropout(x, rate, self._key, self._counts["dropout"])

    def activation(self, x: Node, name: ActivationLike) -> Node:
        """Any of `conv2d`'s."""
        function, parameter = parse_activation(name)
        if function == "none":
            return x
        return apply(function, x, *[parameter] * (function in DEFAULT_PARAMETERS))

    def relu(self, x: Node) -> Node:
        return apply("relu", x)

    def max_pool(
        self,
        x: Node,
        size: PairLike = 2,
        stride: PairLike | None = None,
        padding: PaddingLike = 0,
    ) -> Node:
        return _pool("max", size, stride, padding)(x)

    def average_pool(
        self,
        x: Node,
        size: PairLike = 2,
        stride: PairLike | None = None,
        padding: PaddingLike = 0,
    ) -> Node:
        """Padding is not counted."""
        return _pool("average", size, stride, padding)(x)

    def global_average(self, x: Node) -> Node:
        return mean(x, range(2, x.rank), keep=False)

    def concat(self, *inputs: Node) -> Node:
        """Along the channels."""
        return Concat(1)(*inputs)

    def _name(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}{self._counts[kind]}"

    def _weights(self, kind: str, x: Node, shape: Shape, bias: bool) -> list[Node]:
        def he_normal(sizes: Shape) -> Array:
            return self._random.normal(0, math.sqrt(2 / max(1, math.prod(sizes[1:]))), sizes)

        name = f"parameters/{self._name(kind)}"
        found = [self._variable(f"{name}.weight", x, shape, he_normal)]
        return [*found, self._variable(f"{name}.bias", x, shape[:1], np.zeros)] if bias else found

    def _variable(
        self, name: str, x: Node, shape: Shape, initial: Callable[[Shape], Array]
    ) -> Node:
        found = self._state.variable(name, lambda: initial(shape).astype(x.dtype))
        if found.shape != shape:
            raise ShapeError(f"{name} has shape {found.shape} in training, and {shape} otherwise")
        return found


def _pool(kind: str, size: PairLike, stride: PairLike | None, padding: PaddingLike) -> Pool:
    taps = parse_pair("size", size, minimum=1)
    options = parse_options(taps if stride is None else stride, padding, 1, 1, "NCHW", None, "auto")
    return Pool(kind, taps, Window(options.stride, options.padding or "same"))
