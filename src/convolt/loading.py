"""`convolt.load`. It imports the engine only when it is called."""

import os
from typing import TYPE_CHECKING

from convolt.arguments import one_of
from convolt.ir.geometry import CPU_ALGORITHMS

if TYPE_CHECKING:
    from convolt.runtime.network import Network


def is_darknet(path: str | os.PathLike[str], weights: object) -> bool:
    """Whether the arguments of `load` name a Darknet model."""
    return weights is not None or os.fspath(path).lower().endswith(".cfg")


def load(
    path: str | os.PathLike[str],
    weights: str | os.PathLike[str] | None = None,
    *,
    algorithm: str = "auto",
) -> "Network":
    """Reads an ONNX file, or a Darknet cfg and its weights.

    Args:
        path: The ONNX file or the cfg.
        weights: The weights file of a cfg.
        algorithm: "auto" picks the fastest for each convolution. "direct", "winograd" or "fft"
            serves each one that it can, and the others are direct.

    Returns:
        A network to call.

    Raises:
        ValueError: There is no such algorithm, or a file is damaged or needs something that
            convolt lacks. The message names the file, and the node or the line.
    """
    one_of("algorithm", algorithm, CPU_ALGORITHMS)  # before a large file is read
    if not is_darknet(path, weights):
        from convolt.onnx import load_onnx

        return load_onnx(path).with_algorithm(algorithm)
    if weights is None:
        raise ValueError(f"{path} is a Darknet cfg, so its weights file is needed too")
    from convolt import darknet

    return darknet.Network(path, weights).fused().with_algorithm(algorithm)
