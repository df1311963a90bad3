"""Fast 2-D convolution for NumPy arrays."""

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
