"""Fast convolution for NumPy arrays."""

import importlib
from typing import TYPE_CHECKING, Any

from convolt import kml
from convolt.conv.explanation import Explanation
from convolt.conv.layer import Conv2d, conv2d
from convolt.conv.signals import Conv1d, conv1d
from convolt.conv.transposed import conv2d_grad_input, conv2d_transpose
from convolt.conv.weight_gradient import conv2d_grad_weight
from convolt.errors import ShapeError
from convolt.loading import load
from convolt.threads import get_num_threads, set_num_threads

if TYPE_CHECKING:
    from convolt.conv.volumes import Conv3d, conv3d

__version__ = "0.1.0"

_SUBPACKAGES = (
    "darknet",
    "ndimage",
    "onnxruntime",
    "paddle",
    "signal",
    "tf1",
    "torch",
    "train",
    "vision",
)

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "Explanation",
    "ShapeError",
    "conv1d",
    "conv2d",
    "conv2d_grad_input",
    "conv2d_grad_weight",
    "conv2d_transpose",
    "conv3d",
    "get_num_threads",
    "kml",
    "load",
    "set_num_threads",
]


def __getattr__(name: str) -> Any:
    """The larger parts are imported when they are first used."""
    if name in ("Conv3d", "conv3d"):
        return getattr(importlib.import_module("convolt.conv.volumes"), name)
    if name not in _SUBPACKAGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
