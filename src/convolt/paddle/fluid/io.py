"""`fluid.io`. What Paddle spreads over a folder is one file here, named after those it is given."""

from pathlib import Path
from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.io import PathLike
from convolt.paddle import saving
from convolt.paddle.files.parameters import read_combined, read_separate
from convolt.paddle.programs import checked_program
from convolt.paddle.readers import batch, shuffle, xmap_readers

__all__ = [
    "batch", "load_inference_model", "load_params", "load_persistables", "save_inference_model",
    "save_params", "save_persistables", "shuffle", "xmap_readers",
]  # fmt: skip

_PARAMETERS = "__params__"


def save_inference_model(
    dirname: PathLike,
    feeded_var_names: Any,
    target_vars: Any,
    executor: object,
    main_program: Any = None,
    model_filename: str | None = None,
    params_filename: str | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
    clip_extra: bool = False,
) -> list[str]:
    """The last three are hints: the file always holds a pruned program with its parameters."""
    path = saving.own_model_path(dirname, model_filename, params_filename)
    return saving.save_model(path, feeded_var_names, target_vars, main_program)


load_inference_model = saving.load_from_folder


def _saver(select: Any) -> Any:
    def save(
        executor: object, dirname: PathLike, main_program: Any = None, filename: str | None = None
    ) -> None:
        saving.save_variables(Path(dirname, filename or _PARAMETERS), select(main_program))

    return save


def _loader(select: Any) -> Any:
    def load(
        executor: object, dirname: PathLike, main_program: Any = None, filename: str | None = None
    ) -> None:
        stem, variables = Path(dirname, filename or _PARAMETERS), select(main_program)
        model = saving.own_model_path(dirname, None, filename)
        own = stem
        if not saving.own_path(stem).exists() and model.exists():
            own = model.with_suffix("")  # an inference model's parameters are in the same files
        has_file_each = not filename and any(Path(dirname, x.name).exists() for x in variables)
        if has_file_each:
            saving.load_variables(own, variables, Path(dirname), read_separate)
        else:
            saving.load_variables(own, variables, stem, read_combined)

    return load


def _parameters(program: Any) -> Any:
    return checked_program(program).all_parameters()


save_params, load_params = _saver(_parameters), _loader(_parameters)
save_persistables, load_persistables = _saver(saving.persistables), _loader(saving.persistables)

__getattr__ = refuse_other_names(__name__)
