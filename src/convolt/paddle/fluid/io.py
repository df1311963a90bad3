"""`fluid.io`. What Paddle spreads over a folder is one file here, named after those it is given."""

from pathlib import Path
from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.paddle import saving
from convolt.paddle.programs import checked_program
from convolt.paddle.readers import batch, shuffle, xmap_readers
from convolt.paddle.saving import PathLike

__all__ = [
    "batch", "load_inference_model", "load_params", "load_persistables", "save_inference_model",
    "save_params", "save_persistables", "shuffle", "xmap_readers",
]  # fmt: skip

_MODEL, _PARAMETERS = "__model__", "__params__"


def _model_stem(dirname: PathLike, model: str | None, parameters: str | None) -> Path:
    return Path(
        dirname, ".".join(Path(name).name for name in (model or _MODEL, parameters) if name)
    )


def save_inference_model(
    dirname: PathLike,
    feeded_var_names: Any,
    target_vars: Any,
    executor: object,
    main_program: Any = None,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[str]:
    stem = _model_stem(dirname, model_filename, params_filename)
    return saving.save_model(stem, feeded_var_names, target_vars, main_program)


def load_inference_model(
    dirname: PathLike,
    executor: object,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    stem = _model_stem(dirname, model_filename, params_filename)
    return saving.load_model(stem, Path(dirname, model_filename or _MODEL))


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
        model = _model_stem(dirname, None, filename)
        if not saving.own_path(stem).exists() and saving.own_path(model).exists():
            stem = model  # Paddle's inference models keep their parameters in the same files
        saving.load_variables(stem, variables, stem, *(Path(dirname, x.name) for x in variables))

    return load


def _parameters(program: Any) -> Any:
    return checked_program(program).all_parameters()


save_params, load_params = _saver(_parameters), _loader(_parameters)
save_persistables, load_persistables = _saver(saving.persistables), _loader(saving.persistables)

__getattr__ = refuse_other_names(__name__)
