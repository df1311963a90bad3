"""Optimizers, as PyTorch defines them. Each writes one parameter's update in ops."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from convolt.arguments import real_number
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, cast
from convolt.train.schedules import Schedule, rate_at


class Step(NamedTuple):
    """What an update is made from."""

    parameter: Node
    gradient: Node
    rate: Node
    number: Node
    """Of this step, from 1, as float64."""
    remember: Callable[[str, Callable[[Node], Node]], Node]
    """Takes a name and how to advance a value that starts as zeros, and gives the new value."""


@dataclass(frozen=True)
class Optimizer:
    rate: Schedule | float
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        rate_at(self.rate, 0)
        real_number("weight_decay", self.weight_decay)

    def updated(self, step: Step) -> Node:
        raise NotImplementedError

    def _decayed(self, step: Step) -> Node:
        decay = self.weight_decay
        return step.gradient + step.parameter * decay if decay else step.gradient


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not real_number("momentum", self.momentum, below=1) and self.nesterov:
            raise ValueError("nesterov is true, but there is no momentum")

    def updated(self, step: Step) -> Node:
        direction = gradient = self._decayed(step)
        if self.momentum:
            velocity = step.remember("velocity", lambda old: old * self.momentum + gradient)
            direction = gradient + velocity * self.momentum if self.nesterov else velocity
        return step.parameter - direction * step.rate


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    decoupled: bool = False
    """Whether the decay shrinks the parameter itself, as in AdamW."""

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("epsilon", self.epsilon)
        if len([real_number("a beta", beta, below=1) for beta in self.betas]) != 2:
            raise ValueError(f"betas is {self.betas!r}, expected two numbers")

    def updated(self, step: Step) -> Node:
        (first, second), parameter = self.betas, step.parameter
        gradient = step.gradient if self.decoupled else self._decayed(step)
        mean = step.remember("mean", lambda old: old * first + gradient * (1 - first))
        square = step.remember(
            "square", lambda old: old * second + gradient * gradient * (1 - second)
        )
        # Both averages start from zero, and so fall short by these shares.
        mean_share, square_share = (
            cast(1 - apply("power", beta, step.number), parameter.dtype) for beta in self.betas
        )
        if self.decoupled and self.weight_decay:
            parameter = parameter * (1 - step.rate * self.weight_decay)
        return parameter - mean * (step.rate / mean_share) / self._spread(square, square_share)

    def _spread(self, square: Node, share: Node) -> Node:
        return apply("sqrt", square * (1 / share)) + self.epsilon
