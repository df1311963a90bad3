"""Constant and shape folding. An op with a NumPy reference folds itself. These do the rest."""

import functools
from collections.abc import Callable, Container, Sequence

from convolt.arrays import Array
from convolt.ir.deferred import Builder, Deferred, RunTimeBuilder
from convolt.ir.node import Constant, Node, NotKnownError, is_worth_folding
from convolt.ir.ops.identity import Identity
from convolt.ir.walk import Rule, rewrite, walk

Evaluator = Callable[[Node], Array]
"""A backend's function that computes a node whose inputs are all constants."""


def constant_folder(evaluate: Evaluator) -> Rule:
    """A rule that replaces what depends on constants alone by its value, which frees its inputs."""

    def rule(node: Node, _shared: Container[Node]) -> Node | None:
        # A deferred part may yet want a float16 value as it was before it was rounded.
        if not node.inputs or node.dtype.char == "e":
            return None
        value = node.value
        if value is None and node.inputs[0].value is None:
            return None
        if value is None and is_worth_folding(node.op, node.dtype, node.shape, node.inputs):
            value = evaluate(node)
        return None if value is None else Node(Constant(), (), node.dtype, node.shape, value)

    return rule


def drop_identity(node: Node, _shared: Container[Node]) -> Node | None:
    """A rule that removes the ops which only matter to gradients."""
    return node.inputs[0] if isinstance(node.op, Identity) else None


def deferred_builder(evaluate: Evaluator) -> Rule:
    """A rule that builds what it can of the deferred parts, and the constants that those need."""
    fold_constant = constant_folder(evaluate)

    @functools.cache
    def built(build: Builder, inputs: tuple[Node, ...]) -> Sequence[Node] | None:
        try:
            results = build(*inputs)
        except NotKnownError:
            return None
        if any(isinstance(node.op, Deferred) for node in walk(results, set(inputs).__contains__)):
            return rewrite(results, rule, given={x: x for x in inputs})
        return results

    def rule(node: Node, shared: Container[Node]) -> Node | None:
        if isinstance(node.op, Deferred) and (results := built(node.op.build, node.inputs)):
            node = results[node.op.index]
        return node if node.value is not None else fold_constant(node, shared) or node

    return rule


def run_time_former() -> Rule:
    """A rule that gives its run-time form to each part that is still deferred, and has one."""

    @functools.cache
    def formed(build: RunTimeBuilder, inputs: tuple[Node, ...]) -> Sequence[Node] | None:
        return build.run_time_form(*inputs)

    def rule(node: Node, _shared: Container[Node]) -> Node | None:
        if not (isinstance(node.op, Deferred) and isinstance(node.op.build, RunTimeBuilder)):
            return None
        results = formed(node.op.build, node.inputs)
        return results[node.op.index] if results else None

    return rule
