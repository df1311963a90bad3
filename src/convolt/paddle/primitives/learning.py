"""What differs while training, gradients, and the optimizers' updates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from convolt.arguments import one_of, real_number
from convolt.ir import gradients as engine
from convolt.ir.node import Node
from convolt.ir.ops import dropout as dropping
from convolt.ir.ops import normalization, views
from convolt.ir.ops.elementwise import apply, cast
from convolt.ir.shapes import positive_axis
from convolt.paddle.primitives.registry import primitive
from convolt.train import optimizers


@primitive
def batch_norm(
    x: Node, *vectors: Node, axis: int, momentum: float, epsilon: float, is_test: bool
) -> Sequence[Node]:
    """Takes the scale, the shift, and both running statistics, which training also gives anew."""
    at = positive_axis(axis, x.rank)
    scale, shift, *running = (views.ensure_shape(one, (x.size(at),)) for one in vectors)
    if is_test:
        return [normalization.batch_norm(x, scale, shift, running[0], running[1], epsilon, at)]
    axes = tuple(other for other in range(x.rank) if other != at)
    factors = (views.along_axis(one, at, x.rank) for one in (scale, shift))
    y, *found = normalization.normalize(normalization.widened(x), axes, epsilon, *factors)
    moved = (
        old * momentum + views.Squeeze(axes)(new) * (1 - momentum)
        for old, new in zip(running, found, strict=True)
    )
    return [cast(y, x.dtype), *moved]


@primitive
def dropout(x: Node, key: Node, *, rate: float, mode: str, stream: int, is_test: bool) -> Node:
    modes = "upscale_in_train", "downgrade_in_infer", "downscale_in_infer"
    kept = 1 if one_of("mode", mode, modes) == modes[0] else 1 - rate
    if rate != 1:
        real_number("the dropout rate", rate, below=1)
    if not is_test and rate:
        x = apply("gate", x, 0) if rate == 1 else dropping.dropout(x, rate, key, stream)
    return x if kept == 1 else x * kept


@primitive
def gradients(*inputs: Node, targets: int, sources: int) -> Sequence[Node]:
    """The targets are followed by the sources, and then by tensors that no gradient passes."""
    xs = inputs[targets : targets + sources]
    found = engine.gradients(inputs[:targets], xs, stops=set(inputs[targets + sources :]))
    return [g or engine.deferred_full_like(x, 0) for g, x in zip(found, xs, strict=True)]


@dataclass(frozen=True, kw_only=True)
class _FluidAdam(optimizers.Adam):
    """It adds epsilon before it makes up for the start from zero."""

    def _spread(self, square: Node, share: Node) -> Node:
        return (apply("sqrt", square) + self.epsilon) * (1 / apply("sqrt", share))


RULES = {"sgd": optimizers.SGD, "adam": optimizers.Adam, "fluid_adam": _FluidAdam}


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
    """The new parameter, count of steps, and slots. A penalty is a norm's order and its weight."""
    if penalty:
        gradient += (apply("sign", parameter) if penalty[0] == 1 else parameter) * penalty[1]
    results = [count + 1]

    def remember(_: str, advance: Callable[[Node], Node]) -> Node:
        results.append(advance(slots[len(results) - 1]))
        return results[-1]

    own_rate = views.reshape(cast(rate, parameter.dtype), ()) * factor
    step = optimizers.Step(parameter, gradient, own_rate, results[0], remember)
    return [RULES[one_of("rule", rule, RULES)](0, **settings).updated(step), *results]
