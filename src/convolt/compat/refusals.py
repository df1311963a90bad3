"""Errors for the parts of another framework's interface that convolt does not offer."""

from collections.abc import Callable
from typing import NoReturn


def refuse_other_names(module: str) -> Callable[[str], NoReturn]:
    """Returns a `__getattr__` for the module, whose error names it and the missing attribute."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"{module} does not offer {name!r}")

    return refuse


def refuse_arguments(function: str, **arguments: object) -> None:
    """Raises NotImplementedError for any of these arguments that is not left at None or False."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{function}: convolt does not offer the argument {name!r}")
