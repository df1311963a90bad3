"""What convolution and pooling share: TensorFlow's spellings of a window, and its two layouts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convolt.arguments import one_of
from convolt.conv.options import Pair, parse_pair
from convolt.ops.shapes import Sizes
from convolt.ops.tensor import Tensor as Node
from convolt.ops.views import transpose
from convolt.ops.windows import Window
from convolt.tf1.building import operation
from convolt.tf1.tensors import Tensor

_AXES = {"NHWC": ((0, 3, 1, 2), (0, 2, 3, 1)), "NCHW": ((0, 1, 2, 3), (0, 1, 2, 3))}


class Format:
    """The engine's images are (N, C, H, W). A transpose moves no data, so both cost the same."""

    def __init__(self, data_format: str | None) -> None:
        self._inward, self._outward = _AXES[one_of("data_format", data_format or "NHWC", _AXES)]

    def inward(self, sizes: Any) -> tuple[Any, ...]:
        return tuple(sizes[axis] for axis in self._inward)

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
        return parse_pair(name, [numbers[0], numbers[-1]], least=1)

    def window(self, strides: Any, padding: Any, dilations: Any = None) -> Window:
        steps = self.pair("strides", 1 if strides is None else strides)
        gaps = self.pair("dilations", 1 if dilations is None else dilations)
        if not isinstance(padding, list | tuple):
            same = one_of("padding", padding, ("SAME", "VALID")) == "SAME"
            return Window(steps, "same" if same else ((0, 0), (0, 0)), gaps)
        if np.array(padding).shape != (4, 2) or np.any(self.inward(padding)[:2]):
            raise ValueError(f"padding is {padding!r}, expected a pair for each axis of the image")
        rows, columns = (parse_pair("padding", pair, least=0) for pair in self.inward(padding)[2:])
        return Window(steps, (rows, columns), gaps)

    def operation(
        self,
        kind: str,
        name: str | None,
        build: Callable[..., Node],
        inputs: list[Tensor],
        sizes: Sizes | None = None,
    ) -> Tensor:
        """`sizes`, and the first input and the result of `build`, are in the engine's order."""

        def between_transposes(x: Node, *others: Node) -> Node:
            return transpose(build(transpose(x, self._inward), *others), self._outward)

        shape = sizes and tuple(sizes[axis] for axis in self._outward)
        return operation(kind, name, between_transposes, inputs, shape)
