"""The optimizers of a `Trainer`: PyTorch's settings, mapped onto the shared update rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from convolt.arguments import real_number
from convolt.ir.node import Node
from convolt.train import update_rules
from convolt.train.schedules import Schedule, rate_at


@dataclass(frozen=True)
class Optimizer:
    """The settings of an optimizer. It holds no state: a `Trainer` keeps the slots."""

    rate: Schedule | float
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        rate_at(self.rate, 0)
        real_number("weight_decay", self.weight_decay)

    @property
    def slot_names(self) -> tuple[str, ...]:
        """The names of the arrays that it needs for each parameter. They start as zeros."""
        raise NotImplementedError

    def update(
        self, parameter: Node, gradient: Node, slots: Sequence[Node], rate: Node, step: Node
    ) -> tuple[Node, Sequence[Node]]:
        """Writes one parameter's update in ops.

        Args:
            parameter: The parameter before the step.
            gradient: Its gradient.
            slots: Its slots before the step, in the order of `slot_names`.
            rate: This step's learning rate.
            step: The number of this step, from 1, as float64.

        Returns:
            The new parameter, and the new slots.
        """
        raise NotImplementedError

    def _with_weight_decay(self, gradient: Node, parameter: Node) -> Node:
        if not self.weight_decay:
            return gradient
        return update_rules.with_l2_penalty(gradient, parameter, self.weight_decay)


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    """Stochastic gradient descent, with the arithmetic of `torch.optim.SGD`.

    Args:
        rate: The learning rate: a number, or a function of the number of steps taken.
        weight_decay: This multiple of each parameter is added to its gradient.
        momentum: The share of the velocity that a step keeps, below 1.
        nesterov: Whether to use Nesterov's momentum.

    Raises:
        ValueError: A setting is negative or out of range, or `nesterov` has no momentum.
        TypeError: A setting is not a number.
    """

    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("momentum", self.momentum, below=1)
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov is true, but there is no momentum")

    @property
    def slot_names(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def update(
        self, parameter: Node, gradient: Node, slots: Sequence[Node], rate: Node, step: Node
    ) -> tuple[Node, Sequence[Node]]:
        gradient = self._with_weight_decay(gradient, parameter)
        if self.momentum:
            update = update_rules.momentum_sgd(
                gradient, *slots, rate=rate, momentum=self.momentum, nesterov=self.nesterov
            )
        else:
            update = update_rules.sgd(gradient, rate=rate)
        return parameter - update.change, update.slots


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    """Adam, with the arithmetic of `torch.optim.Adam` or `torch.optim.AdamW`.

    Args:
        rate: The learning rate: a number, or a function of the number of steps taken.
        weight_decay: This multiple of each parameter is added to its gradient.
        betas: The decay of the gradients' mean, and of their mean square. Each is below 1.
        epsilon: What is added to the root mean square.
        decoupled: Whether the weight decay shrinks the parameter itself instead, as in AdamW.

    Raises:
        ValueError: A setting is negative or out of range, or there are not two betas.
        TypeError: A setting is not a number.
    """

    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    decoupled: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("epsilon", self.epsilon)
        for beta in self.betas:
            real_number("a beta", beta, below=1)
        if len(self.betas) != 2:
            raise ValueError(f"betas is {self.betas!r}, expected two numbers")

    @property
    def slot_names(self) -> tuple[str, ...]:
        return "mean", "square"

    def update(
        self, parameter: Node, gradient: Node, slots: Sequence[Node], rate: Node, step: Node
    ) -> tuple[Node, Sequence[Node]]:
        if not self.decoupled:
            gradient = self._with_weight_decay(gradient, parameter)
        elif self.weight_decay:
            parameter = update_rules.decayed(parameter, rate, self.weight_decay)
        update = update_rules.adam(
            gradient,
            *slots,
            rate=rate,
            betas=self.betas,
            epsilon=self.epsilon,
            corrections=update_rules.bias_corrections(self.betas, step, parameter.dtype),
        )
        return parameter - update.change, update.slots
