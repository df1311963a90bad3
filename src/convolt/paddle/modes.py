"""What is global in Paddle: the mode, the random numbers, and the counters behind names."""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from convolt.compat.contexts import temporarily_set

__all__ = ["disable_static", "enable_static", "in_dynamic_mode", "no_grad", "seed"]


class _Process:
    is_static = False
    generator = np.random.default_rng()
    prefix = ""
    counts: Counter[str] = Counter()  # noqa: RUF012


class _Thread(threading.local):
    records = True
    """Whether eager calls are kept for `backward`."""


process, thread = _Process(), _Thread()


def enable_static() -> None:
    process.is_static = True


def disable_static(place: object = None) -> None:
    process.is_static = False


def in_dynamic_mode() -> bool:
    return not process.is_static


def in_static_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    """For what only a program can hold."""

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        enable_static()
        return function(*arguments, **named)

    return call


def seed(seed: int) -> None:
    process.generator = np.random.default_rng(seed)


@contextmanager
def _unrecorded() -> Iterator[None]:
    with temporarily_set(thread, "records", False):
        yield


def no_grad(func: Any = None) -> Any:
    """A context, or a decorator."""
    return _unrecorded() if func is None else _unrecorded()(func)


def generate(key: str) -> str:
    process.counts[key] += 1
    return f"{process.prefix}{key}_{process.counts[key] - 1}"


@contextmanager
def guard(new_generator: str | None = None) -> Iterator[None]:
    """Names are counted from zero again, after this prefix."""
    with (
        temporarily_set(process, "counts", Counter()),
        temporarily_set(process, "prefix", new_generator or ""),
    ):
        yield
