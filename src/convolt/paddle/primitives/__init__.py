"""Primitives: the named builders of engine nodes that programs and eager calls are made of.

A primitive takes nodes by position and plain values, its settings, by name. Stored programs hold
the names of both, so neither may change. A primitive checks its settings itself, since they may
come from a file.

While a program is built, an input may have unknown sizes. A primitive that needs one first checks
all that it can, and then returns a deferred node with every size that is already certain.
"""

from convolt.paddle.primitives import (
    activations,
    arithmetic,
    convolution,
    indexing,
    losses,
    normalization,
    pooling,
    resizing,
    shapes,
    stored_ops,
    training,
)
from convolt.paddle.primitives.registry import Call

__all__ = [
    "Call", "activations", "arithmetic", "convolution", "indexing", "losses", "normalization",
    "pooling", "resizing", "shapes", "stored_ops", "training",
]  # fmt: skip
