"""A whole network as one graph for inference, with a snapshot of its weights."""

from collections.abc import Sequence

from convolt.darknet.layers.layer import FLOAT, Layer, Sizes
from convolt.errors import blamed_on
from convolt.graph.network import Network
from convolt.graph.walk import label
from convolt.ops.sources import placeholder
from convolt.ops.tensor import Tensor


def fuse(source: str, shape: Sizes, layers: Sequence[Layer], ends: Sequence[Layer]) -> Network:
    x = previous = placeholder(FLOAT, (None, *shape), "input")
    results: dict[Layer, Tensor] = {}
    for layer in layers:
        inputs = [results[one] if one else previous for one in layer.sources]
        with blamed_on(layer.section.about()):
            previous = layer.build_snapshot(inputs)
        label([previous], _name(layer), inputs)
        results[layer] = previous
    return Network(source, {"input": x}, {_name(layer): results[layer] for layer in ends})


def _name(layer: Layer) -> str:
    return f"{layer.type}_{layer.index}"
