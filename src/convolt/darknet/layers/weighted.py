"""[convolutional] and [connected], with Darknet's own batch norm."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from convolt.arrays import Array, Shape
from convolt.darknet.activations import Activation, activate
from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import Context, Layer, earlier_layer
from convolt.darknet.layers.types import FLOAT, Built, Given, Sizes
from convolt.darknet.layers.windows import read_strides, window_outputs
from convolt.ir.node import Node, constant
from convolt.ir.ops.convolution import Conv, Linear
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.identity import CustomGradient
from convolt.ir.ops.normalization import batch_norm, inverse_deviation, moments
from convolt.ir.ops.reduction import element_count, reduce
from convolt.ir.ops.views import reshape
from convolt.ir.windows import Window
from convolt.train import initializers
from convolt.train.running_statistics import move_towards, unbiased_variance

_EPSILON = 1e-5
# Batch norm's factors up to this, and down to its inverse, keep trained weights far inside
# float32's range. For others, the passes decide whether folding is safe.
_ORDINARY_FACTOR = 2.0**20
_AXES = 0, 2, 3
_NORM = "scales", "rolling_mean", "rolling_variance"


def _normalized(x: Node, scales: Node, biases: Node) -> tuple[Node, Node, Node]:
    """Returns `x` normalized by the mini-batch's mean and unbiased variance, and those two."""
    count = element_count(x, _AXES)
    mean, variance = moments(x, _AXES)
    variance = unbiased_variance(variance, count)
    y = (x - mean) * (scales * inverse_deviation(variance, _EPSILON)) + biases
    return CustomGradient(_delta, 3)(y, x, scales, biases, mean, variance, count), mean, variance


def _delta(index: int, delta: Node, _y: Node, *inputs: Node) -> Node:
    """Darknet's backward pass of batch norm, which is not quite the gradient."""
    x, scales, _, mean, variance, count = inputs
    inverse = inverse_deviation(variance, _EPSILON)
    total = reduce("add", delta, _AXES)
    by_deviation = reduce("add", delta * (x - mean), _AXES)
    if index == 1:
        return by_deviation * inverse
    if index == 2:
        return total
    own = delta * (scales / (apply("sqrt", variance) + _EPSILON))
    factor = scales * inverse / count
    return own - total * factor - (x - mean) * (by_deviation * factor * inverse * inverse)


class Weighted(Layer):
    batch_share: ClassVar[float]
    """The share of a mini-batch in the rolling statistics."""
    weight_shape: Shape

    def multiply(self, x: Node, weights: Node, biases: Node | None) -> Node:
        raise NotImplementedError

    def build(self, inputs: Sequence[Node], given: Given, learns: bool) -> Built:
        raw = self.multiply(
            inputs[0], given["weights"], None if self.batch_normalize else given["biases"]
        )
        if not self.batch_normalize:
            return Built(activate(self.activation, raw), raw)
        scales, mean, variance = (given[name] for name in _NORM)
        if not learns:
            y = batch_norm(raw, scales, given["biases"], mean, variance, _EPSILON)
            return Built(activate(self.activation, y), raw)
        factors = (reshape(one, (1, -1, 1, 1)) for one in (scales, given["biases"]))
        y, *found = _normalized(raw, *factors)
        rolling = {
            name: move_towards(given[name], reshape(values, (-1,)), self.batch_share)
            for name, values in zip(_NORM[1:], found, strict=True)
        }
        return Built(activate(self.activation, y), raw, rolling, tuple(found))

    @np.errstate(all="ignore")  # weights that are not finite show in the output
    def build_snapshot(self, inputs: Sequence[Node]) -> Node:
        """Folds batch norm in NumPy: as ops, it would be most of the time that loading takes."""
        weights, biases = self.weights.reshape(self.n, -1), self.biases
        if self.batch_normalize:
            factors = self.scales * (1 / np.sqrt(self.rolling_variance + FLOAT.type(_EPSILON)))
            sizes = np.abs(factors[factors != 0])
            if not np.all((sizes >= 1 / _ORDINARY_FACTOR) & (sizes <= _ORDINARY_FACTOR)):
                return super().build_snapshot(inputs)
            weights, biases = weights * factors[:, None], biases - self.rolling_mean * factors
            weights.flags.writeable = False  # spares a second copy
        raw = self.multiply(
            inputs[0], constant(weights.reshape(self.weight_shape)), constant(biases)
        )
        return activate(self.activation, raw)

    def _first_values(self, name: str) -> Array:
        if name != "weights":
            return super()._first_values(name)
        # Darknet takes He's deviation as the limit of a uniform distribution.
        fans = initializers.fans(self.weight_shape, input_axis=1, output_axis=0)
        limit = initializers.variance_scaling(fans, scale=2, mode="fan_in", distribution="normal")
        generator = np.random.default_rng([self.seed, self.owner.index])
        return initializers.draw(generator, (self.nweights,), "uniform", limit, FLOAT)

    def _read_common(self, section: Section) -> dict[str, int]:
        """Reads the options of both kinds, and returns the sizes of batch norm's parameters."""
        self.read_activation(Activation.LOGISTIC)
        self.batch_normalize = section.flag("batch_normalize")
        return dict.fromkeys(_NORM if self.batch_normalize else (), self.n)


