"""Decides where each tensor lives, and records the steps that compute it there.

Convolutions and pooling write channels last, and other ops follow their inputs, so one layout runs
through a network. A result, or a part of a concatenation, is written straight to where it belongs.
"""

from collections.abc import Mapping, Sequence

from convolt.backends.cpu import maps
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.scheduling import schedule
from convolt.errors import error_context
from convolt.ir.node import Node
from convolt.ir.ops.joining import Joining
from convolt.ir.ops.views import View
from convolt.ir.walk import readers, walk


def record(emitter: Emitter, outputs: Sequence[Node], fed: Mapping[Node, BufferView]) -> None:
    results = [emitter.result(tensor.sizes, tensor.dtype) for tensor in outputs]
    tensors = list(walk(outputs, lambda tensor: tensor.value is not None))
    places = {x: BufferView.of(x.value) for x in tensors if x.value is not None} | dict(fed)
    computed = schedule([tensor for tensor in tensors if tensor not in places], outputs)
    homes = _homes(computed, _own_places(emitter, computed, places), outputs, results)
    for tensor in computed:
        inputs = [places[source] for source in tensor.inputs]
        view = _view(tensor, inputs)
        places[tensor] = view or homes[tensor]
        if view is None:
            emitter.name = tensor.label
            with error_context(tensor.label):
                tensor.op.record(emitter, homes[tensor], *inputs)
    for tensor, result in zip(outputs, results, strict=True):
        emitter.name = tensor.label
        maps.copy(emitter, result, places[tensor])


def _view(tensor: Node, inputs: list[BufferView]) -> BufferView | None:
    return tensor.op.view(inputs[0], tensor.sizes) if isinstance(tensor.op, View) else None


def _own_places(
    emitter: Emitter, computed: list[Node], given: Mapping[Node, BufferView]
) -> dict[Node, BufferView]:
    """A buffer for each tensor, in the layout that suits it. One that goes unused costs nothing."""
    places, own = dict(given), {}
    for tensor in computed:
        inputs = [places[source] for source in tensor.inputs]
        order = tensor.op.order(tensor.sizes, *inputs)
        own[tensor] = emitter.scratch(tensor.sizes, tensor.dtype, order)
        places[tensor] = _view(tensor, inputs) or own[tensor]
    return own


def _homes(
    computed: list[Node],
    own: Mapping[Node, BufferView],
    outputs: Sequence[Node],
    results: Sequence[BufferView],
) -> dict[Node, BufferView]:
    """Going backwards, each tensor offers its inputs a place inside its own."""
    counts = readers(computed, outputs)
    homes, offered = dict(own), set()

    def offer(tensor: Node, place: BufferView | None) -> None:
        if place is None or tensor not in own or tensor in offered:
            return
        # Other readers would find another layout slow.
        if counts[tensor] == 1 or place.adjacent_axis == own[tensor].adjacent_axis:
            homes[tensor] = place
            offered.add(tensor)

    for tensor, result in zip(outputs, results, strict=True):
        offer(tensor, result)
    for tensor in reversed(computed):
        op, home = tensor.op, homes[tensor]
        if isinstance(op, Joining):
            parts = op.parts(home, *(source.sizes for source in tensor.inputs))
            for source, part in zip(tensor.inputs, parts, strict=False):
                offer(source, part)
        elif isinstance(op, View) and tensor in offered:
            offer(tensor.inputs[0], op.source(home, tensor.inputs[0].sizes))
    return homes
