"""Darknet's `layer`: a small graph over arrays that it owns."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from convolt.arrays import Array, real_array
from convolt.backends.cpu.memory import contiguous
from convolt.darknet.activations import BY_NAME, Activation, activate
from convolt.darknet.cfg import Section
from convolt.darknet.layers.buffers import ArrayField, OneCell
from convolt.darknet.layers.types import FLOAT, Built, CostType, Given, LayerType, Sizes, State
from convolt.darknet.layers.update import SETTINGS, UPDATES, update_in_place
from convolt.errors import ShapeError
from convolt.ir.gradients import gradients
from convolt.ir.node import Node, TensorType, constant
from convolt.ir.ops.sources import placeholder
from convolt.ir.walk import walk
from convolt.lru import LruCache
from convolt.runtime.executor import Executor

_PER_PASS = "output", "delta", "loss", "rand"
# A full batch and a last short one, for training and for inference, and a comparison with a truth.
_MAX_GRAPHS = 5


class Context(NamedTuple):
    """What a new layer is made from, beside its section."""

    earlier: Sequence["Layer"]
    shape: Sizes
    batch: int
    seed: int
    algorithm: str


class _Graph:
    """Both passes of one layer alone, for one batch size and mode."""

    def __init__(self, layer: "Layer", images: int, learns: bool) -> None:
        self._layer = layer
        self.inputs = [placeholder(FLOAT, (images, *shape)) for shape in layer.source_shapes]
        types: dict[str, TensorType] = layer.drawn_types() if learns else {}
        types |= {name: (FLOAT, (size,)) for name, size in layer.parameter_sizes.items()}
        self.given = {name: placeholder(dtype, shape) for name, (dtype, shape) in types.items()}
        self.learned = [name for name in UPDATES if name in types]
        y, raw, statistics, moments = self.built = layer.build(self.inputs, self.given, learns)
        self.delta = placeholder(FLOAT, (images, *layer.out_shape))
        self.kept = [y, *moments]
        """What the forward pass hands to the backward pass."""
        if learns and raw is not y:
            deltas = (delta for delta in self.deltas if delta is not None)
            self.kept += {raw}.intersection(walk(deltas, {raw, *self.kept}.__contains__))
        self.fetches = [*self.kept, *statistics.values()]

    @functools.cached_property
    def deltas(self) -> list[Node | None]:
        """The deltas of the raw result, of the inputs, and of the parameters that are learned."""
        y, raw, *_ = self.built
        xs = [*self.inputs, *(self.given[name] for name in self.learned)]
        if raw is y:
            return [None, *self._layer.deltas(y, self.delta, xs, self.inputs)]
        return self._layer.deltas(y, self.delta, [raw, *xs], self.inputs)


class Layer:
    """One layer of a `Network`, which makes it from a section of the cfg.

    The fields have Darknet's names and meanings. One that a kind of layer lacks is zero. The
    arrays are float32, and you may write into them. Assigning to such a field copies into it.
    """

    activation, cost_type = Activation.LINEAR, CostType.SSE
    steps = 1
    n = groups = size = stride_x = stride_y = dilation = pad = workspace_size = 0
    bflops = temperature = probability = scale = 0.0
    batch_normalize = False

    output, delta, loss, rand = ArrayField(), ArrayField(), ArrayField(), ArrayField()
    weights, biases, scales = ArrayField(), ArrayField(), ArrayField()
    rolling_mean, rolling_variance = ArrayField(), ArrayField()
    weight_updates, bias_updates, scale_updates = ArrayField(), ArrayField(), ArrayField()

    can_train: ClassVar[bool] = True
    has_cost: ClassVar[bool] = False
    draws_per_image: ClassVar[bool] = False
    """Whether it draws for each image, and not once for a mini-batch."""
    replay: Callable[[], None] | None = None
    """After a compiled step, computes the arrays of its last passes, which it has not kept."""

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
        """The layers that it reads. None stands for `state.input`."""
        self.parameter_sizes: dict[str, int] = {}
        """The size of each parameter, in the order of a weights file."""
        self.owner = self
        """The layer that holds its parameters: itself, or the one that `share_index` names."""
        self.cost = np.zeros(1, FLOAT).view(OneCell)
        self.seed, self._algorithm = context.seed, context.algorithm
        self._parameters: dict[str, Array] = {}
        self._buffers: dict[str, Array] = {}
        self._images, self._learns = self.batch, False
        self._kept: dict[Node, Array] = {}
        self.out_c, self.out_h, self.out_w = self.configure(section, context)
        self.inputs, self.outputs = self.c * self.h * self.w, math.prod(self.out_shape)
        self.nweights = self.parameter_sizes.get("weights", 0)
        self.nbiases = self.parameter_sizes.get("biases", len(self._parameters.get("biases", ())))

    def configure(self, section: Section, context: Context) -> Sizes:
        """Reads the section's options, and returns the output's shape."""
        return context.shape

    def combine(self, inputs: Sequence[Node], given: Given) -> Node:
        """Returns the node of the result before the activation."""
        raise NotImplementedError

    def build(self, inputs: Sequence[Node], given: Given, learns: bool) -> Built:
        """Returns the nodes of the forward pass, for training if the layer `learns`."""
        raw = self.combine(inputs, given)
        return Built(activate(self.activation, raw), raw)

    def deltas(
        self, y: Node, delta: Node, xs: Sequence[Node], inputs: Sequence[Node]
    ) -> list[Node | None]:
        """Returns the delta of each of `xs`, given that of `y`. The pass ends at the `inputs`."""
        return gradients([y], xs, [delta], stops=set(inputs))

    def drawn_types(self) -> dict[str, TensorType]:
        """The types of the random arrays that it needs in training, by name."""
        return {}

    def draw(self, images: int) -> dict[str, Array]:
        """Draws those arrays from `random`, for so many images."""
        return {}

    def build_snapshot(self, inputs: Sequence[Node]) -> Node:
        """Returns the output for inference, with a copy of the parameters as constants."""
        given = {name: constant(self.buffer(name)) for name in self.parameter_sizes}
        return self.build(inputs, given, learns=False).output

    def read_activation(self, default: Activation) -> None:
        self.activation = BY_NAME[self.section.choice("activation", default, BY_NAME)]

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the graphs. A backward pass computes again what was kept for it."""
        self.catch_up()
        state: dict[str, Any] = vars(self) | {"_kept": {}}
        state.pop("_executor", None)
        state.pop("_graph_cache", None)
        return state

    @functools.cached_property
    def _graph_cache(self) -> LruCache[Any]:
        return LruCache(_MAX_GRAPHS)

    @functools.cached_property
    def _executor(self) -> Executor:
        return Executor(algorithm=self._algorithm)

    @functools.cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.index, 0])

    @property
    def label(self) -> str:
        """What errors and summaries call it, such as "convolutional_3"."""
        return f"{self.type}_{self.index}"

    @property
    def learns_in_training(self) -> bool:
        """Whether training differs from inference. A frozen layer still draws at random."""
        return self.train or bool(self.drawn_types())

    @property
    def out_shape(self) -> Sizes:
        return self.out_c, self.out_h, self.out_w

    @property
    def source_shapes(self) -> list[Sizes]:
        return [x.out_shape if x else (self.c, self.h, self.w) for x in self.sources]

    def buffer(self, name: str) -> Array:
        """Returns the array of a field, which it makes on first use."""
        if name in _PER_PASS:
            self.catch_up()
        is_per_pass = name in _PER_PASS or name in self._buffers
        store = self._buffers if is_per_pass else self.owner._parameters
        if name not in store:
            store[name] = self._first_values(name)
        return store[name]

    def catch_up(self) -> None:
        """Computes the arrays of the last passes, if a compiled step has left them out."""
        if self.replay:
            self.replay()

    def swap_parameters(self, parameters: dict[str, Array]) -> dict[str, Array]:
        """Replaces all of its parameters and updates, and returns the old ones."""
        old, self._parameters = self._parameters, parameters
        return old

    def share_parameters(self, other: "Layer") -> None:
        """Takes the very parameters and updates of a layer like it, and learns as that does."""
        self._parameters, self.train = other._parameters, other.train

    def check_training(self) -> None:
        """Reads the options that only training needs, and raises if it cannot be trained."""
        if not self.can_train:
            raise ValueError(f"{self.section.about()} cannot be trained, only run")

    def adopt(self, name: str, values: Array) -> None:
        """Takes the array itself as a parameter, without drawing its first values."""
        self._parameters[name] = values

    def _first_values(self, name: str) -> Array:
        if name in _PER_PASS:
            is_used = {"loss": self.has_cost, "rand": self.draws_per_image}.get(name, True)
            return np.zeros((self._images, *self.out_shape) if is_used else 0, FLOAT)
        learned = {update: one for one, update in UPDATES.items()}.get(name, name)
        return np.full(self.owner.parameter_sizes.get(learned, 0), name == "scales", FLOAT)

    def shaped(self, name: str, values: Array | None, shape: Sizes, images: int = -1) -> Array:
        """Returns one of a state's arrays as a batch of this shape, or raises if it is none."""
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

    def _input_arrays(self, x: Array | None) -> list[Array]:
        own = self.c, self.h, self.w
        arrays = [one.output if one else self.shaped("input", x, own) for one in self.sources]
        self._images = len(arrays[0])
        return arrays

    def _feeds(self, inputs: Sequence[Array]) -> tuple[_Graph, dict[Node, Array]]:
        key = self._images, self._learns
        if (graph := self._graph_cache.get(key)) is None:
            graph = _Graph(self, *key)
            self._graph_cache.put(key, graph)
        feeds = dict(zip(graph.inputs, inputs, strict=True))
        return graph, feeds | {node: self.buffer(name) for name, node in graph.given.items()}

    def forward(self, state: State) -> None:
        """Fills `output`, and clears `delta`. In training it also moves the rolling statistics.

        Args:
            state: Its `input` holds any number of images. A loss layer also reads its `truth`.

        Raises:
            ValueError: The state has no input.
            ShapeError: The input or the truth does not fit the layer.
        """
        self.catch_up()
        inputs = self._input_arrays(state.input)
        self._learns = bool(state.train) and self.learns_in_training
        self._buffers = self.draw(self._images) if self._learns else {}
        graph, feeds = self._feeds(inputs)
        results = dict(zip(graph.fetches, self._executor.run(graph.fetches, feeds), strict=True))
        self._kept = {node: results[node] for node in graph.kept}
        self._buffers["output"] = results[graph.built.output]
        for name, node in graph.built.statistics.items():
            self.buffer(name)[...] = results[node]

    def backward(self, state: State) -> None:
        """Adds to `state.delta`, to the deltas of its other sources, and to its own updates.

        Args:
            state: Its `input` is that of the forward pass. Its `delta` may be None.

        Raises:
            ValueError: The state has no input.
            ShapeError: The input does not fit the layer.
        """
        share = self.propagate(state.input, state.delta is not None)
        if share is not None and state.delta is not None:
            state.delta += share.reshape(state.delta.shape)

    def propagate(self, x: Array | None, to_input: bool) -> Array | None:
        """Runs the backward pass. With `to_input`, returns what it adds to the delta of `x`."""
        self.catch_up()
        graph, feeds = self._feeds(self._input_arrays(x))
        targets: list[Layer | str | None] = [self, *self.sources, *graph.learned]
        wanted = {
            index: delta
            for index, delta in enumerate(graph.deltas)
            if delta is not None and (to_input or targets[index] is not None)
        }
        feeds |= {node: self._kept[node] for node in graph.kept if node in self._kept}
        shares = self._executor.run(list(wanted.values()), feeds | {graph.delta: self.delta})
        input_share = None
        for index, share in zip(wanted, shares, strict=True):
            target = targets[index]
            if target is None:
                input_share = share
            elif isinstance(target, str):
                self.buffer(UPDATES[target])[...] += share
            elif target is self:  # as in Darknet, `delta` becomes that of the raw result
                self._buffers["delta"] = share
            else:
                target.receive(share)
        return input_share

    def receive(self, share: Array) -> None:
        """Adds to `delta`. It may keep the array."""
        if "delta" in self._buffers:
            self.delta[...] += share.reshape(self.delta.shape)
        else:
            self._buffers["delta"] = share.reshape(self.output.shape)

    def update(self, batch: int, learning_rate: float, momentum: float, decay: float) -> None:
        """Adds the updates to the parameters. Shared parameters are left to their owner.

        Args:
            batch: The number of images whose deltas the updates hold.
            learning_rate: The rate for the mean over those images.
            momentum: The share of the updates that is kept for the next time.
            decay: The weight decay, which biases and scales do not get.
        """
        if self.owner is not self:
            return
        settings = SETTINGS.feeds(batch, learning_rate, momentum, decay)
        for name in UPDATES.keys() & self.parameter_sizes.keys():
            arrays = self.buffer(name), self.buffer(UPDATES[name])
            update_in_place(self._executor, name, *arrays, settings)

    def __repr__(self) -> str:
        return f"<{self.type} layer {self.index}: {(self.c, self.h, self.w)} -> {self.out_shape}>"


def earlier_layer(section: Section, key: str, index: int, context: Context) -> Layer:
    """Returns the layer that an option names. A negative index counts back from the new layer."""
    if not -len(context.earlier) <= index < len(context.earlier):
        raise ValueError(f"{section.about(key)} names no layer before layer {len(context.earlier)}")
    return context.earlier[index]
