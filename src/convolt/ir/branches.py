"""Branches. A run first finds its conditions, and then compiles only the branches taken."""

import functools
from collections.abc import Container, Mapping, Sequence

from convolt.ir.gradients import deferred_full_like, gradients
from convolt.ir.node import Node
from convolt.ir.ops.control import Cond
from convolt.ir.ops.identity import CustomGradient, Identity
from convolt.ir.walk import Rule

Answers = Mapping[Node, bool]


def cond(condition: Node, first: Node, second: Node, captured: Sequence[Node]) -> Node:
    """Chooses a branch. `captured` are the nodes from outside that the branches read."""

    @functools.cache
    def by_branch(grad: Node) -> list[list[Node | None]]:
        return [gradients([y], captured, [grad], set(captured)) for y in (first, second)]

    def rule(index: int, grad: Node, *_: Node) -> Node:
        terms = [
            found[index] or deferred_full_like(captured[index], 0) for found in by_branch(grad)
        ]
        return cond(condition, terms[0], terms[1], [*captured, grad])

    # The last input only takes the condition's own assignments into the run.
    chosen = Cond(condition)(first, second)
    return CustomGradient(rule, len(captured))(chosen, *captured, condition)


def open_conditions(fetches: Sequence[Node], fed: Sequence[Node], answers: Answers) -> list[Node]:
    """The unanswered conditions that a run meets on the branches that it is known to take."""
    found: dict[Node, None] = {}
    stack, seen = list(fetches), set(fed)
    while stack:
        node = stack.pop()
        if node in seen:
            continue
        seen.add(node)
        if not isinstance(node.op, Cond):
            stack += node.inputs
        elif node.op.condition in answers:
            stack.append(_taken_branch(node, answers[node.op.condition]))
        else:
            found[node.op.condition] = None
    return list(found)


def branch_taker(answers: Answers) -> Rule:
    """A rule that keeps only the branches which these answers take."""

    def rule(node: Node, _shared: Container[Node]) -> Node | None:
        if isinstance(node.op, Cond) and node.op.condition in answers:
            return Identity()(_taken_branch(node, answers[node.op.condition]))
        return None

    return rule


def _taken_branch(choice: Node, answer: bool) -> Node:
    first, second = choice.inputs
    return first if answer else second
