"""Pooling, and what it shares with convolution."""

from collections.abc import Sequence

from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import Context, Layer
from convolt.darknet.layers.types import Given, Sizes
from convolt.ir.geometry import Dimension
from convolt.ir.node import Node
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.reduction import mean
from convolt.ir.windows import Window


def read_strides(section: Section) -> tuple[int, int, int]:
    """The plain one, and those along x and y."""
    stride = section.whole("stride", 1, minimum=1)
    return stride, section.whole("stride_x", stride, 1), section.whole("stride_y", stride, 1)


def window_outputs(layer: Layer, padding: int) -> tuple[int, int]:
    """`padding` is that of both sides together."""
    height, width = (
        Dimension(size, layer.size, stride, 1, 0, padding).outputs
        for size, stride in ((layer.h, layer.stride_y), (layer.w, layer.stride_x))
    )
    if min(height, width) < 1:
        raise ValueError(
            f"{layer.section.about('size')} is larger than the input of {layer.w} x {layer.h}"
        )
    return height, width


class LocalPool(Layer):
    """[maxpool] and [local_avgpool]. Their `pad` is that of both sides together."""

    def configure(self, section: Section, context: Context) -> Sizes:
        section.refuse("maxpool_depth")
        section.lack_in_training("maxpool_zero_nonmax")
        section.accept("out_channels")
        stride, self.stride_x, self.stride_y = read_strides(section)
        self.size = section.whole("size", stride, minimum=1)
        self.pad = section.whole("padding", self.size - 1)
        height, width = window_outputs(self, self.pad)
        self.bflops = self.size**2 * self.c * height * width / 1e9
        return self.c, height, width

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        sides = self.pad // 2, self.pad - self.pad // 2
        window = Window((self.stride_y, self.stride_x), (sides, sides))
        kind = "max" if self.type == "maxpool" else "average"
        return Pool(kind, (self.size, self.size), window)(*inputs)


class GlobalPool(Layer):
    def configure(self, section: Section, context: Context) -> Sizes:
        return self.c, 1, 1

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        return mean(inputs[0], [2, 3])
