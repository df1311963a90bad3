"""`paddle.optimizer.lr`: learning rates that a program moves on by calling `step`."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from convolt.arguments import one_of, real_number, whole_number
from convolt.compat.refusals import refuse_other_names
from convolt.train import rate_curves

__all__ = [
    "CosineAnnealingDecay", "ExponentialDecay", "InverseTimeDecay", "LRScheduler", "LambdaDecay",
    "LinearWarmup", "MultiStepDecay", "NaturalExpDecay", "NoamDecay", "PiecewiseDecay",
    "PolynomialDecay", "ReduceOnPlateau", "StepDecay",
]  # fmt: skip

SCHEDULER = "LR_Scheduler"
"""The key of a scheduler's state within its optimizer's."""


class LRScheduler:
    """A subclass defines `get_lr`, from `last_epoch` and `base_lr`."""

    keys: Sequence[str] = ("last_epoch", "last_lr")
    """The attributes that are its state."""

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.base_lr = self.last_lr = real_number("learning_rate", learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose
        self.step()

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def step(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set(self.get_lr())

    def _set(self, rate: float) -> None:
        self.last_lr = float(rate)
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.keys if getattr(self, key) is not None}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        vars(self).update((key, state_dict[key]) for key in self.keys if key in state_dict)

    set_dict = set_state_dict


def _scheduler(curve: Callable[..., float]) -> Any:
    """The class of a curve, which takes the epoch and then the class's own arguments."""
    signature = inspect.signature(curve)
    common = list(inspect.signature(LRScheduler).parameters.values())[1:]
    whole = signature.replace(parameters=[*list(signature.parameters.values())[1:], *common])

    class Scheduler(LRScheduler):
        __signature__ = whole

        def __init__(self, *arguments: Any, **named: Any) -> None:
            self._settings = whole.bind(*arguments, **named).arguments
            own = {one.name: self._settings.pop(one.name, one.default) for one in common}
            super().__init__(self._settings.get("learning_rate", 0.1), **own)

        def get_lr(self) -> float:
            return curve(self.last_epoch, **self._settings)

    return type(curve.__name__, (Scheduler,), {})


@_scheduler
def CosineAnnealingDecay(epoch: int, learning_rate: float, T_max: int, eta_min: float = 0) -> float:
    return rate_curves.cosine(epoch / T_max, learning_rate, eta_min, stops=False)


@_scheduler
def ExponentialDecay(epoch: int, learning_rate: float, gamma: float) -> float:
    return rate_curves.exponential(epoch, learning_rate, gamma)


@_scheduler
def InverseTimeDecay(epoch: int, learning_rate: float, gamma: float) -> float:
    return learning_rate / (1 + gamma * epoch)


@_scheduler
def LambdaDecay(epoch: int, learning_rate: float, lr_lambda: Callable[[int], float]) -> float:
    return learning_rate * lr_lambda(epoch)


@_scheduler
def MultiStepDecay(
    epoch: int, learning_rate: float, milestones: Sequence[int], gamma: float = 0.1
) -> float:
    return rate_curves.exponential(sum(epoch >= one for one in milestones), learning_rate, gamma)


@_scheduler
def NaturalExpDecay(epoch: int, learning_rate: float, gamma: float) -> float:
    return learning_rate * math.exp(-gamma * epoch)


@_scheduler
def NoamDecay(epoch: int, d_model: int, warmup_steps: int, learning_rate: float = 1.0) -> float:
    share = min(1 / math.sqrt(epoch or 1), epoch / math.pow(warmup_steps, 1.5))
    return learning_rate * share / math.sqrt(d_model)


@_scheduler
def PiecewiseDecay(epoch: int, boundaries: Sequence[int], values: Sequence[float]) -> float:
    return rate_curves.piecewise(epoch, boundaries, [*values[: len(boundaries)], values[-1]])


@_scheduler
def PolynomialDecay(
    epoch: int,
    learning_rate: float,
    decay_steps: int,
    end_lr: float = 0.0001,
    power: float = 1.0,
    cycle: bool = False,
) -> float:
    length = decay_steps * (max(math.ceil(epoch / decay_steps), 1) if cycle else 1)
    return rate_curves.polynomial(epoch / length, learning_rate, end_lr, power)


@_scheduler
def StepDecay(epoch: int, learning_rate: float, step_size: int, gamma: float = 0.1) -> float:
    return rate_curves.exponential(epoch // step_size, learning_rate, gamma)


class LinearWarmup(LRScheduler):
    """After the warm-up comes a fixed rate, or another scheduler from its start."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.learning_rate, self.end_lr = learning_rate, end_lr
        self.warmup_steps = whole_number("warmup_steps", warmup_steps, minimum=1)
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            rise = self.end_lr - self.base_lr
            return self.base_lr + rate_curves.warm_up(self.last_epoch / self.warmup_steps, rise)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()


class ReduceOnPlateau(LRScheduler):
    keys = "cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self._sign = 1 if one_of("mode", mode.lower(), ("min", "max")) == "max" else -1
        self._is_relative = (
            one_of("threshold_mode", threshold_mode.lower(), ("rel", "abs")) == "rel"
        )
        self.factor, self.patience = real_number("factor", factor, below=1), patience
        self.threshold, self.cooldown, self.min_lr, self.epsilon = (
            threshold,
            cooldown,
            min_lr,
            epsilon,
        )
        self.base_lr = self.last_lr = real_number("learning_rate", learning_rate)
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None
        self.verbose = verbose

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            return
        value, best = np.asarray(metrics).item(), self.best
        margin = self.threshold * (best or 0) if self._is_relative else self.threshold
        if best is None or (value - best) * self._sign > margin:
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._set(lower)


__getattr__ = refuse_other_names(__name__)
