"""Saved models and parameters. convolt's are one checkpoint each, and a program in it is JSON."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.io import PathLike
from convolt.io.checkpoints import read_checkpoint, write_checkpoint
from convolt.io.mapping import mapped
from convolt.paddle.building import declare_random_key
from convolt.paddle.files.models import Model, loaded_program, read_model
from convolt.paddle.files.parameters import read_separate, read_state
from convolt.paddle.lr import SCHEDULER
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

OriginalReader = Callable[[Path, list[str]], dict[str, Array]]

PROGRAM_VERSION = 1
_PROGRAM, _SUFFIX = "@program", ".safetensors"


def own_path(stem: PathLike) -> Path:
    return Path(f"{os.fspath(stem)}{_SUFFIX}")


def _write(path: Path, arrays: Mapping[str, Array]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_checkpoint(path, {name: np.asarray(array, order="C") for name, array in arrays.items()})


def _read(path: Path) -> dict[str, Array]:
    with error_context(str(path)):
        return read_checkpoint(path)


def save_variables(stem: PathLike, variables: Iterable[VarDesc]) -> None:
    _write(own_path(stem), {x.name: global_scope().read(x.name) for x in variables})


def load_variables(
    stem: PathLike, variables: Sequence[VarDesc], original: Path, read_original: OriginalReader
) -> None:
    """Loads all of the variables into the scope, or none if one does not fit.

    `original` is what Paddle would have written, and is read if convolt's own file is not there.
    """
    path = own_path(stem)
    if path.exists() or not original.exists():
        arrays = _read(path)
    else:
        # Paddle keeps an optimizer's state in other variables than convolt does.
        if others := [x.name for x in variables if not x.is_parameter]:
            message = f"{original} is Paddle's, so {others[0]} and the like keep their values"
            warnings.warn(message, stacklevel=3)
        path, variables = original, [x for x in variables if x.is_parameter]
        arrays = read_original(original, [x.name for x in variables])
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
    stem = os.fspath(model_path).removesuffix(".pdparams")
    if Path(stem).is_dir() and not Path(f"{stem}.pdparams").exists():
        load_variables(stem, variables, Path(stem), read_separate)
    else:
        load_variables(stem, variables, Path(f"{stem}.pdparams"), _pickled_arrays)


def _pickled_arrays(path: Path, _: object) -> dict[str, Array]:
    state = read_state(path)
    items = state.items() if isinstance(state, dict) else ()
    return {name: value for name, value in items if isinstance(value, np.ndarray)}


def save(obj: Mapping[str, Any], path: PathLike) -> None:
    """Saves the `state_dict` of a layer or of an optimizer."""
    refusal = "paddle.save: convolt saves only a flat dictionary of tensors"
    if not isinstance(obj, Mapping):
        raise NotImplementedError(refusal)
    arrays = dict(obj)
    for key, number in arrays.pop(SCHEDULER, {}).items():
        arrays[f"{SCHEDULER}/{key}"] = np.array(number)
    if not all(isinstance(x, Tensor | np.ndarray) for x in arrays.values()):
        raise NotImplementedError(refusal)
    _write(Path(path), {name: np.asarray(x) for name, x in arrays.items()})


def load(path: PathLike, *, return_numpy: bool = False) -> Any:
    """Reads what `paddle.save` wrote, in convolt or in Paddle."""
    # convolt's file has the length of its header, and then that header's brace.
    start = bytes(mapped(path)[:9])
    if start.startswith(b"\x80") and not start.endswith(b"{"):
        state: Any = read_state(Path(path))
    else:
        state = _read(Path(path))
        for name in [name for name in state if name.startswith(f"{SCHEDULER}/")]:
            state.setdefault(SCHEDULER, {})[name.partition("/")[2]] = state.pop(name).item()
    return _restored(state, np.asarray if return_numpy else Tensor.holding, {})


def _restored(value: Any, convert: Callable[[Array], Any], seen: dict[int, Any]) -> Any:
    """The value with its arrays converted. Paddle writes some tensors as a name and an array."""
    if id(value) in seen:
        return seen[id(value)]
    result = value
    match value:
        case np.ndarray():
            result = convert(value)
        case tuple([str(), np.ndarray() as array]):
            result = convert(array)
        case dict():
            result = {key: _restored(item, convert, seen) for key, item in value.items()}
        case list() | tuple():
            result = type(value)(_restored(item, convert, seen) for item in value)
    return seen.setdefault(id(value), result)


def save_model(path: Path, feeds: Any, fetches: Any, program: object) -> list[str]:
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
    _write(path, arrays | {_PROGRAM: text})
    return fetched


def own_model_path(dirname: PathLike, model: str | None, parameters: PathLike | None) -> Path:
    """convolt's one file, for the two that Paddle 1 would write into a folder."""
    names = (Path(name).name for name in (model or "__model__", parameters) if name)
    return own_path(Path(dirname, ".".join(names)))


def read_own_model(path: Path) -> Model:
    """Reads an inference model that convolt saved."""
    arrays = _read(path)
    with error_context(str(path)):
        if _PROGRAM not in arrays:
            raise ValueError("it holds parameters, but no program")
        try:
            return _rebuilt(json.loads(arrays.pop(_PROGRAM).tobytes()), arrays)
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError) as error:
            raise ValueError(f"its program is damaged: {error!r}") from error


def load_model(own: Path, original: Path, parameters: Path | None = None) -> list[Any]:
    """Returns the program, its feeds' names and its targets. The parameters go to the scope.

    Paddle's files are read if convolt's own is not there.
    """
    is_own = own.exists() or not original.exists()
    program, feeds, fetches, arrays = (
        read_own_model(own) if is_own else read_model(original, parameters)
    )
    for name, array in arrays.items():
        global_scope().var(name).array = array
    return [program, feeds, [program.var(name) for name in fetches]]


def _rebuilt(description: Any, arrays: dict[str, Array]) -> Model:
    if (version := description["version"]) != PROGRAM_VERSION:
        raise ValueError(f"its program is version {version!r}, expected {PROGRAM_VERSION}")
    program = loaded_program(arrays)
    declare_random_key(program, Tensor)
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
    fetches = [program.var(name).name for name in description["fetches"]]
    return Model(program, [name for name, *_ in description["feeds"]], fetches, arrays)


def save_inference_model(
    path_prefix: PathLike,
    feed_vars: Any,
    fetch_vars: Any,
    executor: object,
    *,
    program: Any = None,
    clip_extra: bool = True,
    legacy_format: bool = False,
) -> None:
    """The last two are hints about Paddle's own format."""
    save_model(own_path(path_prefix), feed_vars, fetch_vars, program)


def load_inference_model(
    path_prefix: PathLike,
    executor: object,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    """It takes a prefix, or a folder and the names of the files in it."""
    if model_filename or params_filename or Path(path_prefix, "__model__").is_file():
        return load_from_folder(path_prefix, executor, model_filename, params_filename)
    original = Path(f"{os.fspath(path_prefix)}.pdmodel")
    if original.with_suffix(".json").exists() and not original.exists():
        original = original.with_suffix(".json")  # for the error that says what to do
    return load_model(own_path(path_prefix), original)


def load_from_folder(
    dirname: PathLike,
    executor: object,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    """`fluid.io.load_inference_model`"""
    model = Path(dirname, Path(model_filename or "__model__").name)
    parameters = Path(dirname, Path(params_filename).name) if params_filename else None
    return load_model(own_model_path(dirname, model_filename, params_filename), model, parameters)
