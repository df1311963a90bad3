"""An inference model as a `Network`."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from convolt.errors import error_context
from convolt.io import PathLike
from convolt.ir.labels import labelled
from convolt.ir.node import Node, constant
from convolt.ir.ops.sources import placeholder
from convolt.ir.storable import storable
from convolt.paddle.files.models import read_model
from convolt.paddle.primitives import Call
from convolt.paddle.programs import RANDOM_KEY
from convolt.paddle.saving import own_model_path, own_path, read_own_model
from convolt.runtime.network import Network


def called(kind: str, settings: tuple[tuple[str, Any], ...], *inputs: Node) -> list[Node]:
    """The results of a primitive. Pickles name this function, so it stays here."""
    return Call(kind, settings).build(inputs)


def load_network(
    path: PathLike,
    parameters: PathLike | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    *,
    takes_any_size: bool = False,
) -> Network:
    """Reads a model that Paddle or convolt saved. See `convolt.load`.

    Paddle's predictor `takes_any_size`, and PaddleOCR feeds others than its models declare.
    """
    file = _model_file(Path(path), parameters)
    if file.suffix == ".safetensors":
        model = read_own_model(file)
    else:
        model = read_model(file, Path(parameters) if parameters else None, inputs, outputs)
    with error_context(str(file)):
        fetches = list(outputs or model.fetches)
        program = model.program.pruned(inputs, fetches)
        feeds = dict.fromkeys([*inputs, *(name for name in model.feeds if name in program.vars)])
        fed = {}
        for x in map(program.var, feeds):
            sizes = (None,) * x.ndim if takes_any_size else x.sizes
            fed[x.name] = placeholder(x.dtype, sizes, f"input {x.name!r}")
        for array in model.arrays.values():
            array.flags.writeable = False  # or a constant would take a copy
        nodes = {name: constant(array) for name, array in model.arrays.items()} | fed
        nodes[RANDOM_KEY] = constant(np.zeros(2, np.int64))  # nothing is drawn in inference
        for call, reads, writes, _ in program.operators:
            with error_context(writes[0]), labelled(writes[0]):
                results = storable(functools.partial(called, *call), [nodes[x] for x in reads])
            nodes |= dict(zip(writes, results, strict=True)) | fed
        network = Network(os.fspath(path), fed, {name: nodes[name] for name in fetches})
    network.size_advice = "the file fixes these sizes, but convolt.paddle.inference takes any"
    return network


def _model_file(path: Path, parameters: PathLike | None) -> Path:
    """The file for what a program names: a folder, a prefix, or what Paddle would have written."""
    if path.is_dir():
        named = [path / "__model__", path / "model", own_path(path / "__model__")]
        found = list(filter(Path.is_file, named))[:1] or sorted(path.glob("*.pdmodel"))
        if len(found) != 1:
            raise ValueError(f"{path} is a folder with {len(found)} Paddle models, expected one")
        return found[0]
    own = own_model_path(path.parent, path.name, parameters and Path(parameters).name)
    files = own, own_path(str(path).removesuffix(".pdmodel")), path, Path(f"{path}.pdmodel")
    return next(filter(Path.is_file, files), path)
