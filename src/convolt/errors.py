"""The errors that convolt adds to Python's own, and saying where one arose."""

from collections.abc import Iterator
from contextlib import contextmanager


class ShapeError(ValueError):
    """An array's shape does not fit the other arrays or the options."""


class UnsetVariableError(ValueError):
    """A run read a variable before anything was assigned to it."""


class RankError(RuntimeError):
    """Another process of a run has failed or ended. The message is that one's."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of optional packages."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        message = f"this needs {package}, which comes with: pip install 'convolt[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None


class error_context:
    """Starts the message of an error in the user's input with the name of a file or a node."""

    __slots__ = ("_name",)  # a class, since a generator would cost as much as importing a node

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error is not None and self._name and isinstance(error, ValueError | TypeError):
            error.args = (f"{self._name}: {error}",)
