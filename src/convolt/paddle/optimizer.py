"""`paddle.optimizer`. One primitive makes the update in both modes."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from convolt.arguments import real_number
from convolt.compat.refusals import refuse_arguments, refuse_other_names
from convolt.paddle import lr
from convolt.paddle.backward import append_backward
from convolt.paddle.building import apply_call
from convolt.paddle.initializers import Constant
from convolt.paddle.modes import no_grad
from convolt.paddle.parameters import L2Decay, ParamAttr, persistable
from convolt.paddle.primitives import Call
from convolt.paddle.primitives.training import OPTIMIZERS
from convolt.paddle.programs import Program, training_part
from convolt.paddle.tensors import Tensor
from convolt.paddle.unique_names import generate

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "lr"]

Pairs = list[tuple[Tensor, Tensor]]


class Optimizer:
    """The base of the optimizers. Its weight decay is for parameters without a regularizer."""

    rule = "sgd"

    def __init__(
        self,
        rate: Any,
        parameters: Iterable[Tensor] | None,
        decay: Any,
        grad_clip: None,
        slots: Iterable[str] = (),
        **settings: Any,
    ) -> None:
        refuse_arguments(type(self).__name__, grad_clip=grad_clip)
        OPTIMIZERS[self.rule](0, **settings)  # checks the settings
        self._rate = (
            rate
            if isinstance(rate, Tensor | lr.LRScheduler)
            else real_number("learning_rate", rate)
        )
        self._parameters = None if parameters is None else list(parameters)
        if not all(isinstance(x, Tensor | str) for x in self._parameters or ()):
            raise TypeError("the parameters must be tensors; convolt does not offer groups")
        self._decay = decay if isinstance(decay, L2Decay | None) else L2Decay(decay)
        self._slots, self._settings = ("count", *slots), settings
        self._state: dict[str, Tensor] = {}

    def get_lr(self) -> float:
        return self._rate() if isinstance(self._rate, lr.LRScheduler) else float(self._rate)

    def set_lr(self, value: float) -> None:
        if isinstance(self._rate, lr.LRScheduler):
            raise RuntimeError("set_lr: the rate follows a scheduler")
        if any(x.program for x in self._state.values()):
            raise NotImplementedError("set_lr: a program keeps the rate that it was built with")
        self._rate = real_number("the rate", value)

    def minimize(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameters: Any = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], Pairs]:
        """In eager mode it only makes the update, after the caller's `backward`."""
        if loss.program is None:
            self.step()
            return [], [(x, x.grad) for x in self._parameters or () if x.grad is not None]
        with training_part(loss.program, startup_program):
            pairs = append_backward(loss, parameters or self._parameters, no_grad_set)
            self._update(pairs)
        return [], pairs

    def step(self) -> None:
        if self._parameters is None:
            raise ValueError("in eager mode the optimizer must be given its parameters")
        with no_grad():
            self._update(
                [(x, x.grad) for x in self._parameters if x.grad is not None and x.trainable]
            )

    def clear_grad(self, set_to_zero: bool = True) -> None:
        for x in self._parameters or ():
            x.clear_grad(set_to_zero)

    clear_gradients = clear_grad

    def _slots_of(self, x: Tensor) -> list[Tensor]:
        """Returns a parameter's count of steps and its slots, which it makes if need be."""
        found = []
        for slot in self._slots:
            name = f"{x.name}_{slot}"
            shape, dtype = ((), np.float64) if slot == "count" else (x.shape, x.dtype)
            if x.program is not None:
                self._state[name] = persistable(generate(name), shape, dtype, Constant())
            elif name not in self._state:
                self._state[name] = persistable(name, shape, dtype, Constant())
            found.append(self._state[name])
        return found

    def _rate_tensor(self, program: Program | None) -> Tensor:
        if isinstance(self._rate, Tensor):
            return self._rate
        if program is None or not isinstance(self._rate, lr.LRScheduler):
            return Tensor.holding(np.array(self.get_lr()))
        variable = program.declare(Tensor(np.dtype(np.float64), (), generate("learning_rate")))
        program.rates = {**program.rates, variable.name: self._rate}
        return variable

    def _update(self, pairs: Pairs) -> None:
        rate = self._rate_tensor(pairs[0][0].program if pairs else None)
        for x, gradient in reversed(pairs):  # as the backward pass reaches them
            attributes, state = x.attributes or ParamAttr(), self._slots_of(x)
            decay = attributes.regularizer or self._decay
            own = {"factor": attributes.learning_rate, "penalty": decay and decay.penalty}
            call = Call.of("update", {"rule": self.rule, **own, **self._settings})
            apply_call(call, [x, gradient, rate, *state], into=[x, *state])

    def state_dict(self) -> dict[str, Any]:
        if isinstance(self._rate, lr.LRScheduler):
            return self._state | {lr.SCHEDULER: self._rate.state_dict()}
        return dict(self._state)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        state_dict = dict(state_dict)
        scheduled = state_dict.pop(lr.SCHEDULER, {})
        for x in self._parameters or ():
            if any(f"{x.name}_{slot}" in state_dict for slot in self._slots):
                self._slots_of(x)
        if unknown := state_dict.keys() - self._state.keys():
            raise ValueError(f"{min(unknown)} belongs to another network or optimizer")
        for name, value in state_dict.items():
            self._state[name].set_value(value)
        if isinstance(self._rate, lr.LRScheduler):
            self._rate.set_state_dict(scheduled)


class SGD(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        parameters: Any = None,
        weight_decay: Any = None,
        grad_clip: None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)


class Momentum(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        momentum: float = 0.9,
        parameters: Any = None,
        use_nesterov: bool = False,
        weight_decay: Any = None,
        grad_clip: None = None,
        *,
        name: str | None = None,
    ) -> None:
        slots = ["velocity"] if momentum else []
        settings = {"momentum": momentum, "nesterov": use_nesterov and bool(momentum)}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, slots, **settings)


class Adam(Optimizer):
    rule = "adam"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Any = None,
        weight_decay: Any = None,
        grad_clip: None = None,
        *,
        name: str | None = None,
    ) -> None:
        slots, settings = ["moment1", "moment2"], {"betas": (beta1, beta2), "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, slots, **settings)


class AdamW(Adam):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Any = None,
        weight_decay: float = 0.01,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters)
        self._settings |= {
            "decoupled": True,
            "weight_decay": real_number("weight_decay", weight_decay),
        }


__path__: list[str] = []  # so that `lr` can be imported
sys.modules[f"{__name__}.lr"] = lr
__getattr__ = refuse_other_names(__name__)
