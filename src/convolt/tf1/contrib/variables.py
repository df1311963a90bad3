"""Slim's helpers that make, find and restore variables."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.io import PathLike
from convolt.tf1 import logging
from convolt.tf1.contrib.arg_scopes import add_arg_scope
from convolt.tf1.graphs import GraphKeys, add_to_collection, get_collection
from convolt.tf1.scopes import VariableScope, get_variable
from convolt.tf1.train.checkpoints import list_variables, load_checkpoint, load_variable
from convolt.tf1.train.rates import create_global_step, get_global_step, get_or_create_global_step
from convolt.tf1.train.saver import Saver
from convolt.tf1.variables import Variable

__all__ = [
    "add_model_variable", "assign_from_checkpoint_fn", "create_global_step", "get_global_step",
    "get_model_variables", "get_or_create_global_step", "get_trainable_variables",
    "get_unique_variable", "get_variables", "get_variables_by_name", "get_variables_by_suffix",
    "get_variables_to_restore", "list_variables", "load_checkpoint", "load_variable",
    "model_variable", "variable",
]  # fmt: skip


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Iterable[str] | None = None,
    caching_device: object = None,
    device: object = None,
) -> Variable:
    keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else collections
    return get_variable(name, shape, dtype, initializer, regularizer, trainable, keys)


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Iterable[str] | None = None,
    caching_device: object = None,
    device: object = None,
) -> Variable:
    keys = [*(collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES]
    return variable(name, shape, dtype, initializer, regularizer, trainable, keys)


def add_model_variable(var: Variable) -> None:
    if var not in get_collection(GraphKeys.MODEL_VARIABLES):
        add_to_collection(GraphKeys.MODEL_VARIABLES, var)


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = GraphKeys.GLOBAL_VARIABLES
) -> list[Variable]:
    """Both `scope` and `suffix` are patterns."""
    pattern = scope.name if isinstance(scope, VariableScope) else scope
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return get_collection(collection, pattern)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Variable]:
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Variable]:
    return get_variables(scope, suffix, GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Variable]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Variable]:
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_unique_variable(var_op_name: str) -> Variable:
    for found in get_variables():
        if found.op.name == var_op_name:
            return found
    raise ValueError(f"Couldn't find variable {var_op_name}")


def get_variables_to_restore(
    include: Iterable[str] | None = None, exclude: Iterable[str] | None = None
) -> list[Variable]:
    if isinstance(include, str) or isinstance(exclude, str):
        raise TypeError("include and exclude must be lists of scopes")
    left_out = {x for scope in exclude or () for x in get_variables(scope)}
    scopes = [None] if include is None else include
    return [x for scope in scopes for x in get_variables(scope) if x not in left_out]


def assign_from_checkpoint_fn(
    model_path: PathLike,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], None] | None:
    """Returns a function that restores the variables in a session, or None if none is left."""
    by_name = dict(var_list) if isinstance(var_list, Mapping) else {x.op.name: x for x in var_list}
    if not by_name:
        raise ValueError("var_list cannot be empty")
    if ignore_missing_vars:
        for name in sorted(by_name.keys() - load_checkpoint(model_path).entries):
            logging.warning("Variable %s missing in checkpoint %s", name, model_path)
            del by_name[name]
    if not by_name:
        return None
    saver = Saver(by_name, reshape_variables)
    return lambda session: saver.restore(session, model_path)


__getattr__ = refuse_other_names(__name__)
