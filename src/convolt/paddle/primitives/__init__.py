"""What programs and eager calls are made of: named builders of the engine's tensors.

A primitive takes tensors by position, and plain values by name. It checks those itself, since they
may come from a file.
"""

from convolt.paddle.primitives import arithmetic, images, learning, losses, shapes
from convolt.paddle.primitives.registry import Call

__all__ = ["Call", "arithmetic", "images", "learning", "losses", "shapes"]
