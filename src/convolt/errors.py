"""The errors that convolt adds to Python's own, and saying where one arose."""

from collections.abc import Iterator
from contextlib import contextmanager


class ShapeError(ValueError):
    """An array's shape does not fit the other arrays or the options."""


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Starts the message of an error in the user's input with the name of a file or a node."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if name:
            error.args = (f"{name}: {error}",)
        raise


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports that an optional part of convolt needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs the package {error.name}: install convolt with its '{extra}' extra, "
            f"as in pip install '.[{extra}]'",
            name=error.name,
        ) from None
