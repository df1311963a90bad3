"""[softmax] and [cost]. Given a truth, their forward pass also fills `loss`, `cost` and `delta`."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from convolt.arrays import Array
from convolt.darknet.cfg import Section
from convolt.darknet.layers.layer import FLOAT, Context, CostType, Given, Layer, Sizes, State
from convolt.ir.node import Node
from convolt.ir.ops.normalization import softmax
from convolt.ir.ops.views import reshape

_IGNORED = -1234  # a truth that a masked cost leaves out


class _Loss(Layer):
    has_cost = True

    def compare(self, x: Array, truth: Array) -> tuple[Array, Array]:
        """The loss and the delta of each cell."""
        raise NotImplementedError

    def forward(self, state: State) -> None:
        super().forward(state)
        self.cost[0] = 0
        if state.truth is not None:
            truth = self.shaped("truth", state.truth, self.out_shape, len(self.output))
            with np.errstate(all="ignore"):  # a diverged run shows in the cost
                self.loss, self.delta = self.compare(self.output, truth)
                self.cost[0] = self.loss.sum(dtype=float)


class Softmax(_Loss):
    def configure(self, section: Section, context: Context) -> Sizes:
        section.refuse("tree spatial")
        section.lack_in_training("noloss")
        self.groups = section.whole("groups", 1, minimum=1)
        self.temperature = section.real("temperature", 1, above=0)
        if (cells := math.prod(context.shape)) % self.groups:
            raise ValueError(f"{section.about('groups')} does not divide {cells} inputs")
        return cells, 1, 1

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        runs = reshape(inputs[0], (-1, self.outputs // self.groups))
        return reshape(softmax(runs / self.temperature, [1]), (-1, *self.out_shape))

    def compare(self, x: Array, truth: Array) -> tuple[Array, Array]:
        return -np.log(np.maximum(x, np.finfo(FLOAT).tiny)) * (truth != 0), truth - x

    def propagate(self, x: Array | None, to_input: bool) -> Array:
        """The delta is that of the logits already. Darknet leaves the temperature out."""
        return self.delta.copy()


class Cost(_Loss):
    """As in Darknet, its output is its loss."""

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

    def compare(self, x: Array, truth: Array) -> tuple[Array, Array]:
        error = truth - x
        if self.cost_type is CostType.MASKED:
            error[truth == _IGNORED] = 0
        delta = error.clip(-1, 1) if self.cost_type is CostType.SMOOTH else error
        return delta * (2 * error - delta), delta

    def forward(self, state: State) -> None:
        super().forward(state)
        self.output = self.loss

    def propagate(self, x: Array | None, to_input: bool) -> Array:
        return self.delta * FLOAT.type(self.scale)
