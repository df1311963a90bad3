"""`convolt.load`. It imports the engine only when it is called."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from convolt.arguments import one_of
from convolt.errors import error_context
from convolt.ir.geometry import CPU_ALGORITHMS
from convolt.ir.precision import PRECISIONS
from convolt.threads import checked_count

if TYPE_CHECKING:
    from convolt.runtime.network import Network

# Bytes may also be the path of a file. pathlib, which is slow to import, would not take them.
_LONGEST_PATH = 4096
# A first field that is a message, which ONNX's never is. Then comes a node's name, or block 0.
_FROZEN_START = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f]\n")
_PADDLE_START = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00")
# By the end of a file's name, what to do with a model that is in another form.
_OTHER_FORMS = {
    ".meta": "this is a meta graph; restore it with convolt.tf1.train.import_meta_graph",
    ".pbtxt": "this is a graph as text; convolt reads a frozen graph in the binary format",
    "saved_model.pb": "this is a SavedModel; freeze it, or convert it to ONNX",
}

Source = str | os.PathLike[str] | bytes


def _start(path: Source) -> bytes:
    if isinstance(path, bytes | bytearray | memoryview):
        return bytes(path[:8])
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(8)


def _is_paddle(path: Source) -> bool:
    if isinstance(path, bytes | bytearray | memoryview):
        return False
    has_paddles_name = os.fsdecode(path).endswith(
        (".pdmodel", "__model__", ".safetensors", ".json")
    )
    return has_paddles_name or os.path.isdir(path) or bool(_PADDLE_START.match(_start(path)))


def is_darknet(path: Source, weights: object) -> bool:
    """Whether the arguments of `load` name a Darknet model."""
    is_cfg = isinstance(path, str | os.PathLike) and os.fsdecode(path).lower().endswith(".cfg")
    return is_cfg or (weights is not None and not _is_paddle(path))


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
    """Reads a model of ONNX or Darknet, a frozen TensorFlow graph, or a Paddle inference model.

    Args:
        path: The model's file. It may also be the bytes of an ONNX model or of a frozen graph, or
            the folder of a Paddle model.
        weights: The weights file of a cfg, or a Paddle model's parameters if they have an unusual
            name.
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
    if isinstance(path, bytes) and len(path) < _LONGEST_PATH and os.path.isfile(path):
        path = os.fsdecode(path)
    read = _load_darknet if is_darknet(path, weights) else _load_graph
    network = read(path, weights, *ends)
    return network.with_algorithm(algorithm).with_precision(precision).with_threads(threads)


def _load_graph(path: Source, weights: Any, inputs: list[str], outputs: list[str]) -> "Network":
    if _is_paddle(path):
        from convolt.paddle.networks import load_network

        return load_network(os.fsdecode(path), weights, inputs, outputs)
    name = os.fsdecode(path) if isinstance(path, str | os.PathLike) else "the frozen graph"
    if advice := next((text for end, text in _OTHER_FORMS.items() if name.endswith(end)), None):
        raise ValueError(f"{name}: {advice}")
    if _FROZEN_START.match(_start(path)):
        from convolt.io.protobuf import message_bytes
        from convolt.tf1.files.frozen import load_frozen

        with error_context(name):
            return load_frozen(name, message_bytes(path), inputs, outputs)
    from convolt.onnx import load_onnx

    return load_onnx(path, inputs, outputs)


def _load_darknet(path: Source, weights: Any, inputs: list[str], outputs: list[str]) -> "Network":
    if weights is None:
        raise ValueError(f"{path!s} is a Darknet cfg, so its weights file is needed too")
    from convolt import darknet
    from convolt.darknet.fusing import fuse_between

    model = darknet.Network(os.fsdecode(path), weights)
    network = model.fused()
    if not (inputs or outputs):
        return network
    last = outputs or list(network.outputs)
    return fuse_between(os.fsdecode(path), model.shape, model.layers, inputs, last)


def _names(option: str, names: str | Iterable[str] | None) -> list[str]:
    if names is None:
        return []
    listed = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{option} is {names!r}, expected names")
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{option} is {names!r}, expected one or more names, and each once")
    return listed