class Convolutional(Weighted):
    batch_share = 0.1

    def configure(self, section: Section, context: Context) -> Sizes:
        section.refuse(
            "xnor binary bin_output flipped cbn coordconv sway rotate stretch stretch_sway"
        )
        section.lack_in_training("assisted_excitation grad_centr reverse")
        section.accept("dot angle")
        self.n, self.groups, self.size, self.dilation = (
            section.whole(key, 1, minimum=1) for key in ("filters", "groups", "size", "dilation")
        )
        self.dilation = 1 if self.size == 1 else self.dilation
        _, self.stride_x, self.stride_y = read_strides(section)
        self.pad = section.whole("padding", 0)
        self.pad = self.size // 2 if section.flag("pad") else self.pad
        if self.c % self.groups or self.n % self.groups:
            raise ValueError(
                f"{section.about('groups')} does not divide {self.c} channels and {self.n} filters"
            )
        if self.dilation > 1 and 2 * self.pad != self.size - 1:
            raise ValueError(
                f"{section.about('dilation')} needs an odd size and pad=1; Darknet computes "
                "garbage otherwise"
            )
        self.weight_shape = self.n, self.c // self.groups, self.size, self.size
        depth = math.prod(self.weight_shape[1:])
        norm = self._read_common(section)
        self.parameter_sizes = {"biases": self.n, **norm, "weights": self.n * depth}
        if "share_index" in section.options:
            self._share(section, context)
        height, width = window_outputs(self, 2 * self.pad)
        self.bflops = 2 * self.n * depth * height * width / 1e9
        self.workspace_size = depth * height * width * FLOAT.itemsize
        return self.n, height, width

    def _share(self, section: Section, context: Context) -> None:
        index = section.whole("share_index", minimum=-len(context.earlier))
        self.owner = owner = earlier_layer(section, "share_index", index, context).owner
        same = all(
            getattr(self, key) == getattr(owner, key)
            for key in ("type", "n", "size", "c", "groups")
        )
        if not same or self.batch_normalize > owner.batch_normalize:
            raise ValueError(
                f"{section.about('share_index')}: layer {owner.index} differs in its kind, "
                "filters, size, groups, channels or batch norm"
            )

    def multiply(self, x: Node, weights: Node, biases: Node | None) -> Node:
        zeros = (self.pad * self.dilation,) * 2
        window = Window((self.stride_y, self.stride_x), (zeros, zeros), (self.dilation,) * 2)
        return Conv(window, self.groups).of(x, reshape(weights, self.weight_shape), biases)


class Connected(Weighted):
    batch_share = 0.05

    def configure(self, section: Section, context: Context) -> Sizes:
        self.n = section.whole("output", 1, minimum=1)
        self.size = self.stride_x = self.stride_y = self.groups = self.dilation = 1
        self.c, self.h, self.w = math.prod(context.shape), 1, 1
        self.weight_shape = self.n, self.c
        norm = self._read_common(section)
        self.parameter_sizes = {"biases": self.n, "weights": self.n * self.c, **norm}
        return self.n, 1, 1

    def multiply(self, x: Node, weights: Node, biases: Node | None) -> Node:
        rows = Linear().of(reshape(x, (-1, self.c)), reshape(weights, self.weight_shape), biases)
        return reshape(rows, (-1, self.n, 1, 1))
