"""Branches. A run first finds its conditions, and then plans only the branches that they take."""

import functools
from collections.abc import Container, Mapping, Sequence

from convolt.ir.gradients import deferred_full_like, gradients
from convolt.ir.node import Node
from convolt.ir.ops.control import Cond
from convolt.ir.ops.identity import CustomGradient, Identity
from convolt.ir.walk import Rule

Answers = Mapping[Node, bool]


def cond(condition: Node, first: Node, second: Node, captured: Sequence[Node]) -> Node:
    """`captured` are the tensors from outside that the branches read."""

    @functools.cache
    def by_branch(grad: Node) -> list[list[Node | None]]:
        return [gradients([y], captured, [grad], set(captured)) for y in (first, second)]

    def rule(index: int, grad: Node, *_: Node) -> Node:
        shares = [
            found[index] or deferred_full_like(captured[index], 0) for found in by_branch(grad)
        ]
        return cond(condition, shares[0], shares[1], [*captured, grad])

    # The last input only takes the condition's own assignments into the run.
    chosen = Cond(condition)(first, second)
    return CustomGradient(rule, len(captured))(chosen, *captured, condition)


def open_conditions(fetches: Sequence[Node], fed: Sequence[Node], answers: Answers) -> list[Node]:
    """Those that the run meets on the branches that it is known to take."""
    found: dict[Node, None] = {}
    stack, seen = list(fetches), set(fed)
    while stack:
        tensor = stack.pop()
        if tensor in seen:
            continue
        seen.add(tensor)
        if not isinstance(tensor.op, Cond):
            stack += tensor.inputs
        elif tensor.op.condition in answers:
            stack.append(tensor.inputs[not answers[tensor.op.condition]])
        else:
            found[tensor.op.condition] = None
    return list(found)


def branch_taker(answers: Answers) -> Rule:
    def rule(tensor: Node, _shared: Container[Node]) -> Node | None:
        if isinstance(tensor.op, Cond) and tensor.op.condition in answers:
            return Identity()(tensor.inputs[not answers[tensor.op.condition]])
        return None

    return rule
