"""Decides where each node's value lives, and emits the instructions that compute it there.

Convolutions and pooling write channels last, and other ops follow their inputs, so one layout runs
through a network. A result, or a part of a concatenation, is written straight to where it belongs.
"""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.lowering import as_view, input_views, lower, preferred_order
from convolt.backends.cpu.ordering import execution_order
from convolt.errors import error_context
from convolt.ir.node import Node
from convolt.ir.ops.views import View
from convolt.ir.walk import readers, walk

# A model's weights are the same nodes for every input size.
_CONSTANT_VIEWS: WeakKeyDictionary[Node, BufferView] = WeakKeyDictionary()


def emit_graph(emitter: Emitter, outputs: Sequence[Node], fed: Mapping[Node, BufferView]) -> None:
    """Emits all that the outputs depend on. Each output becomes a C-contiguous result."""
    results = [emitter.result(node.sizes, node.dtype) for node in outputs]
    nodes = list(walk(outputs, lambda node: node.value is not None))
    views = {node: _constant_view(node) for node in nodes if node.value is not None}
    views.update(fed)
    computed = execution_order([node for node in nodes if node not in views], outputs)
    targets = _targets(computed, _own_buffers(emitter, computed, views), outputs, results)
    for node in computed:
        inputs = [views[source] for source in node.inputs]
        view = as_view(node.op, node.sizes, *inputs)
        views[node] = view or targets[node]
        if view is None:
            emitter.name = node.label
            with error_context(node.label):
                lower(node.op, emitter, targets[node], *inputs)
    for node, result in zip(outputs, results, strict=True):
        emitter.name = node.label
        maps.copy(emitter, result, views[node])


def _constant_view(node: Node) -> BufferView:
    if (view := _CONSTANT_VIEWS.get(node)) is None:
        view = _CONSTANT_VIEWS[node] = BufferView.of(node.known())
    return view


def _own_buffers(
    emitter: Emitter, computed: list[Node], given: Mapping[Node, BufferView]
) -> dict[Node, BufferView]:
    """A buffer for each node, in the layout that suits it. One that goes unused costs nothing."""
    views, own = dict(given), {}
    for node in computed:
        inputs = [views[source] for source in node.inputs]
        shape = node.sizes
        own[node] = emitter.scratch(shape, node.dtype, preferred_order(node.op, shape, *inputs))
        views[node] = as_view(node.op, shape, *inputs) or own[node]
    return own


def _targets(
    computed: list[Node],
    own: Mapping[Node, BufferView],
    outputs: Sequence[Node],
    results: Sequence[BufferView],
) -> dict[Node, BufferView]:
    """Where each node is written. Going backwards, each offers its inputs a part of its own."""
    reader_counts = readers(computed, outputs)
    targets, moved = dict(own), set()

    def offer(node: Node, view: BufferView) -> None:
        if node not in own or node in moved:
            return
        # Other readers would find another layout slow.
        if reader_counts[node] == 1 or view.adjacent_axis == own[node].adjacent_axis:
            targets[node] = view
            moved.add(node)

    for node, result in zip(outputs, results, strict=True):
        offer(node, result)
    for node in reversed(computed):
        if isinstance(node.op, View) and node not in moved:
            continue  # it will lie wherever its input does
        parts = input_views(node.op, targets[node], *(source.sizes for source in node.inputs))
        for source, part in zip(node.inputs, parts, strict=False):
            offer(source, part)
    return targets
