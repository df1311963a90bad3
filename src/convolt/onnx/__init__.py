"""ONNX files, translated to convolt's ops."""

import os
from collections.abc import Sequence

from convolt.errors import error_context
from convolt.onnx.model import OnnxModel
from convolt.onnx.operators import all_operators
from convolt.runtime.network import Network

__all__ = ["load_onnx", "name_and_source"]


def __getattr__(name: str) -> frozenset[str]:
    """`OPERATORS` has the names of those that are supported."""
    if name != "OPERATORS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return all_operators()


def name_and_source(model: str | os.PathLike[str] | bytes) -> tuple[str, str | bytes]:
    """What errors call a model, and its path or its bytes."""
    if isinstance(model, bytes | bytearray | memoryview):
        return "the ONNX model", bytes(model)
    return os.fsdecode(model), os.fsdecode(model)


def load_onnx(
    path: str | os.PathLike[str] | bytes, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
) -> Network:
    name, source = name_and_source(path)
    with error_context(name):
        return OnnxModel(source).network(name, inputs, outputs)
