"""The operators that hold graphs: If, Loop, Scan and SequenceMap.

Where their course is known they are written out, so that they are compiled and fused with the rest.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convolt.arguments import whole_number
from convolt.io.protobuf import MAX_NODES
from convolt.ir.deferred import Builder
from convolt.ir.node import Node, NotKnownError, constant
from convolt.ir.ops.flow import Choice, Repeat, only_value
from convolt.ir.ops.indexing import INDEX, Gather
from convolt.ir.ops.sequences import SequenceAt, SequenceOf
from convolt.ir.ops.sources import ShapeOf, placeholder
from convolt.ir.ops.views import Slice
from convolt.onnx.operators import FLOW_ATTRIBUTES, sequences
from convolt.onnx.reader import Graph, OnnxNode

# A loop that is written out to so many nodes takes about a third of a second to compile.
_MOST_UNROLLED_NODES = 2048
# Together they then stay within the limit on a model's nodes.
_MOST_UNROLLED_LOOPS = MAX_NODES // _MOST_UNROLLED_NODES
_TRUE, _ENDLESS = constant(True), constant(np.iinfo(INDEX).max)


class Flow(NamedTuple):
    """One such node."""

    node: OnnxNode
    scope: dict[str, Node]
    """Its inputs, and all that its graphs read from outside."""
    import_graph: Callable[[Graph, dict[str, Node]], list[Node]]
    is_eager: bool
    """Whether the run is to decide its course. Otherwise NotKnownError is raised if it is open."""

    def results(self) -> Sequence[Node]:
        operator = self.node.operator
        if unknown := self.node.attributes.keys() - FLOW_ATTRIBUTES[operator]:
            raise ValueError(f"attribute {min(unknown)!r} is not supported")
        translators = {"If": self._if, "Loop": self._loop, "Scan": self._scan}
        return translators.get(operator, self._map)()

    def _graph(self, attribute: str, inputs: int) -> Graph:
        graph = self.node.attributes.get(attribute)
        if not isinstance(graph, Graph) or len(graph.inputs) != inputs:
            raise ValueError(f"expected a graph of {inputs} inputs as its {attribute}")
        return graph

    def _builder(self, graph: Graph) -> Builder:
        """It takes the graph's own inputs, and then nodes for those of the scope."""
        outer, import_graph = list(self.scope), self.import_graph

        def build(*nodes: Node) -> list[Node]:
            own = dict(zip(graph.inputs, nodes, strict=False))
            return import_graph(
                graph, dict(zip(outer, nodes[len(graph.inputs) :], strict=True)) | own
            )

        return build

    def _required(self, first: int = 0) -> list[Node]:
        if not all(self.node.inputs[first:]):
            raise ValueError("one of its inputs is missing")
        return [self.scope[name] for name in self.node.inputs[first:]]

    def _if(self) -> Sequence[Node]:
        if len(self.node.inputs) != 1:
            raise ValueError("expected one condition, a then_branch and an else_branch")
        (condition,), captured = self._required(), self.scope.values()
        branches = [self._builder(self._graph(name, 0)) for name in ("else_branch", "then_branch")]
        if self.is_eager:
            return Choice(*branches).of(condition, *captured)
        return branches[bool(only_value(condition.known()))](*captured)

    def _repeated(self, loop: Repeat, *inputs: Node) -> list[Node]:
        if self.is_eager:
            return loop.of(*inputs)
        body: Graph = self.node.attributes["body"]
        # Loops within loops would multiply, so those are written out only for a single turn.
        would_multiply = _has_loop(body) or self.node.loops_before >= _MOST_UNROLLED_LOOPS
        most_turns = 1 if would_multiply else _MOST_UNROLLED_NODES // (1 + _node_count(body))
        return loop.unrolled(most_turns, *inputs)

    def _loop(self) -> Sequence[Node]:
        count, condition, *_ = *map(self.scope.get, self.node.inputs[:2]), None, None
        carried = self._required(2)
        body = self._graph("body", 2 + len(carried))
        stacks = max(len(body.outputs) - 1 - len(carried), 0)
        loop = Repeat(self._builder(body), len(carried), (0,) * stacks)
        return self._repeated(
            loop, count or _ENDLESS, condition or _TRUE, *carried, *self.scope.values()
        )

    def _numbers(self, attribute: str, count: int) -> tuple[int, ...]:
        values: Any = self.node.attributes.get(attribute, (0,) * count)
        if not isinstance(values, tuple) or [*map(type, values)] != [int] * count:
            raise ValueError(f"{attribute} is {values}, expected {count} integers")
        return values

    def _scan(self) -> Sequence[Node]:
        has_batch = self.node.opset < 9
        if has_batch and any(self.node.inputs[:1]):
            raise ValueError("its input sequence_lens is not supported")
        inputs = self._required(has_batch)
        body = self._graph("body", len(inputs))
        given = self.node.attributes.get("num_scan_inputs")
        scanned = whole_number("num_scan_inputs", given, minimum=1, maximum=len(inputs))
        states = len(inputs) - scanned
        stacks = max(len(body.outputs) - states, 0)
        axes, stack_axes = (
            self._numbers("scan_input_axes", scanned),
            self._numbers("scan_output_axes", stacks),
        )
        backwards = self._numbers("directions" if has_batch else "scan_input_directions", scanned)
        stacks_backwards = self._numbers("scan_output_directions", stacks)
        build = self._builder(body)

        def scan(*nodes: Node) -> list[Node]:
            sources = map(_reversed_if, backwards, axes, nodes[states:])
            ordered = [*nodes[:states], *sources, *nodes[len(inputs) :]]
            results = self._along_axes(build, states, axes, stack_axes, ordered)
            return [
                *results[:states],
                *map(_reversed_if, stacks_backwards, stack_axes, results[states:]),
            ]

        nodes = [*inputs, *self.scope.values()]
        if has_batch and not self.is_eager:  # a scan of scans is always left to the run
            raise NotKnownError(_ENDLESS)
        if has_batch:
            return self._along_axes(scan, 0, (0,) * len(inputs), (0,) * (states + stacks), nodes)
        return scan(*nodes)

    def _along_axes(
        self,
        build: Builder,
        states: int,
        axes: Sequence[int],
        stack_axes: tuple[int, ...],
        nodes: list[Node],
    ) -> list[Node]:
        """A loop whose body gets some states, a slice of each of the next nodes, and the rest."""
        end = states + len(axes)

        def turn(number: Node, condition: Node, *given: Node) -> list[Node]:
            slices = (
                Gather(axis)(x, number) for axis, x in zip(axes, given[states:], strict=False)
            )
            return [condition, *build(*given[:states], *slices, *given[end:])]

        count = Gather(0)(ShapeOf()(nodes[states]), constant(axes[0]))
        return self._repeated(Repeat(turn, states, stack_axes), count, _TRUE, *nodes)

    def _map(self) -> Sequence[Node]:
        if not (inputs := self._required()):
            raise ValueError("its input sequence is missing")
        build = self._builder(self._graph("body", len(inputs)))

        def mapped(number: Node, given: Sequence[Node]) -> Sequence[Node]:
            own = (
                SequenceAt()(x, number) if x.dtype.hasobject else x for x in given[: len(inputs)]
            )
            return build(*own, *given[len(inputs) :])

        nodes, count = [*inputs, *self.scope.values()], sequences.length(inputs[0])
        shapeless = [placeholder(x.dtype) for x in nodes]
        empty = [SequenceOf(y.dtype)() for y in mapped(placeholder(INDEX, ()), shapeless)]

        def turn(number: Node, condition: Node, *given: Node) -> list[Node]:
            return [condition, *map(sequences.insert, given, mapped(number, given[len(empty) :]))]

        return self._repeated(Repeat(turn, len(empty), ()), count, _TRUE, *empty, *nodes)


def _reversed_if(is_reversed: int, axis: int, x: Node) -> Node:
    return Slice(axis, None, None, -1)(x) if is_reversed else x


def _inner_graphs(graph: Graph) -> list[Graph]:
    values = (value for node in graph.nodes for value in node.attributes.values())
    return [value for value in values if isinstance(value, Graph)]


def _has_loop(graph: Graph) -> bool:
    has_own = any("body" in node.attributes for node in graph.nodes)
    return has_own or any(map(_has_loop, _inner_graphs(graph)))


def _node_count(graph: Graph) -> int:
    return len(graph.nodes) + sum(map(_node_count, _inner_graphs(graph)))
