"""`convolt.load`. It imports the engine only when it is called."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from convolt.arguments import one_of
from convolt.ir.geometry import CPU_ALGORITHMS
from convolt.ir.precision import PRECISIONS
from convolt.threads import checked_count

if TYPE_CHECKING:
    from convolt.runtime.network import Network

# Bytes may also be the path of a file. pathlib, which is slow to import, would not take them.
_LONGEST_PATH = 4096


def is_darknet(path: str | os.PathLike[str] | bytes, weights: object) -> bool:
    """Whether the arguments of `load` name a Darknet model."""
    is_cfg = isinstance(path, str | os.PathLike) and os.fsdecode(path).lower().endswith(".cfg")
    return weights is not None or is_cfg


def load(
    path: str | os.PathLike[str] | bytes,
    weights: str | os.PathLike[str] | None = None,
    *,
    inputs: str | Iterable[str] | None = None,
    outputs: str | Iterable[str] | None = None,
    algorithm: str = "auto",
    precision: str = "highest",
    threads: int | None = None,
) -> "Network":
    """Reads an ONNX model, or a Darknet cfg and its weights.

    Args:
        path: The ONNX file or its bytes, or the cfg.
        weights: The weights file of a cfg.
        inputs: The names of tensors at which the network is to begin. Those of the model's own
            inputs that are still needed follow them.
        outputs: The names of tensors that it is to return. What lies outside these two need not be
            supported. In a cfg, a layer's name is its type and its number, as in "route_12".
        algorithm: "auto" picks the fastest for each convolution. "direct", "winograd" or "fft"
            serves each one that it can, and the others are direct.
        precision: "high" lets float32 layers run on 16-bit integers where that is faster. Each is
            then off by at most 1e-3 of its largest output.
        threads: The most threads for one call. The default follows `set_num_threads`.

    Returns:
        A network to call.

    Raises:
        ValueError: There is no such algorithm, precision or tensor, or a file is damaged or needs
            something that convolt lacks. The message names the file, and the node or the line.
    """
    one_of("algorithm", algorithm, CPU_ALGORITHMS)  # before a large file is read
    one_of("precision", precision, PRECISIONS)
    threads = None if threads is None else checked_count("threads", threads)
    ends = _names("inputs", inputs), _names("outputs", outputs)
    if isinstance(path, bytes) and len(path) < _LONGEST_PATH and os.path.isfile(path):  # noqa: PTH113
        path = os.fsdecode(path)
    if not is_darknet(path, weights):
        from convolt.onnx import load_onnx

        return (
            load_onnx(path, *ends)
            .with_algorithm(algorithm)
            .with_precision(precision)
            .with_threads(threads)
        )
    if weights is None:
        raise ValueError(f"{path!s} is a Darknet cfg, so its weights file is needed too")
    from convolt import darknet
    from convolt.darknet.fusing import fuse_between

    model = darknet.Network(os.fsdecode(path), weights)
    network = model.fused()
    if any(ends):
        source, last = os.fsdecode(path), ends[1] or list(network.outputs)
        network = fuse_between(source, model.shape, model.layers, ends[0], last)
    return network.with_algorithm(algorithm).with_precision(precision).with_threads(threads)


def _names(option: str, names: str | Iterable[str] | None) -> list[str]:
    if names is None:
        return []
    listed = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{option} is {names!r}, expected names")
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{option} is {names!r}, expected one or more names, and each once")
    return listed
