"""Fast 2-D convolution for NumPy arrays."""

import importlib
from types import ModuleType

from convolt import kml
from convolt.conv.explanation import Explanation
from convolt.conv.layer import Conv2d, conv2d
from convolt.conv.transposed import conv2d_grad_input, conv2d_transpose
from convolt.conv.weight_gradient import conv2d_grad_weight
from convolt.errors import ShapeError
from convolt.loading import load
from convolt.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "Conv2d",
    "Explanation",
    "ShapeError",
    "conv2d",
    "conv2d_grad_input",
    "conv2d_grad_weight",
    "conv2d_transpose",
    "get_num_threads",
    "kml",
    "load",
    "set_num_threads",
]


def __getattr__(name: str) -> ModuleType:
    """The larger parts are imported when they are first used."""
    if name not in ("darknet", "ndimage", "paddle", "signal", "tf1", "torch", "train"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
