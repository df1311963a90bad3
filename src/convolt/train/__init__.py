"""Training on convolt's own graph: layers, optimizers, schedules, checkpoints and several ranks."""

import importlib
from typing import TYPE_CHECKING, Any

from convolt.errors import RankError
from convolt.train import schedules
from convolt.train.launch import world

if TYPE_CHECKING:
    from convolt.train import functions
    from convolt.train.layers import Layers
    from convolt.train.optimizers import SGD, Adam
    from convolt.train.trainer import Trainer

__all__ = ["SGD", "Adam", "Layers", "RankError", "Trainer", "functions", "schedules", "world"]


def __getattr__(name: str) -> Any:
    """Imports the classes on first use, since the front ends need only the arithmetic here."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "functions":
        return importlib.import_module("convolt.train.functions")
    from convolt.train.layers import Layers
    from convolt.train.optimizers import SGD, Adam
    from convolt.train.trainer import Trainer

    globals().update(SGD=SGD, Adam=Adam, Layers=Layers, Trainer=Trainer)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
