"""Runs nodes one by one, whatever their shapes. Nothing that it keeps depends on a size."""

import itertools
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convolt.arrays import Array
from convolt.backends.cpu.compiler import evaluate
from convolt.backends.cpu.eager import array_function, borrowed, values_of
from convolt.backends.cpu.instructions import Summary
from convolt.errors import error_context
from convolt.ir.deferred import Builder, Deferred, RunTimeBuilder
from convolt.ir.node import Node, NotKnownError
from convolt.ir.ops.dynamic import NonMaxSuppression
from convolt.ir.ops.flow import Choice, Repeat, only_value
from convolt.ir.ops.indexing import INDEX
from convolt.ir.ops.sampling import RoiAlign
from convolt.ir.ops.sources import placeholder
from convolt.ir.passes import for_eager_run, specialize
from convolt.ir.stages import Section, SectionCompiler, computed_nodes, schedule
from convolt.lru import LruCache

# The ranks of a body's inputs hardly ever change.
_BODIES_PER_NODE = 8
_ALGORITHMS = {NonMaxSuppression: "strips", RoiAlign: "resample", Choice: "body", Repeat: "body"}


class _Step(NamedTuple):
    function: Callable[..., Any]
    reads: list[int]
    """Positions among a run's values."""
    writes: int | list[int]
    """A list if the function returns several."""
    summary: Summary


class EagerGraph:
    """The nodes between some inputs and outputs. Any number of threads may run it."""

    def __init__(
        self, inputs: Sequence[Node], outputs: Sequence[Node], compile_section: SectionCompiler
    ) -> None:
        self.outputs, self._compile_section = outputs, compile_section
        self._positions = {x: position for position, x in enumerate(inputs)}
        self._first_values: list[Any] = [None] * len(inputs)
        nodes = computed_nodes(outputs, self._positions)
        self._siblings: dict[Hashable, list[Node]] = {}
        """The results of each deferred part."""
        order = schedule(nodes, outputs)
        for node in order:
            if isinstance(node, Node) and isinstance(node.op, Deferred):
                self._siblings.setdefault((node.op.build, node.inputs), []).append(node)
        self._steps = [
            self._step(one)
            for one in order
            if isinstance(one, Section) or one not in self._positions
        ]
        self._results = [self._position(node) for node in outputs]
        last_use = {at: index for index, step in enumerate(self._steps) for at in step.reads}
        self._dying: list[list[int]] = [[] for _ in self._steps]
        for position in last_use.keys() - self._results:
            self._dying[last_use[position]].append(position)

    def summaries(self) -> list[Summary]:
        return [step.summary for step in self._steps]

    def run(self, inputs: Sequence[Any], seconds: list[float] | None = None) -> list[Any]:
        """The results may be views of the inputs or of constants. Times go to `seconds`."""
        values = [*inputs, *self._first_values[len(inputs) :]]
        read = values.__getitem__
        for (function, reads, writes, summary), dying in zip(self._steps, self._dying, strict=True):
            began = 0 if seconds is None else time.perf_counter()
            try:
                result = function(*map(read, reads))
            except (IndexError, ValueError, TypeError, ZeroDivisionError) as error:
                with error_context(summary.name):
                    if isinstance(error, ValueError):
                        raise
                    raise ValueError(str(error)) from error
            if isinstance(writes, int):
                values[writes] = result
            else:
                for position, part in zip(writes, result, strict=True):
                    values[position] = part
            for position in dying:
                values[position] = None
            if seconds is not None:
                seconds.append(time.perf_counter() - began)
        return list(map(read, self._results))

    def _position(self, node: Node) -> int:
        if node not in self._positions:
            self._positions[node] = len(self._first_values)
            self._first_values.append(node.value)
        return self._positions[node]

    def _step(self, part: Node | Section) -> _Step:
        function: Callable[..., Any]
        inputs, results, algorithm = list(part.inputs), None, "numpy"
        if isinstance(part, Section):
            node, results, operation = part.outputs[-1], part.outputs, "layers"
            function, algorithm = self._compile_section(part), "section"
        elif isinstance(part.op, Deferred):
            node, results = part, self._siblings[part.op.build, part.inputs]
            function = _deferred(part.op.build, inputs, results, self._compile_section)
            operation = getattr(part.op.build, "name", "deferred")
        else:
            node, operation = part, part.op.name
            function, algorithm = self._function(part), _ALGORITHMS.get(type(part.op), "numpy")
        shapes = tuple(x.shape for x in inputs if x.value is None)
        return _Step(
            function,
            list(map(self._position, inputs)),
            self._position(node) if results is None else list(map(self._position, results)),
            Summary(node.label, operation, algorithm, shapes, node.shape),
        )

    def _function(self, node: Node) -> Callable[..., Any]:
        op = node.op
        if isinstance(op, Choice):
            branches = [
                _Body(build, node.inputs[1:], self._compile_section)
                for build in (op.if_false, op.if_true)
            ]
            return lambda condition, *given: branches[only_value(condition)].graph(given).run(given)
        if isinstance(op, Repeat):
            changing = [placeholder(x.dtype) for x in node.inputs[1 : 2 + op.carried]]
            inputs = [placeholder(INDEX, ()), *changing, *node.inputs[2 + op.carried :]]
            return _loop(op, _Body(op.body, inputs, self._compile_section))
        return array_function(op)


