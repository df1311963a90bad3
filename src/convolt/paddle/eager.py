"""Eager calls. Each runs at once as a small graph, and so does its gradient in `backward`."""

import functools
import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.ir.gradients import gradients
from convolt.ir.node import Node, TensorType
from convolt.ir.ops.sources import placeholder
from convolt.paddle.modes import thread
from convolt.paddle.primitives import Call
from convolt.paddle.tensors import Tensor
from convolt.runtime.executor import Executor

# A deep network has a few hundred different calls, and each keeps a few KiB.
_MAX_GRAPHS = 2048

_numbers = itertools.count()


class _Graph:
    def __init__(self, call: Call, types: tuple[TensorType, ...]) -> None:
        self.executor, self.kind = Executor(), call.kind
        self.inputs = [placeholder(*one) for one in types]
        self.outputs = call.build(self.inputs)
        self.seeds = [placeholder(y.dtype, y.sizes) for y in self.outputs]
        self.gradients = functools.cache(self._gradients)

    def _gradients(self, seeded: tuple[int, ...]) -> list[Node | None]:
        ys, seeds = ([nodes[at] for at in seeded] for nodes in (self.outputs, self.seeds))
        return gradients(ys, self.inputs, seeds)


_graph = functools.lru_cache(_MAX_GRAPHS)(_Graph)


@dataclass(eq=False)
class Record:
    """A call that gradients may flow back through."""

    graph: _Graph
    inputs: Sequence[Tensor]
    values: dict[Node, Array] | None
    """Of the inputs and the outputs, until `backward` frees them."""
    number: int = field(default_factory=_numbers.__next__)


def run(call: Call, inputs: Sequence[Tensor]) -> list[Tensor]:
    graph = _graph(call, tuple((x.dtype, x.sizes) for x in inputs))
    feeds = {node: x.values() for node, x in zip(graph.inputs, inputs, strict=True)}
    with error_context(call.kind):
        arrays = graph.executor.run(graph.outputs, feeds)
    results = list(map(Tensor.holding, arrays))
    if thread.records and not all(x.stop_gradient for x in inputs):
        record = Record(graph, inputs, dict(zip(graph.outputs, arrays, strict=True)) | feeds)
        for at, y in enumerate(results):
            if y.dtype.kind == "f":
                y.origin, y.stop_gradient = (record, at), False
    return results


def backward(y: Tensor, seed: Tensor | None, keeps: bool) -> None:
    """Adds to the `grad` of each tensor that no call made. Later calls go first."""
    shares: dict[Record, dict[int, Array]] = {}
    queue: list[tuple[int, Record]] = []

    def give(x: Tensor, share: Array) -> None:
        if x.origin is None:
            x.grad = Tensor.holding(
                share if x.grad is None else np.asarray(x.grad.values() + share)
            )
            return
        record, at = x.origin
        if record not in shares:
            heapq.heappush(queue, (-record.number, record))
        own = shares.setdefault(record, {})
        own[at] = own[at] + share if at in own else share

    first = np.ones_like(y.values()) if seed is None else seed.values().astype(y.dtype)
    if not y.stop_gradient:
        give(y, first.reshape(y.shape))
    while queue:
        _, record = heapq.heappop(queue)
        graph, seeds = record.graph, shares.pop(record)
        if record.values is None:
            raise RuntimeError("backward has freed these calls; give the first retain_graph=True")
        pairs = zip(record.inputs, graph.gradients(tuple(sorted(seeds))), strict=True)
        wanted = [(x, node) for x, node in pairs if node is not None and not x.stop_gradient]
        feeds = record.values | {graph.seeds[at]: share for at, share in sorted(seeds.items())}
        found = graph.executor.run([node for _, node in wanted], feeds) if wanted else []
        for (x, _), share in zip(wanted, found, strict=True):
            give(x, share)
        if not keeps:
            record.values, record.inputs = None, ()
