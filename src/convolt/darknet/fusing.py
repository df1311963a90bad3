"""A whole network as one graph for inference, with a snapshot of its weights."""

from collections.abc import Sequence

from convolt.darknet.layers.layer import Layer
from convolt.darknet.layers.types import FLOAT, Sizes
from convolt.errors import error_context
from convolt.ir.labels import labelled
from convolt.ir.node import Node
from convolt.ir.ops.sources import placeholder
from convolt.runtime.network import Network


def fuse(source: str, shape: Sizes, layers: Sequence[Layer], ends: Sequence[Layer]) -> Network:
    x = previous = placeholder(FLOAT, (None, *shape), "input")
    results: dict[Layer, Node] = {}
    for layer in layers:
        inputs = [results[one] if one else previous for one in layer.sources]
        with error_context(layer.section.about()), labelled(layer.label):
            previous = layer.build_snapshot(inputs)
        results[layer] = previous
    return Network(source, {"input": x}, {layer.label: results[layer] for layer in ends})
