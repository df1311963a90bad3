"""Training on convolt's own graph: layers, optimizers, rate schedules and checkpoints."""

from convolt.errors import RankError
from convolt.train import schedules
from convolt.train.layers import Layers
from convolt.train.optimizers import SGD, Adam
from convolt.train.ranks import world
from convolt.train.trainer import Trainer

__all__ = ["SGD", "Adam", "Layers", "RankError", "Trainer", "schedules", "world"]
