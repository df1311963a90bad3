"""Layers that read earlier ones: [route], [shortcut], [scale_channels] and [sam]."""

import math
from collections.abc import Sequence

from convolt.darknet.activations import Activation
from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import Context, Layer, earlier_layer
from convolt.darknet.layers.types import Given, Sizes
from convolt.ir.node import Node, constant
from convolt.ir.ops.joining import Concat, Pad
from convolt.ir.ops.views import Slice, Unsqueeze, reshape


class Route(Layer):
    def configure(self, section: Section, context: Context) -> Sizes:
        layers = [earlier_layer(section, "layers", at, context) for at in section.wholes("layers")]
        self.sources, self.n = [*layers], len(layers)
        self.groups, self.group_id = (
            section.whole("groups", 1, minimum=1),
            section.whole("group_id", 0),
        )
        if len({x.out_shape[1:] for x in layers}) != 1:
            raise ValueError(f"{section.about('layers')} joins the shapes {self.source_shapes}")
        if self.group_id >= self.groups or any(x.out_c % self.groups for x in layers):
            raise ValueError(
                f"{section.about()} has no group {self.group_id} of {self.groups} in the shapes "
                f"{self.source_shapes}"
            )
        self.c, self.h, self.w = (
            sum(x.out_c for x in layers) // self.groups,
            *layers[0].out_shape[1:],
        )
        return self.c, self.h, self.w

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        def part(x: Node) -> Node:
            size = x.size(1) // self.groups
            return Slice(1, self.group_id * size, (self.group_id + 1) * size)(x)

        parts = [part(x) if self.groups > 1 else x for x in inputs]
        return Concat(1)(*parts) if len(parts) > 1 else parts[0]


class _Pair(Layer):
    """Of the previous layer and the one that `from` names."""

    def _other(self, section: Section, context: Context) -> Sizes:
        self.read_activation(Activation.LINEAR)
        if len(indices := section.wholes("from")) != 1:
            raise ValueError(f"{section.about('from')} is not offered, expected one layer")
        self.sources.append(other := earlier_layer(section, "from", indices[0], context))
        return other.out_shape

    def _require(self, fits: bool) -> None:
        if not fits:
            own, other = self.source_shapes
            raise ValueError(f"{self.section.about('from')} joins the shapes {own} and {other}")


class Shortcut(_Pair):
    """Adds an earlier layer to the previous one, in the channels that both have.

    If their sizes differ, the smaller one meets every n-th row and column of the larger one from
    the first on, where n is the ratio of the sizes, rounded down. That is pjreddie's definition.
    """

    def configure(self, section: Section, context: Context) -> Sizes:
        section.refuse("weights_type")
        section.refuse("alpha beta", off=1)
        section.accept("weights_normalization weights_normalizion")
        _, height, width = self._other(section, context)
        shrinks_alike = height // self.h == width // self.w
        grows_alike = self.h // height == self.w // width
        self._require(shrinks_alike and grows_alike)
        self.n, self.bflops = 1, math.prod(context.shape) / 1e9
        return context.shape

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        x, other = inputs
        if other.size(1) > self.c:
            other = Slice(1, 0, self.c)(other)
        for axis in (2, 3):
            other = _resized(other, axis, x.size(axis))
        shared = other.size(1)
        if shared == self.c:
            return x + other
        return Concat(1)(Slice(1, 0, shared)(x) + other, Slice(1, shared, None)(x))


def _resized(x: Node, axis: int, new: int) -> Node:
    """Along one axis: every n-th element of a longer tensor, or a shorter one spread over zeros."""
    old = x.size(axis)
    if old == new:
        return x
    if old > new:
        step = old // new
        return Slice(axis, 0, new * step, step)(x)
    step, rest = divmod(new, old)
    shape = [-1, x.size(1), x.size(2), x.size(3)]
    shape[axis] = old * step
    spread = _with_zeros_after(Unsqueeze((axis + 1,))(x), axis + 1, step - 1)
    return _with_zeros_after(reshape(spread, shape), axis, rest)


def _with_zeros_after(x: Node, axis: int, count: int) -> Node:
    widths = tuple((0, count if at == axis else 0) for at in range(x.rank))
    return Pad(widths)(x, constant(0, x.dtype)) if count else x


class Product(_Pair):
    """[sam] multiplies equal shapes, and [scale_channels] each channel by one number."""

    def configure(self, section: Section, context: Context) -> Sizes:
        section.refuse("scale_wh")
        shape = self._other(section, context)
        self._require(context.shape == (shape if self.type == "sam" else (shape[0], 1, 1)))
        return shape

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        return inputs[1] * inputs[0]
