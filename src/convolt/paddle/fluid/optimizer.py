"""`fluid.optimizer`"""

from typing import Any

from convolt.compat.refusals import refuse_other_names
from convolt.paddle import optimizer
from convolt.paddle.programs import Program
from convolt.paddle.tensors import Tensor

__all__ = ["SGD", "Adam", "AdamOptimizer", "Momentum", "MomentumOptimizer", "SGDOptimizer"]


class _Fluid(optimizer.Optimizer):
    def minimize(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameter_list: Any = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], optimizer.Pairs]:
        return super().minimize(loss, startup_program, parameter_list, no_grad_set)


class SGD(_Fluid, optimizer.SGD):
    def __init__(
        self,
        learning_rate: Any,
        parameter_list: Any = None,
        regularization: Any = None,
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip)


class Momentum(_Fluid, optimizer.Momentum):
    def __init__(
        self,
        learning_rate: Any,
        momentum: float,
        parameter_list: Any = None,
        use_nesterov: bool = False,
        regularization: Any = None,
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, momentum, parameter_list, use_nesterov, regularization, grad_clip
        )


class Adam(_Fluid, optimizer.Adam):
    rule = "fluid_adam"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Any = None,
        regularization: Any = None,
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, beta1, beta2, epsilon, parameter_list, regularization, grad_clip
        )


SGDOptimizer, MomentumOptimizer, AdamOptimizer = SGD, Momentum, Adam

__getattr__ = refuse_other_names(__name__)
