"""Darknet's `layer`: a small graph over buffers that it owns."""

import enum
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from convolt.arrays import Array, Shape, real_array
from convolt.backends.cpu.memory import contiguous
from convolt.darknet.activations import BY_NAME, Activation, activate
from convolt.darknet.cfg import Section
from convolt.darknet.layers.buffers import Buffer, OneCell
from convolt.errors import ShapeError
from convolt.ir.gradients import gradients
from convolt.ir.node import Node, constant
from convolt.ir.ops.sources import placeholder
from convolt.ir.walk import walk
from convolt.runtime.executor import Executor

FLOAT = np.dtype(np.float32)
UPDATES = {"weights": "weight_updates", "biases": "bias_updates", "scales": "scale_updates"}
_PER_PASS = "output", "delta", "loss", "rand"
_KINDS = """convolutional connected maxpool avgpool local_avgpool dropout softmax cost crop route
shortcut upsample scale_channels sam reorg reorg3d yolo region"""

LayerType = enum.StrEnum("LayerType", _KINDS.upper())  # type: ignore[misc]
Sizes = tuple[int, int, int]
Given = Mapping[str, Node]
"""A layer's parameters by name, which are flat."""


class CostType(enum.StrEnum):
    SSE = enum.auto()
    MASKED = enum.auto()
    SMOOTH = enum.auto()


@dataclass
class State:
    """What a layer gets from its network. The arrays may have any shape of the right size."""

    input: Array | None = None
    delta: Array | None = None
    """Of the input. `backward` adds to it."""
    truth: Array | None = None
    train: bool = False


class Context(NamedTuple):
    """What a new layer is made from, beside its section."""

    earlier: Sequence["Layer"]
    shape: Sizes
    batch: int
    seed: int
    algorithm: str


class Built(NamedTuple):
    output: Node
    raw: Node
    """Before batch norm and the activation. A backward pass leaves its gradient in `delta`."""
    statistics: tuple[Node, ...] = ()


class _Graph:
    """A layer for one batch size and mode."""

    def __init__(self, layer: "Layer", images: int, learns: bool) -> None:
        self.inputs = [placeholder(FLOAT, (images, *shape)) for shape in layer.source_shapes]
        shapes: dict[str, Shape] = {name: (size,) for name, size in layer.parameter_sizes.items()}
        shapes |= {"rand": (images, *layer.out_shape)} if layer.draws and learns else {}
        self.given = {name: placeholder(FLOAT, shape) for name, shape in shapes.items()}
        y, raw, statistics = self.built = layer.build(self.inputs, self.given, learns)
        self.delta, self.learned = placeholder(FLOAT, y.sizes), [n for n in UPDATES if n in shapes]
        self.kept = [y, *statistics]
        """What the forward pass hands to the backward pass."""
        if learns and raw is not y:
            slopes = (slope for slope in self.slopes if slope is not None)
            self.kept += {raw}.intersection(walk(slopes, {raw, *self.kept}.__contains__))

    @functools.cached_property
    def slopes(self) -> list[Node | None]:
        """Of the raw result, the inputs, and the parameters that learn."""
        xs = [self.built.raw, *self.inputs, *(self.given[name] for name in self.learned)]
        return gradients([self.built.output], xs, [self.delta])


