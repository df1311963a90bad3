"""ONNX files, translated to convolt's ops."""

import os

from convolt.errors import error_context
from convolt.onnx.importer import import_model
from convolt.onnx.operators import OPERATORS
from convolt.onnx.reader import read_model
from convolt.runtime.network import Network

__all__ = ["OPERATORS", "load_onnx"]


def load_onnx(path: str | os.PathLike[str]) -> Network:
    with error_context(os.fspath(path)):
        try:
            graph, data_files = read_model(os.fspath(path), OPERATORS)
            network = Network(os.fspath(path), *import_model(graph))
        except TypeError as error:  # here a wrong dtype is the file's fault, and not the caller's
            raise ValueError(str(error)) from error
    network.data_files = tuple(sorted(data_files))
    return network
