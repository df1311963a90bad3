"""`convolt.load`. It imports the engine only when it is called."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from convolt.graph.network import Network


def load(path: str | os.PathLike[str]) -> "Network":
    """Read an ONNX file, and return a network to call with NumPy arrays.

    Raises:
        ValueError: The file is damaged, or needs operators, attributes or dtypes that convolt
            lacks. The message names the file and the node.
    """
    from convolt.onnx import load_onnx

    return load_onnx(path)
