"""[softmax] and [cost]. Given a truth, their forward pass also fills `loss`, `cost` and `delta`."""

import math
import warnings
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from convolt.arrays import Array
from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import Context, Layer
from convolt.darknet.layers.types import FLOAT, CostType, Given, Sizes, State
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, clip, where
from convolt.ir.ops.normalization import softmax
from convolt.ir.ops.sources import placeholder
from convolt.ir.ops.views import reshape

_IGNORED = -1234  # a truth that a masked cost leaves out


class Loss(Layer):
    """A layer at which the backward pass starts."""

    has_cost = True
    outputs_loss: ClassVar[bool] = False
    """Whether its `output` is its `loss`."""

    def compare(self, y: Node, truth: Node) -> tuple[Node, Node]:
        """Returns the loss and the delta of each element, given a row of truth for each image."""
        raise NotImplementedError

    def truth_rows(self, truth: Array, images: int) -> Array:
        """Returns a row for each image, or raises if the truth does not fit."""
        return self.shaped("truth", truth, self.out_shape, images).reshape(images, -1)

    def compares_in(self, state: State) -> bool:
        """Whether a pass uses its truth."""
        return True

    def forward(self, state: State) -> None:
        super().forward(state)
        self.cost[0] = 0
        if state.truth is not None and self.compares_in(state):
            truth = self.truth_rows(state.truth, len(self.output))
            inputs, outputs = self._comparison()
            feeds = dict(zip(inputs, (self.output, truth), strict=True))
            self.loss, self.delta = self._executor.run(outputs, feeds)
            with np.errstate(all="ignore"):  # a diverged run shows in the cost
                self.cost[0] = self.loss.sum(dtype=float)
        if self.outputs_loss:
            self.output = self.loss

    def _comparison(self) -> tuple[Sequence[Node], Sequence[Node]]:
        if (found := self._graph_cache.get(self.cost_type)) is None:
            y, truth = placeholder(FLOAT, (None, *self.out_shape)), placeholder(FLOAT, (None, None))
            found = (y, truth), self.compare(y, truth)
            self._graph_cache.put(self.cost_type, found)
        return found


class Softmax(Loss):
    def configure(self, section: Section, context: Context) -> Sizes:
        section.refuse("tree spatial")
        section.lack_in_training("noloss")
        self.groups = section.whole("groups", 1, minimum=1)
        self.temperature = section.real("temperature", 1, above=0)
        if (size := math.prod(context.shape)) % self.groups:
            raise ValueError(f"{section.about('groups')} does not divide {size} inputs")
        return size, 1, 1

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        groups = reshape(inputs[0], (-1, self.outputs // self.groups))
        return reshape(softmax(groups / self.temperature, [1]), (-1, *self.out_shape))

    def compare(self, y: Node, truth: Node) -> tuple[Node, Node]:
        truth = reshape(truth, (-1, *self.out_shape))
        logarithms = apply("log", apply("maximum", y, float(np.finfo(FLOAT).tiny)))
        return -logarithms * apply("sign", apply("absolute", truth)), truth - y

    def deltas(
        self, y: Node, delta: Node, xs: Sequence[Node], inputs: Sequence[Node]
    ) -> list[Node | None]:
        """The delta is that of the logits already. Darknet leaves the temperature out."""
        return [reshape(delta, (-1, self.c, self.h, self.w))]


class Cost(Loss):
    outputs_loss = True

    def configure(self, section: Section, context: Context) -> Sizes:
        section.lack_in_training("ratio thresh")
        section.accept("noobj")
        self.scale, kind = section.real("scale", 1), section.text("type", CostType.SSE)
        if kind in list(CostType):
            self.cost_type = CostType(kind)
        else:
            warnings.warn(f"{section.about('type')} is read as sse, as in Darknet", stacklevel=2)
        return context.shape

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        return inputs[0]

    def compare(self, y: Node, truth: Node) -> tuple[Node, Node]:
        truth = reshape(truth, (-1, *self.out_shape))
        error = truth - y
        if self.cost_type is CostType.MASKED:
            error = where(apply("equal", truth, _IGNORED), 0, error)
        delta = clip(error, -1, 1) if self.cost_type is CostType.SMOOTH else error
        return delta * (2 * error - delta), delta

    def deltas(
        self, y: Node, delta: Node, xs: Sequence[Node], inputs: Sequence[Node]
    ) -> list[Node | None]:
        return [delta * self.scale]
