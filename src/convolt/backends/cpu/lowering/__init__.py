"""How each op becomes instructions. An op that no module here registers becomes a host call."""

from convolt.backends.cpu.lowering import (
    elementwise,
    gathering,
    movement,
    pooling,
    quantized,
    sampling,
    weighted,
)
from convolt.backends.cpu.lowering.rules import as_view, input_views, lower, preferred_order

__all__ = [
    "as_view",
    "elementwise",
    "gathering",
    "input_views",
    "lower",
    "movement",
    "pooling",
    "preferred_order",
    "quantized",
    "sampling",
    "weighted",
]
