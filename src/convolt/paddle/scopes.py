"""Scopes, which hold the values of parameters by name."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from convolt.arrays import Array
from convolt.compat.contexts import temporarily_set
from convolt.paddle.places import checked_place

__all__ = ["Scope", "global_scope", "scope_guard"]


@dataclass(eq=False)
class LoDTensor:
    """Holds an array that may be replaced. It also stands for the scope's variable around it."""

    array: Array | None = None

    def get_tensor(self) -> "LoDTensor":
        return self

    def set(self, array: Any, place: object = None) -> None:
        checked_place(place)
        self.array = np.array(array)

    def shape(self) -> list[int]:
        return list(np.array(self).shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array([] if self.array is None else self.array, dtype)


class Scope:
    def __init__(self) -> None:
        self._variables: dict[str, LoDTensor] = {}

    def var(self, name: str) -> LoDTensor:
        return self._variables.get(name) or self._variables.setdefault(name, LoDTensor())

    def find_var(self, name: str) -> LoDTensor | None:
        return self._variables.get(name)

    def read(self, name: str) -> Array:
        if (found := self._variables.get(name)) is None or found.array is None:
            raise RuntimeError(f"{name} has no value in this scope: run the start-up program first")
        return found.array


class _Defaults:
    scope = Scope()


def global_scope() -> Scope:
    return _Defaults.scope


def scope_guard(scope: Scope) -> AbstractContextManager[None]:
    if not isinstance(scope, Scope):
        raise TypeError(f"{scope!r} is not a Scope")
    return temporarily_set(_Defaults, "scope", scope)
