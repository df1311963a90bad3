"""Saved models and parameters. Each is one checkpoint, and a program in it is JSON."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.paddle.building import declare_random_key
from convolt.paddle.parameters import ParamAttr
from convolt.paddle.primitives import Call
from convolt.paddle.primitives.arithmetic import checked_dtype
from convolt.paddle.programs import (
    RANDOM_KEY,
    Operator,
    Program,
    VarDesc,
    checked_program,
    names_of,
)
from convolt.paddle.scopes import global_scope
from convolt.paddle.tensors import Tensor
from convolt.train.restoring import first_mismatch

PathLike = str | os.PathLike[str]

PROGRAM_VERSION = 1
_PROGRAM, _SUFFIX = "@program", ".safetensors"


def own_path(stem: PathLike) -> Path:
    return Path(f"{os.fspath(stem)}{_SUFFIX}")


def _write(path: Path, arrays: Mapping[str, Array]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_checkpoint(path, {name: np.asarray(array, order="C") for name, array in arrays.items()})


def _read(path: Path, originals: Iterable[PathLike] = ()) -> dict[str, Array]:
    """Reads a checkpoint. `originals` are the files that Paddle would have written instead."""
    original = next(filter(os.path.isfile, originals), None)
    if original and not path.exists():
        raise ValueError(f"{original} was written by Paddle, and convolt reads only its own files")
    with error_context(str(path)):
        return read_checkpoint(path)


def save_variables(stem: PathLike, variables: Iterable[VarDesc]) -> None:
    _write(own_path(stem), {x.name: global_scope().read(x.name) for x in variables})


def load_variables(stem: PathLike, variables: Sequence[VarDesc], *originals: PathLike) -> None:
    """Loads all of the variables into the scope, or none if one does not fit."""
    arrays = _read(path := own_path(stem), originals)
    if mismatch := first_mismatch(arrays, {x.name: x for x in variables}, allow_extra=True):
        name, found, expected = mismatch
        if found is None:
            raise ValueError(f"{path} has no {name}")
        raise ValueError(f"{path} has {name} as {found}, but it is {expected}")
    for x in variables:
        global_scope().var(x.name).array = arrays[x.name]


def persistables(program: object) -> list[VarDesc]:
    return [x for x in checked_program(program).list_vars() if x.persistable]


def save_program_state(program: Program, model_path: PathLike) -> None:
    save_variables(model_path, persistables(program))


def load_program_state(
    program: Program, model_path: PathLike, executor: object = None, var_list: Any = None
) -> None:
    variables = persistables(program) if var_list is None else list(var_list)
    load_variables(model_path, variables, f"{model_path}.pdparams")


def save(obj: Mapping[str, Any], path: PathLike) -> None:
    """Saves a `state_dict`."""
    if not isinstance(obj, Mapping) or not all(
        isinstance(x, Tensor | np.ndarray) for x in obj.values()
    ):
        raise NotImplementedError("paddle.save: convolt saves only a flat dictionary of tensors")
    _write(Path(path), {name: np.asarray(x) for name, x in obj.items()})


def load(path: PathLike) -> dict[str, Tensor]:
    with Path(path).open("rb") as file:
        start = file.read(9)
    if start.startswith(b"\x80") and not start.endswith(b"{"):
        raise ValueError(
            f"{path} is a pickle, as Paddle writes, and convolt reads only its own files"
        )
    return {name: Tensor.holding(array) for name, array in _read(Path(path)).items()}


def save_model(stem: PathLike, feeds: Any, fetches: Any, program: object) -> list[str]:
    fed, fetched = names_of(feeds), names_of(fetches)
    model = checked_program(program).clone(for_test=True).pruned(fed, fetched)
    arrays = {x.name: global_scope().read(x.name) for x in persistables(model) if x.name not in fed}
    made = model.written_names()
    if unfed := model.vars.keys() - {*fed, *arrays, *made, RANDOM_KEY}:
        raise ValueError(f"the targets also need {min(unfed)!r}, which is not among the feeds")
    description = {
        "version": PROGRAM_VERSION,
        "feeds": [[x.name, x.dtype.name, x.sizes, x.checks_feed] for x in map(model.var, fed)],
        "fetches": fetched,
        "instructions": [
            [call.kind, dict(call.settings), inputs, outputs]
            for call, inputs, outputs, _ in model.operators
        ],
    }
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    _write(own_path(stem), arrays | {_PROGRAM: text})
    return fetched


def load_model(stem: PathLike, *originals: PathLike) -> list[Any]:
    """Returns the program, its feeds' names and its targets. The parameters go to the scope."""
    arrays = _read(path := own_path(stem), originals)
    with error_context(str(path)):
        if _PROGRAM not in arrays:
            raise ValueError("it holds parameters, but no program")
        try:
            loaded = _rebuilt(json.loads(arrays.pop(_PROGRAM).tobytes()), arrays)
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError) as error:
            raise ValueError(f"its program is damaged: {error!r}") from error
    for name, array in arrays.items():
        global_scope().var(name).array = array
    return loaded


def _rebuilt(description: Any, arrays: Mapping[str, Array]) -> list[Any]:
    if (version := description["version"]) != PROGRAM_VERSION:
        raise ValueError(f"its program is version {version!r}, expected {PROGRAM_VERSION}")
    program = Program()
    program.is_loaded = True
    declare_random_key(program, Tensor)
    for name, array in arrays.items():
        x = program.declare(Tensor(array.dtype, array.shape, name))
        x.persistable = x.is_parameter = x.trainable = True
        x.attributes = ParamAttr(name)
    for name, dtype, sizes, checks in description["feeds"]:
        x = program.declare(Tensor(np.dtype(checked_dtype(dtype)), tuple(sizes), name))
        x.is_data, x.checks_feed = True, bool(checks)
    for kind, settings, inputs, outputs in description["instructions"]:
        call = Call.of(kind, settings)
        types = call.infer([(x.dtype, x.sizes) for x in map(program.var, inputs)])
        for name, (dtype, sizes) in zip(outputs, types, strict=True):
            if name in program.vars:
                raise ValueError(f"its program makes {name!r} twice")
            program.declare(Tensor(dtype, sizes, name)).trainable = dtype.kind == "f"
        program.operators.append(Operator(call, tuple(inputs), tuple(outputs)))
    fetches = [program.var(name) for name in description["fetches"]]
    return [program, [name for name, *_ in description["feeds"]], fetches]


def save_inference_model(
    path_prefix: PathLike, feed_vars: Any, fetch_vars: Any, executor: object, *, program: Any = None
) -> None:
    save_model(path_prefix, feed_vars, fetch_vars, program)


def load_inference_model(path_prefix: PathLike, executor: object) -> list[Any]:
    return load_model(path_prefix, f"{path_prefix}.pdmodel", f"{path_prefix}.json")
