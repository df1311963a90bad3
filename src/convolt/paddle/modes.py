"""Paddle's global state: static or eager mode, the random numbers, and `no_grad`."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import numpy as np

from convolt.compat.contexts import temporarily_set

__all__ = ["disable_static", "enable_static", "in_dynamic_mode", "no_grad", "seed"]

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _ProcessState:
    is_static = False
    generator = np.random.default_rng()


class _ThreadState(threading.local):
    records_calls = True
    """Whether eager calls are kept for `backward`."""


process_state = _ProcessState()
thread_state = _ThreadState()


def enable_static() -> None:
    process_state.is_static = True


def disable_static(place: object = None) -> None:
    process_state.is_static = False


def in_dynamic_mode() -> bool:
    return not process_state.is_static


def in_static_mode(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Wraps a function that adds to a program, so that a call turns static mode on for good."""

    @functools.wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        enable_static()
        return function(*args, **kwargs)

    return call


def seed(seed: int) -> None:
    process_state.generator = np.random.default_rng(seed)


@contextmanager
def _without_recording() -> Iterator[None]:
    with temporarily_set(thread_state, "records_calls", False):
        yield


def no_grad(func: Any = None) -> Any:
    """Turns gradients off, as a context or as a decorator with or without parentheses."""
    context = _without_recording()
    return context if func is None else context(func)
