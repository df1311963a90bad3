"""A network's layers for images of another size."""

import dataclasses
import warnings
from collections.abc import Sequence

from convolt.darknet.layers import make_layers
from convolt.darknet.layers.layer import Layer
from convolt.darknet.layers.types import Sizes
from convolt.errors import error_context


def resized(layers: Sequence[Layer], shape: Sizes, algorithm: str) -> list[Layer]:
    """Layers that share these ones' parameters and updates.

    Raises:
        ValueError: They cannot take this shape.
    """
    sections = [dataclasses.replace(layer.section, lacking=[]) for layer in layers]
    size = f"for images of {shape[2]} x {shape[1]}"
    with error_context(size), warnings.catch_warnings(action="ignore"):  # each was given before
        others = make_layers(sections, shape, layers[0].batch, layers[0].seed, algorithm)
        for layer, other in zip(layers, others, strict=True):
            if other.parameter_sizes != layer.parameter_sizes:
                raise ValueError(f"{layer.section.about()} would need other weights")
            other.share_parameters(layer)
    return others
