"""`convolt.load`. It imports the engine only when it is called."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from convolt.graph.network import Network


def is_darknet(path: str | os.PathLike[str], weights: object) -> bool:
    return weights is not None or os.fspath(path).lower().endswith(".cfg")


def load(path: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None) -> "Network":
    """Read an ONNX file, or a Darknet cfg and its weights, and return a network to call.

    Raises:
        ValueError: A file is damaged, or needs something that convolt lacks. The message names
            the file, and the node or the line.
    """
    if not is_darknet(path, weights):
        from convolt.onnx import load_onnx

        return load_onnx(path)
    if weights is None:
        raise ValueError(f"{path} is a Darknet cfg, so its weights file is needed too")
    from convolt import darknet

    return darknet.Network(path, weights).fused()
