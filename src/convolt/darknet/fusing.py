"""A whole network as one graph for inference, with a snapshot of its weights."""

from collections.abc import Sequence

from convolt.darknet.layers.layer import Layer
from convolt.darknet.layers.types import FLOAT, Sizes
from convolt.errors import error_context
from convolt.ir.labels import labelled
from convolt.ir.node import Node
from convolt.ir.ops.sources import placeholder
from convolt.ir.walk import walk
from convolt.runtime.network import Network


def fuse(source: str, shape: Sizes, layers: Sequence[Layer], ends: Sequence[Layer]) -> Network:
    return fuse_between(source, shape, layers, (), [layer.label for layer in ends])


def fuse_between(
    source: str,
    shape: Sizes,
    layers: Sequence[Layer],
    inputs: Sequence[str],
    outputs: Sequence[str],
) -> Network:
    """The graph between layers of these labels. It takes the picture too if it still needs it."""
    results = snapshot(shape, layers, inputs)
    if unknown := [name for name in (*inputs, *outputs) if name not in results]:
        raise ValueError(
            f"{source}: no layer is named {unknown[0]!r}; names are like {layers[-1].label!r}"
        )
    ends = {name: results[name] for name in outputs}
    needs_picture = not inputs or results["input"] in walk(ends.values())
    return Network(
        source, {name: results[name] for name in [*inputs, *["input"] * needs_picture]}, ends
    )


def snapshot(shape: Sizes, layers: Sequence[Layer], inputs: Sequence[str]) -> dict[str, Node]:
    """The picture as "input", and each layer's output by its label. Those of `inputs` are fed."""
    previous = placeholder(FLOAT, (None, *shape), "input")
    results = {"input": previous}
    for layer in layers:
        sources = [results[one.label] if one else previous for one in layer.sources]
        with error_context(layer.section.about()), labelled(layer.label):
            previous = layer.build_snapshot(sources)
        if layer.label in inputs:
            previous = placeholder(FLOAT, previous.shape, layer.label)
        results[layer.label] = previous
    return results
