"""A network's whole training step as one graph: both passes and the update."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from convolt.arrays import Array
from convolt.darknet.layers.layer import Layer
from convolt.darknet.layers.losses import Loss
from convolt.darknet.layers.types import FLOAT, Sizes
from convolt.darknet.layers.update import UPDATES, updated
from convolt.ir.labels import labelled
from convolt.ir.node import Node
from convolt.ir.ops.identity import Identity, StopGradient
from convolt.ir.ops.reduction import reduce
from convolt.ir.ops.sources import placeholder, variable
from convolt.ir.ops.views import reshape
from convolt.runtime.executor import Executor
from convolt.train.ranks import Ranks
from convolt.train.step import MiniBatch, Step, StepGraph, StepResult

Parameters = dict[Layer, dict[str, Array]]
"""Copies of the parameters, by their owner and their name."""


class Examples(NamedTuple):
    """What goes through the passes together."""

    x: Array
    truth: Array
    drawn: Mapping[Layer, Mapping[str, Array]]
    """What each layer has drawn at random for them."""


class _Pass(NamedTuple):
    """One layer's forward pass."""

    inputs: list[Node]
    learned: list[Node]
    """The variables of its parameters that have a gradient."""
    output: Node


class CompiledStep:
    """Does what `forward` and `backward` for each mini-batch, and then `update`, do by layers.

    Args:
        layers: All of a network's layers.
        shape: The shape of one image.
        backward_layers: Those that the backward pass goes through, from the last to the first.
        ranks: The processes that share each batch.
        algorithm: The network's.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        shape: Sizes,
        backward_layers: Sequence[Layer],
        ranks: Ranks,
        algorithm: str,
    ) -> None:
        self._layers, self._executor = layers, Executor(algorithm=algorithm)
        self._x = placeholder(FLOAT, (None, *shape), "x")
        self._truth = placeholder(FLOAT, (None, None), "truth")
        self._variables: dict[tuple[Layer, str], Node] = {}
        self._drawn: dict[tuple[Layer, str], Node] = {}
        self._statistics: dict[Node, Node] = {}
        self._costs: dict[Layer, Node] = {}
        self._deltas: dict[Layer, Node] = {}
        """Of each layer's output. The forward pass starts them, and the backward pass adds more."""

        parameter_deltas = self._backward(self._forward(), backward_layers)
        costs = list(self._costs.values())
        mean_cost = functools.reduce(Node.__add__, costs) / len(costs)
        graph = StepGraph(
            mean_cost, parameter_deltas, self._statistics, self._update, False, outputs=costs
        )
        self._step = Step(graph, self._executor, ranks)

    def run(
        self,
        mini_batches: Iterable[Examples],
        batch: int,
        settings: Mapping[Node, Array],
        wants_to_stop: bool,
    ) -> tuple[StepResult, Parameters]:
        """Takes a step, and writes its results into the layers' own arrays and their `cost`.

        Returns:
            The result, whose loss is the whole batch's cost, and the parameters before the step.
        """
        before: Parameters = {layer: {} for layer in self._layers}
        values = self._executor.variables
        for (layer, name), x in self._variables.items():
            # Users may write into a layer's array, so packed weights must not depend on that.
            if name in layer.parameter_sizes:
                values[x] = before[layer][name] = layer.buffer(name).copy()
            else:
                values[x] = layer.buffer(name)
        result = self._step.run(map(self._mini_batch, mini_batches), batch, settings, wants_to_stop)
        for (layer, name), x in self._variables.items():
            layer.buffer(name)[...] = values.pop(x)
        for layer, cost in zip(self._costs, result.outputs, strict=False):
            layer.cost[0] = cost
        return result, before

    def _mini_batch(self, examples: Examples) -> MiniBatch:
        x, truth, drawn = examples
        feeds = {node: drawn[layer][name] for (layer, name), node in self._drawn.items()}
        return MiniBatch({self._x: x, self._truth: truth.reshape(len(x), -1), **feeds}, len(x))

    def _variable(self, layer: Layer, name: str, size: int) -> Node:
        key = layer.owner, name
        if key not in self._variables:
            self._variables[key] = variable(FLOAT, (size,), f"{layer.owner.label}.{name}")
        return self._variables[key]

    def _forward(self) -> dict[Layer, _Pass]:
        passes: dict[Layer, _Pass] = {}
        outputs: dict[Layer | None, Node] = {None: self._x}
        for layer in self._layers:
            with labelled(layer.label):
                # Nodes of its own, at which its backward pass ends.
                inputs = [
                    Identity()(reshape(outputs[source], (-1, *shape)))
                    for source, shape in zip(layer.sources, layer.source_shapes, strict=True)
                ]
                passes[layer] = self._layer_pass(layer, inputs)
            outputs[layer] = outputs[None] = passes[layer].output
        return passes

    def _layer_pass(self, layer: Layer, inputs: list[Node]) -> _Pass:
        own = {name: self._variable(layer, name, n) for name, n in layer.parameter_sizes.items()}
        # Layers that share parameters each move the rolling statistics on.
        given = {name: self._statistics.get(x, x) for name, x in own.items()}
        for name, (dtype, shape) in layer.drawn_types().items():
            given[name] = self._drawn[layer, name] = placeholder(dtype, shape, name)
        y, _, statistics, _ = layer.build(inputs, given, layer.learns_in_training)
        for name, value in statistics.items():
            self._statistics[own[name]] = StopGradient()(value)
        if isinstance(layer, Loss):
            losses, self._deltas[layer] = layer.compare(y, self._truth)
            self._costs[layer] = reduce("add", losses, range(losses.rank), keep=False)
            y = losses if layer.outputs_loss else y
        return _Pass(inputs, [own[name] for name in UPDATES if name in own], y)

    def _backward(self, passes: Mapping[Layer, _Pass], layers: Sequence[Layer]) -> dict[Node, Node]:
        """Returns the delta of each parameter's variable that the pass reaches."""
        found: dict[Node, Node] = {}
        deltas = self._deltas
        for layer in layers:
            if layer not in deltas:
                continue
            inputs, learned, y = passes[layer]
            with labelled(f"gradient of {layer.label}"):
                shares = layer.deltas(y, deltas[layer], [*inputs, *learned], inputs)
            previous = self._layers[layer.index - 1] if layer.index else None
            for source, share in zip(layer.sources, shares, strict=False):
                target = source or previous
                if target and share:
                    share = reshape(share, (-1, *target.out_shape))
                    deltas[target] = deltas[target] + share if target in deltas else share
            for x, share in zip(learned, shares[len(inputs) :], strict=True):
                if share:
                    found[x] = found[x] + share if x in found else share
        return found

    def _update(self, batch_deltas: Mapping[Node, Node]) -> dict[Node, Node]:
        new_values = {}
        for (layer, name), x in reversed(list(self._variables.items())):
            is_changed = name in UPDATES and (layer.train or x in batch_deltas)
            if not is_changed:
                continue
            updates = self._variable(layer, UPDATES[name], x.size(0))
            total = updates + batch_deltas[x] if x in batch_deltas else updates
            if layer.train:
                new_values[x], total = updated(name, x, total)
            new_values[updates] = total
        return new_values
