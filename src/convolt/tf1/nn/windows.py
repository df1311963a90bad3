"""What convolution and pooling share: TensorFlow's spellings of a window, and its two layouts."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.arguments import one_of, parse_pair
from convolt.arrays import Pair
from convolt.compat.data_format import Layout
from convolt.ir.node import Node
from convolt.ir.shapes import Sizes
from convolt.ir.windows import Window
from convolt.tf1.tensors import Tensor, add_op


class DataFormat(Layout):
    def __init__(self, data_format: str | None) -> None:
        super().__init__(data_format or "NHWC")

    def sizes(self, x: Tensor) -> Sizes:
        return self.inward(x.shape.with_rank(4).as_list())

    def pair(self, name: str, value: Any) -> Pair:
        """From one number, two, or one for each of the four axes."""
        numbers = np.ravel(value).tolist()
        if len(numbers) == 4:
            if self.inward(numbers)[:2] != (1, 1):
                raise ValueError(f"{name} is {value!r}, expected 1 for the batch and the channels")
            numbers = self.inward(numbers)[2:]
        if len(numbers) not in (1, 2):
            raise ValueError(f"{name} is {value!r}, expected 1, 2 or 4 numbers")
        return parse_pair(name, [numbers[0], numbers[-1]], minimum=1)

    def window(self, strides: Any, padding: Any, dilations: Any = None) -> Window:
        steps = self.pair("strides", 1 if strides is None else strides)
        gaps = self.pair("dilations", 1 if dilations is None else dilations)
        if not isinstance(padding, list | tuple):
            same = one_of("padding", padding, ("SAME", "VALID")) == "SAME"
            return Window(steps, "same" if same else ((0, 0), (0, 0)), gaps)
        return Window(steps, self.padding(padding), gaps)

    def add_op(
        self,
        kind: str,
        name: str | None,
        build: Callable[..., Node],
        inputs: list[Tensor],
        sizes: Sizes | None = None,
    ) -> Tensor:
        """`sizes`, and the first input and the result of `build`, are in the engine's order."""
        shape = sizes and self.outward(sizes)
        return add_op(kind, name, functools.partial(self.around, build), inputs, shape)
