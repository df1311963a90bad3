"""Eager mode. Each call runs at once as a small graph, and so does its gradient in `backward`."""

import functools
import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.ir.gradients import gradients
from convolt.ir.node import Node, TensorType
from convolt.ir.ops.sources import placeholder
from convolt.paddle.modes import thread_state
from convolt.paddle.primitives import Call
from convolt.paddle.programs import VarDesc
from convolt.runtime.executor import Executor

# A deep network has a few hundred different calls, and each keeps a few KiB.
_MAX_GRAPHS = 2048

_call_numbers = itertools.count()


class TensorBase(VarDesc):
    """A tensor without its methods: a program's variable, or an array with its history.

    The functions that become methods of `Tensor` are written against this class, and make their
    results with the class of their inputs.
    """

    array: Array | None = None
    """An eager tensor's value. Nothing writes into it, so records of earlier calls may keep it."""
    origin: "tuple[Record, int] | None" = None
    """The call that made it, and which result of that call it is. A leaf has none."""
    grad: Any = None

    @classmethod
    def holding(cls, array: Array) -> Self:
        """Makes an eager tensor around the array, which it does not copy."""
        tensor = cls(array.dtype, array.shape)
        tensor.array = array
        return tensor

    def values(self) -> Array:
        """Returns an eager tensor's own array, which must not be changed."""
        if self.array is None:
            raise TypeError(f"{self.name} is a program's variable, so only a run has its value")
        return self.array


AnyTensor = TypeVar("AnyTensor", bound=TensorBase)


class _CallGraph:
    """The nodes of one call on inputs of given types, and the executor that has compiled them."""

    def __init__(self, call: Call, types: tuple[TensorType, ...]) -> None:
        self.executor = Executor()
        self.inputs = [placeholder(dtype, sizes) for dtype, sizes in types]
        self.outputs = call.build(self.inputs)
        self.output_gradients = [placeholder(y.dtype, y.sizes) for y in self.outputs]
        self._input_gradients: dict[tuple[int, ...], list[Node | None]] = {}

    def input_gradients(self, reached: tuple[int, ...]) -> list[Node | None]:
        """Returns the gradient of each input, when the outputs with these indices have one."""
        if reached not in self._input_gradients:
            outputs = [self.outputs[index] for index in reached]
            seeds = [self.output_gradients[index] for index in reached]
            self._input_gradients[reached] = gradients(outputs, self.inputs, seeds)
        return self._input_gradients[reached]


_call_graph = functools.lru_cache(_MAX_GRAPHS)(_CallGraph)


@dataclass(eq=False)
class Record:
    """A call that gradients may flow back through."""

    graph: _CallGraph
    inputs: Sequence[TensorBase]
    values: dict[Node, Array] | None
    """The arrays of the inputs and the outputs, until `backward` frees them."""
    number: int = field(default_factory=_call_numbers.__next__)
    """Later calls have higher numbers."""


def run(call: Call, inputs: Sequence[TensorBase], tensor_class: type[AnyTensor]) -> list[AnyTensor]:
    """Computes the results of a call, and records it if an input needs a gradient."""
    graph = _call_graph(call, tuple((x.dtype, x.sizes) for x in inputs))
    feeds = {node: x.values() for node, x in zip(graph.inputs, inputs, strict=True)}
    with error_context(call.kind):
        arrays = graph.executor.run(graph.outputs, feeds)
    results = [tensor_class.holding(array) for array in arrays]
    if thread_state.records_calls and not all(x.stop_gradient for x in inputs):
        record = Record(graph, inputs, dict(zip(graph.outputs, arrays, strict=True)) | feeds)
        for index, y in enumerate(results):
            if y.dtype.kind == "f":
                y.origin = record, index
                y.stop_gradient = False
    return results


def backward(y: TensorBase, gradient: TensorBase | None, *, retain_graph: bool) -> None:
    """Adds the gradient of `y` to the `grad` of each leaf that it depends on."""
    seed = np.ones_like(y.values()) if gradient is None else gradient.values().astype(y.dtype)
    if y.stop_gradient:
        return
    pending = _PendingGradients()
    pending.add(y, seed.reshape(y.shape))
    while pending.queue:
        record, output_gradients = pending.pop_latest()
        for x, input_gradient in _input_gradients(record, output_gradients):
            pending.add(x, input_gradient)
        if not retain_graph:
            record.values = None
            record.inputs = ()


class _PendingGradients:
    """The gradients that have reached the outputs of calls, but not yet their inputs."""

    def __init__(self) -> None:
        self.queue: list[tuple[int, Record]] = []
        self._by_record: dict[Record, dict[int, Array]] = {}

    def add(self, x: TensorBase, gradient: Array) -> None:
        """Adds to the gradient of `x`: at once for a leaf, and otherwise for the call behind it."""
        if x.origin is None:
            if x.grad is not None:
                gradient = np.asarray(x.grad.values() + gradient)
            x.grad = x.holding(gradient)
            return
        record, index = x.origin
        if record not in self._by_record:
            self._by_record[record] = {}
            heapq.heappush(self.queue, (-record.number, record))
        sums = self._by_record[record]
        sums[index] = sums[index] + gradient if index in sums else gradient

    def pop_latest(self) -> tuple[Record, dict[int, Array]]:
        """Takes the latest call, whose gradients are complete: only later calls read a result."""
        _, record = heapq.heappop(self.queue)
        return record, self._by_record.pop(record)


def _input_gradients(
    record: Record, output_gradients: dict[int, Array]
) -> list[tuple[TensorBase, Array]]:
    """Computes the gradients of those inputs of a call that need one."""
    if record.values is None:
        raise RuntimeError("backward has freed these calls; give the first retain_graph=True")
    graph = record.graph
    reached = tuple(sorted(output_gradients))
    tensors, nodes = [], []
    for x, node in zip(record.inputs, graph.input_gradients(reached), strict=True):
        if node is not None and not x.stop_gradient:
            tensors.append(x)
            nodes.append(node)
    if not nodes:
        return []
    seeds = {graph.output_gradients[index]: output_gradients[index] for index in reached}
    return list(zip(tensors, graph.executor.run(nodes, record.values | seeds), strict=True))
