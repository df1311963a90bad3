"""Layers that move or drop cells: [crop], [upsample], both reorgs and [dropout]."""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array
from convolt.backends.cpu.resampling import check_taps
from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import Context, Given, Layer, Sizes, State
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.resizing import Resize, nearest_taps
from convolt.ir.ops.views import indexed, reshape, transpose


class Crop(Layer):
    def configure(self, section: Section, context: Context) -> Sizes:
        self.flip, self.noadjust = section.flag("flip"), section.flag("noadjust")
        section.lack_in_training("angle shift")
        section.lack_in_training("saturation exposure", off=1)
        height, width = (
            section.whole(f"crop_{side}", 1, minimum=1) for side in ("height", "width")
        )
        if height > self.h or width > self.w:
            raise ValueError(f"{section.about()} cuts {width} x {height} from {self.w} x {self.h}")
        self._top, self._left = (self.h - height) // 2, (self.w - width) // 2
        return self.c, height, width

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        rows, columns = (
            slice(self._top, self._top + self.out_h),
            slice(self._left, self._left + self.out_w),
        )
        cut = indexed(inputs[0], [..., rows, columns])
        return cut if self.noadjust else cut * 2 - 1

    def forward(self, state: State) -> None:
        """In training, the input is turned so that a random window comes to the centre."""
        x = self.shaped("input", state.input, (self.c, self.h, self.w))
        if state.train:
            top, left = self.random.integers([self.h - self.out_h + 1, self.w - self.out_w + 1])
            x = x[..., ::-1] if self.flip and self.random.integers(2) else x
            x = np.roll(x, (self._top - top, self._left - left), (2, 3))
        super().forward(State(x))

    def propagate(self, x: Array | None, to_input: bool) -> None:
        """As in Darknet, nothing goes back."""


class Upsample(Layer):
    def configure(self, section: Section, context: Context) -> Sizes:
        self.stride_x = self.stride_y = section.whole("stride", 2, minimum=1)
        self.scale = section.real("scale", 1)
        return self.c, self.h * self.stride_y, self.w * self.stride_x

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        for size in (self.out_h, self.out_w):
            check_taps(size, 1)
        rows, columns = (
            nearest_taps(np.arange(size * self.stride_x) // self.stride_x, size)
            for size in (self.h, self.w)
        )
        return Resize(rows._replace(weights=rows.weights * self.scale), columns)(*inputs)


class Reorg(Layer):
    """[reorg3d] moves each block of pixels into the channels. [reorg] first reshapes its input."""

    can_train = False

    def configure(self, section: Section, context: Context) -> Sizes:
        section.refuse("reverse flatten extra")
        step = self.stride_x = self.stride_y = section.whole("stride", 1, minimum=1)
        if self.h % step or self.w % step or (self.type == "reorg" and self.c % step**2):
            raise ValueError(f"{section.about('stride')} does not divide the input {context.shape}")
        return self.c * step**2, self.h // step, self.w // step

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        step = self.stride_x
        channels, height, width = self.c, self.out_h, self.out_w
        if self.type == "reorg":
            channels, height, width = self.c // step**2, self.h, self.w
        blocks = reshape(inputs[0], (-1, channels, height, step, width, step))
        return reshape(transpose(blocks, (0, 3, 5, 1, 2, 4)), (-1, *self.out_shape))


class Dropout(Layer):
    """A cell is dropped where `rand` is below `probability`."""

    draws = True

    def configure(self, section: Section, context: Context) -> Sizes:
        section.lack_in_training("dropblock")
        section.accept("dropblock_size_rel dropblock_size_abs")
        self.probability = section.real("probability", 0.2)
        if not 0 <= self.probability < 1:
            raise ValueError(f"{section.about('probability')}, expected at least 0 and below 1")
        self.scale = 1 / (1 - self.probability)
        return context.shape

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        if "rand" not in given:
            return inputs[0]
        kept = inputs[0] * self.scale
        return kept - apply("gate", kept, self.probability - given["rand"])
