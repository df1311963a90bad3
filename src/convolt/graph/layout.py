"""Decides where each tensor lives, and records the steps that compute it there.

Convolutions and pooling write channels last, and other ops follow their inputs, so one layout runs
through a network. A result, or a part of a concatenation, is written straight to where it belongs.
"""

from collections.abc import Mapping, Sequence

from convolt.errors import blamed_on
from convolt.graph.schedule import schedule
from convolt.graph.walk import readers, walk
from convolt.ops.joining import Joining
from convolt.ops.tensor import Tensor
from convolt.ops.views import View
from convolt.steps import maps
from convolt.steps.place import Place
from convolt.steps.recorder import Recorder


def record(recorder: Recorder, outputs: Sequence[Tensor], fed: Mapping[Tensor, Place]) -> None:
    results = [recorder.result(tensor.sizes, tensor.dtype) for tensor in outputs]
    tensors = list(walk(outputs, lambda tensor: tensor.value is not None))
    places = {x: Place.of(x.value) for x in tensors if x.value is not None} | dict(fed)
    computed = schedule([tensor for tensor in tensors if tensor not in places], outputs)
    homes = _homes(computed, _own_places(recorder, computed, places), outputs, results)
    for tensor in computed:
        inputs = [places[source] for source in tensor.inputs]
        view = _view(tensor, inputs)
        places[tensor] = view or homes[tensor]
        if view is None:
            recorder.name = tensor.label
            with blamed_on(tensor.label):
                tensor.op.record(recorder, homes[tensor], *inputs)
    for tensor, result in zip(outputs, results, strict=True):
        recorder.name = tensor.label
        maps.copy(recorder, result, places[tensor])


def _view(tensor: Tensor, inputs: list[Place]) -> Place | None:
    return tensor.op.view(inputs[0], tensor.sizes) if isinstance(tensor.op, View) else None


def _own_places(
    recorder: Recorder, computed: list[Tensor], given: Mapping[Tensor, Place]
) -> dict[Tensor, Place]:
    """A buffer for each tensor, in the layout that suits it. One that goes unused costs nothing."""
    places, own = dict(given), {}
    for tensor in computed:
        inputs = [places[source] for source in tensor.inputs]
        order = tensor.op.order(tensor.sizes, *inputs)
        own[tensor] = recorder.scratch(tensor.sizes, tensor.dtype, order)
        places[tensor] = _view(tensor, inputs) or own[tensor]
    return own


def _homes(
    computed: list[Tensor],
    own: Mapping[Tensor, Place],
    outputs: Sequence[Tensor],
    results: Sequence[Place],
) -> dict[Tensor, Place]:
    """Going backwards, each tensor offers its inputs a place inside its own."""
    counts = readers(computed, outputs)
    homes, offered = dict(own), set()

    def offer(tensor: Tensor, place: Place | None) -> None:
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
