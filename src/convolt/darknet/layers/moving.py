"""Layers that move or drop elements: [crop], [upsample], both reorgs and [dropout]."""

from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array
from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import Context, Layer
from convolt.darknet.layers.types import FLOAT, Given, Sizes
from convolt.ir.node import Node, TensorType
from convolt.ir.ops.elementwise import apply
from convolt.ir.ops.indexing import INDEX, Gather
from convolt.ir.ops.resizing import Resize
from convolt.ir.ops.views import indexed, reshape, transpose
from convolt.ir.resampling import nearest_taps
from convolt.ir.taps import check_taps


class Crop(Layer):
    """Cuts the centre out of each image, or in training a random window."""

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
        if "rows" in given:
            window = Gather(3)(Gather(2)(inputs[0], given["rows"]), given["columns"])
        else:
            rows = slice(self._top, self._top + self.out_h)
            columns = slice(self._left, self._left + self.out_w)
            window = indexed(inputs[0], [..., rows, columns])
        return window if self.noadjust else window * 2 - 1

    def drawn_types(self) -> dict[str, TensorType]:
        return {"rows": (INDEX, (self.out_h,)), "columns": (INDEX, (self.out_w,))}

    def draw(self, images: int) -> dict[str, Array]:
        top, left = self.random.integers([self.h - self.out_h + 1, self.w - self.out_w + 1])
        rows, columns = top + np.arange(self.out_h), left + np.arange(self.out_w)
        if self.flip and self.random.integers(2):
            columns = self.w - 1 - columns
        return {"rows": rows, "columns": columns}

    def deltas(
        self, y: Node, delta: Node, xs: Sequence[Node], inputs: Sequence[Node]
    ) -> list[Node | None]:
        """As in Darknet, nothing goes back."""
        return [None]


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
    """An element is dropped where `rand` is below `probability`."""

    draws_per_image = True

    def configure(self, section: Section, context: Context) -> Sizes:
        section.lack_in_training("dropblock")
        section.accept("dropblock_size_rel dropblock_size_abs")
        self.probability = section.real("probability", 0.2)
        if not 0 <= self.probability < 1:
            raise ValueError(f"{section.about('probability')}, expected at least 0 and below 1")
        self.scale = 1 / (1 - self.probability)
        return context.shape

    def drawn_types(self) -> dict[str, TensorType]:
        return {"rand": (FLOAT, (None, *self.out_shape))}

    def draw(self, images: int) -> dict[str, Array]:
        return {"rand": self.random.random((images, *self.out_shape), FLOAT)}

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        if "rand" not in given:
            return inputs[0]
        kept = inputs[0] * self.scale
        return kept - apply("gate", kept, self.probability - given["rand"])