class Layer:
    """The fields have Darknet's names and meanings. One that a kind of layer lacks is zero."""

    activation, cost_type = Activation.LINEAR, CostType.SSE
    steps = 1
    n = groups = size = stride_x = stride_y = dilation = pad = workspace_size = 0
    bflops = temperature = probability = scale = 0.0
    batch_normalize = False

    output, delta, loss, rand = Buffer(), Buffer(), Buffer(), Buffer()
    weights, biases, scales = Buffer(), Buffer(), Buffer()
    rolling_mean, rolling_variance = Buffer(), Buffer()
    weight_updates, bias_updates, scale_updates = Buffer(), Buffer(), Buffer()

    can_train: ClassVar[bool] = True
    draws: ClassVar[bool] = False
    has_cost: ClassVar[bool] = False

    def __init__(self, section: Section, context: Context) -> None:
        self.section, self.type = section, LayerType(section.kind)
        self.index, self.batch, self.train = len(context.earlier), context.batch, True
        self.c, self.h, self.w = context.shape
        self.stopbackward = section.whole("stopbackward", 0)
        self.onlyforward = section.flag("onlyforward")
        section.refuse("dontload dontloadscales numload antialiasing")
        section.lack_in_training("dont_update burnin_update train_only_bn clip dynamic_minibatch")
        section.lack_in_training("learning_rate", off=1)
        section.accept("stream wait_stream dontsave")
        self.sources: list[Layer | None] = [None]
        """None stands for `state.input`."""
        self.parameter_sizes: dict[str, int] = {}
        """In the order of a weights file."""
        self.owner = self
        """Of the parameters."""
        self.cost = np.zeros(1, FLOAT).view(OneCell)
        self.seed, self._algorithm = context.seed, context.algorithm
        self._parameters: dict[str, Array] = {}
        self._buffers: dict[str, Array] = {}
        self._images, self._learns = self.batch, False
        self._kept: dict[Node, Array] = {}
        self._graphs: dict[tuple[int, bool], _Graph] = {}
        self.out_c, self.out_h, self.out_w = self.configure(section, context)
        self.inputs, self.outputs = self.c * self.h * self.w, math.prod(self.out_shape)
        self.nweights = self.parameter_sizes.get("weights", 0)
        self.nbiases = self.parameter_sizes.get("biases", len(self._parameters.get("biases", ())))

    def configure(self, section: Section, context: Context) -> Sizes:
        """Reads the options, and gives the output's shape."""
        return context.shape

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        """The result before the activation."""
        raise NotImplementedError

    def build(self, inputs: Sequence[Node], given: Given, learns: bool) -> Built:
        raw = self.combine(inputs, given)
        return Built(activate(self.activation, raw), raw)

    def build_snapshot(self, inputs: Sequence[Node]) -> Node:
        """The output for inference, with a copy of the parameters as constants."""
        given = {name: constant(self.buffer(name)) for name in self.parameter_sizes}
        return self.build(inputs, given, learns=False).output

    def read_activation(self, default: Activation) -> None:
        self.activation = BY_NAME[self.section.choice("activation", default, BY_NAME)]

    def __getstate__(self) -> dict[str, Any]:
        """Without graphs and plans. A backward pass computes again what was kept for it."""
        state: dict[str, Any] = vars(self) | {"_graphs": {}, "_kept": {}}
        state.pop("_executor", None)
        return state

    @functools.cached_property
    def _executor(self) -> Executor:
        return Executor(algorithm=self._algorithm)

    @functools.cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.index, 0])

    @property
    def out_shape(self) -> Sizes:
        return self.out_c, self.out_h, self.out_w

    @property
    def source_shapes(self) -> list[Sizes]:
        return [x.out_shape if x else (self.c, self.h, self.w) for x in self.sources]

    def buffer(self, name: str) -> Array:
        store = self._buffers if name in _PER_PASS else self.owner._parameters
        if name not in store:
            store[name] = self._first_values(name)
        return store[name]

    def adopt(self, name: str, values: Array) -> None:
        """Takes the array itself as a parameter, without drawing its first values."""
        self._parameters[name] = values

    def _first_values(self, name: str) -> Array:
        if name in _PER_PASS:
            is_used = {"loss": self.has_cost, "rand": self.draws}.get(name, True)
            return np.zeros((self._images, *self.out_shape) if is_used else 0, FLOAT)
        learned = {update: one for one, update in UPDATES.items()}.get(name, name)
        return np.full(self.owner.parameter_sizes.get(learned, 0), name == "scales", FLOAT)

    def shaped(self, name: str, values: Array | None, shape: Sizes, images: int = -1) -> Array:
        """One of a state's arrays, as a batch of floats."""
        if values is None:
            raise ValueError(f"layer {self.index} needs state.{name}")
        array, size = real_array(name, values), math.prod(shape)
        if not array.size or array.size % size or images not in (-1, array.size // size):
            count = "N" if images < 0 else images
            raise ShapeError(
                f"{self.section.about()} takes {count} of {shape}, but {name} has shape "
                f"{array.shape}"
            )
        return contiguous(array, FLOAT).reshape(-1, *shape)

    def _feeds(self, x: Array | None) -> tuple[_Graph, dict[Node, Array]]:
        own = self.c, self.h, self.w
        arrays = [one.output if one else self.shaped("input", x, own) for one in self.sources]
        self._images = len(arrays[0])
        key = self._images, self._learns
        if key not in self._graphs:
            if len(self._graphs) > 3:  # a full batch and a last one, in both modes
                self._graphs.clear()
            self._graphs[key] = _Graph(self, *key)
        graph = self._graphs[key]
        feeds = dict(zip(graph.inputs, arrays, strict=True))
        return graph, feeds | {node: self.buffer(name) for name, node in graph.given.items()}

    def forward(self, state: State) -> None:
        """Fills `output`, and clears `delta`."""
        self._buffers, self._learns = {}, bool(state.train) and (self.train or self.draws)
        graph, feeds = self._feeds(state.input)
        if "rand" in graph.given:
            self.random.random(dtype=FLOAT, out=self.rand)
        self._kept = dict(zip(graph.kept, self._executor.run(graph.kept, feeds), strict=True))
        self._buffers["output"] = self._kept[graph.built.output]
        self.observe(*(self._kept[node].ravel() for node in graph.built.statistics))

    def observe(self, *statistics: Array) -> None:
        """Takes those of a mini-batch."""

    def backward(self, state: State) -> None:
        """Adds to `state.delta`, to the deltas of other sources, and to the updates."""
        share = self.propagate(state.input, state.delta is not None)
        if share is not None and state.delta is not None:
            state.delta += share.reshape(state.delta.shape)

    def propagate(self, x: Array | None, to_input: bool) -> Array | None:
        """The same, but it gives the share of `state.delta`."""
        graph, feeds = self._feeds(x)
        targets = [self, *self.sources, *graph.learned]
        wanted = [
            (target, slope)
            for target, slope in zip(targets, graph.slopes, strict=True)
            if slope is not None and (to_input or target is not None)
            if target is not self or slope is not graph.delta
        ]
        feeds |= {node: self._kept[node] for node in graph.kept if node in self._kept}
        shares = self._executor.run(
            [slope for _, slope in wanted], feeds | {graph.delta: self.delta}
        )
        found = None
        for (target, _), share in zip(wanted, shares, strict=True):
            if target is None:
                found = share
            elif target is self:
                self._buffers["delta"] = share
            elif isinstance(target, Layer):
                target.receive(share)
            else:
                self.buffer(UPDATES[str(target)])[...] += share
        return found

    def receive(self, share: Array) -> None:
        """Adds to `delta`. It may keep the array."""
        if "delta" in self._buffers:
            self.delta[...] += share.reshape(self.delta.shape)
        else:
            self._buffers["delta"] = share.reshape(self.output.shape)

    @np.errstate(all="ignore")  # a diverged run shows in the cost
    def update(self, batch: int, learning_rate: float, momentum: float, decay: float) -> None:
        """Shared parameters are updated by their owner alone."""
        for name in UPDATES.keys() & self.parameter_sizes.keys() if self.owner is self else ():
            values, updates = self.buffer(name), self.buffer(UPDATES[name])
            if name == "weights":
                updates -= FLOAT.type(decay * batch) * values
            values += FLOAT.type(learning_rate / batch) * updates
            updates *= FLOAT.type(momentum)

    def __repr__(self) -> str:
        return f"<{self.type} layer {self.index}: {(self.c, self.h, self.w)} -> {self.out_shape}>"


def earlier_layer(section: Section, key: str, index: int, context: Context) -> Layer:
    """A negative index counts back from the new layer."""
    if not -len(context.earlier) <= index < len(context.earlier):
        raise ValueError(f"{section.about(key)} names no layer before layer {len(context.earlier)}")
    return context.earlier[index]
