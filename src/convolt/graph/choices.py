"""Branches. A run first finds its conditions, and then plans only the branches that they take."""

import functools
from collections.abc import Container, Mapping, Sequence

from convolt.graph.gradients import filled_later, gradients
from convolt.graph.walk import Rule
from convolt.ops.control import Choice
from convolt.ops.derivatives import Passing, WithGradient
from convolt.ops.tensor import Tensor

Answers = Mapping[Tensor, bool]


def choose(condition: Tensor, first: Tensor, second: Tensor, captured: Sequence[Tensor]) -> Tensor:
    """`captured` are the tensors from outside that the branches read."""

    @functools.cache
    def by_branch(grad: Tensor) -> list[list[Tensor | None]]:
        return [gradients([y], captured, [grad], set(captured)) for y in (first, second)]

    def rule(index: int, grad: Tensor, *_: Tensor) -> Tensor:
        shares = [found[index] or filled_later(captured[index], 0) for found in by_branch(grad)]
        return choose(condition, shares[0], shares[1], [*captured, grad])

    # The last input only takes the condition's own assignments into the run.
    chosen = Choice(condition)(first, second)
    return WithGradient(rule, len(captured))(chosen, *captured, condition)


def open_conditions(
    fetches: Sequence[Tensor], fed: Sequence[Tensor], answers: Answers
) -> list[Tensor]:
    """Those that the run meets on the branches that it is known to take."""
    found: dict[Tensor, None] = {}
    stack, seen = list(fetches), set(fed)
    while stack:
        tensor = stack.pop()
        if tensor in seen:
            continue
        seen.add(tensor)
        if not isinstance(tensor.op, Choice):
            stack += tensor.inputs
        elif tensor.op.condition in answers:
            stack.append(tensor.inputs[not answers[tensor.op.condition]])
        else:
            found[tensor.op.condition] = None
    return list(found)


def branch_taker(answers: Answers) -> Rule:
    def rule(tensor: Tensor, _shared: Container[Tensor]) -> Tensor | None:
        if isinstance(tensor.op, Choice) and tensor.op.condition in answers:
            return Passing()(tensor.inputs[not answers[tensor.op.condition]])
        return None

    return rule
