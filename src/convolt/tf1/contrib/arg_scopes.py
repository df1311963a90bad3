"""Argument scopes, which give layers other defaults within a block."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from convolt.compat.contexts import temporarily_set

__all__ = ["add_arg_scope", "arg_scope", "has_arg_scope"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
Defaults = dict[object, dict[str, Any]]


class _Current(threading.local):
    def __init__(self) -> None:
        self.defaults: Defaults = {}


_current = _Current()


def add_arg_scope(func: _Function) -> _Function:
    @functools.wraps(func)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **_current.defaults.get(func, {}) | kwargs)

    # An attribute, since that survives other decorators.
    vars(scoped)["_key_op"] = func
    return cast(_Function, scoped)


def has_arg_scope(func: object) -> bool:
    return hasattr(func, "_key_op")


@contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Defaults]:
    """Takes layers and their defaults, or what an earlier scope yielded."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("a scope that is entered again takes no arguments")
        defaults = dict(list_ops_or_scope)
    elif isinstance(list_ops_or_scope, list | tuple):
        defaults = dict(_current.defaults)
        for layer in list_ops_or_scope:
            if not has_arg_scope(layer):
                raise ValueError(f"{layer!r} is not decorated with @add_arg_scope")
            defaults[layer._key_op] = defaults.get(layer._key_op, {}) | kwargs
    else:
        raise TypeError(f"{list_ops_or_scope!r} is neither a list of layers nor a scope")
    with temporarily_set(_current, "defaults", defaults):
        yield defaults