class _Body:
    """What a builder makes of inputs like some nodes. It is built when a run gives their ranks."""

    def __init__(
        self, build: Builder, like: Sequence[Node], compile_section: SectionCompiler
    ) -> None:
        self._build, self._like, self._compile_section = build, like, compile_section
        self._graphs: LruCache[EagerGraph | bool] = LruCache(_BODIES_PER_NODE)

    def graph(self, arrays: Sequence[Any]) -> EagerGraph:
        graph = self.graph_if_built(arrays)
        assert graph is not None, "the body of a branch or a loop defers what it cannot build"
        return graph

    def graph_if_built(self, arrays: Sequence[Any]) -> EagerGraph | None:
        """None if the builder needs more than ranks."""
        ranks = tuple([array.ndim for array in arrays])
        graph = self._graphs.get(ranks)
        if graph is None:
            graph = self._built(ranks)
            self._graphs.put(ranks, graph)
        return graph if isinstance(graph, EagerGraph) else None

    def _built(self, ranks: Sequence[int]) -> EagerGraph | bool:
        inputs = [
            placeholder(x.dtype, x.shape or (None,) * rank) if x.value is None else x
            for x, rank in zip(self._like, ranks, strict=True)
        ]
        try:
            results = self._build(*inputs)
        except NotKnownError:
            return False
        outputs = for_eager_run(specialize(results, {}, evaluate), evaluate)
        return EagerGraph(inputs, outputs, self._compile_section)


def _deferred(
    build: Builder, like: Sequence[Node], results: Sequence[Node], compile_section: SectionCompiler
) -> Callable[..., Sequence[Any]]:
    """A part that needs only ranks is built once. Any other is built on constants in each run."""
    indices = [node.op.index for node in results if isinstance(node.op, Deferred)]

    def wanted(*inputs: Node) -> list[Node]:
        built = build(*inputs)
        return [built[index] for index in indices]

    body = _Body(wanted, like, compile_section)
    shortcut = build.shortcut() if isinstance(build, RunTimeBuilder) else None

    def run(*arrays: Any) -> Sequence[Any]:
        if shortcut and (found := shortcut(*arrays)):
            return [found[index] for index in indices]
        graph = body.graph_if_built(arrays)
        return graph.run(arrays) if graph else values_of(wanted(*map(borrowed, arrays)))

    return run


def _loop(op: Repeat, body: _Body) -> Callable[..., list[Any]]:
    def run(count: Array, condition: Array, *others: Any) -> list[Any]:
        carried, captured = others[: op.carried], others[op.carried :]
        most, turns = only_value(count), []
        for number in itertools.count():
            inputs = (np.int64(number), condition, *carried, *captured)
            if number >= most or not only_value(condition):
                break
            condition, *results = body.graph(inputs).run(inputs)
            carried = tuple(results[: op.carried])
            if op.stack_axes:
                turns.append(results[op.carried :])
        if turns or not op.stack_axes:
            return [*carried, *map(np.stack, zip(*turns, strict=True), op.stack_axes)]
        stacked = body.graph(inputs).outputs[1 + op.carried :]
        return [*carried, *map(_empty_stack, stacked, op.stack_axes)]

    return run


def _empty_stack(item: Node, axis: int) -> Array:
    """A size that only a turn would have shown is 0."""
    shape = [size or 0 for size in item.shape or ()]
    return np.moveaxis(np.empty((0, *shape), item.dtype), 0, axis)
