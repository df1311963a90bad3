"""Gradients, the optimizers' updates, and learning rates that decay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from convolt.arguments import one_of
from convolt.ir import gradients as autodiff
from convolt.ir.node import Node
from convolt.ir.ops import views
from convolt.ir.ops.elementwise import apply, cast
from convolt.paddle.primitives.registry import primitive
from convolt.train import optimizers, rate_curves, update_rules


@primitive
def gradients(*inputs: Node, targets: int, sources: int) -> Sequence[Node]:
    """The inputs are so many targets, so many sources, and the tensors that stop a gradient."""
    xs = inputs[targets : targets + sources]
    found = autodiff.gradients(inputs[:targets], xs, stops=set(inputs[targets + sources :]))
    pairs = zip(found, xs, strict=True)
    return [gradient or autodiff.deferred_full_like(x, 0) for gradient, x in pairs]


@dataclass(frozen=True, kw_only=True)
class _FluidAdam(optimizers.Adam):
    """Adam that adds epsilon before the bias correction."""

    def update(
        self, parameter: Node, gradient: Node, slots: Sequence[Node], rate: Node, step: Node
    ) -> tuple[Node, Sequence[Node]]:
        corrections = update_rules.bias_corrections(self.betas, step, parameter.dtype)
        change, new_slots = update_rules.adam(
            gradient,
            *slots,
            rate=update_rules.corrected_rate(rate, corrections),
            betas=self.betas,
            epsilon=self.epsilon,
            corrections=None,
        )
        return parameter - change, new_slots


OPTIMIZERS: dict[str, type[optimizers.Optimizer]] = {
    "sgd": optimizers.SGD,
    "adam": optimizers.Adam,
    "fluid_adam": _FluidAdam,
}
_PENALTIES = {1: update_rules.with_l1_penalty, 2: update_rules.with_l2_penalty}


@primitive
def update(
    parameter: Node,
    gradient: Node,
    rate: Node,
    count: Node,
    *slots: Node,
    rule: str,
    factor: float,
    penalty: tuple[int, float] | None,
    **settings: Any,
) -> Sequence[Node]:
    """Returns the new parameter, the new count of steps, and the new slots.

    `factor` scales the rate for this parameter. `penalty` is a norm's order and its weight.
    """
    if penalty:
        order, weight = penalty
        gradient = _PENALTIES[order](gradient, parameter, weight)
    optimizer = OPTIMIZERS[one_of("rule", rule, OPTIMIZERS)](0, **settings)
    own_rate = views.reshape(cast(rate, parameter.dtype), ()) * factor
    step = count + 1
    updated, new_slots = optimizer.update(parameter, gradient, slots, own_rate, step)
    return [updated, step, *new_slots]


def _exponential(step: Node, rate: float, steps: int, factor: float, staircase: bool) -> Node:
    return rate_curves.exponential(step / steps, rate, factor, staircase=staircase)


def _cosine(step: Node, rate: float, steps_per_epoch: int, epochs: int) -> Node:
    return rate_curves.cosine(apply("floor", step / steps_per_epoch) / epochs, rate, 0, stops=False)


def _piecewise(step: Node, boundaries: Sequence[int], values: Sequence[float]) -> Node:
    return views.Broadcast(step.sizes)(rate_curves.piecewise(step, boundaries, values))


_CURVES: dict[str, Callable[..., Node]] = {
    "exponential": _exponential,
    "cosine": _cosine,
    "piecewise": _piecewise,
}


@primitive
def decayed_rate(step: Node, *, curve: str, **settings: Any) -> Node:
    """Computes the learning rate after `step` steps."""
    return _CURVES[one_of("the curve", curve, _CURVES)](step, **settings)
