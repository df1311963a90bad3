"""Constant and shape folding. An op with a NumPy reference folds itself. These do the rest."""

import functools
from collections.abc import Callable, Container, Sequence

from convolt.arrays import Array
from convolt.ir.deferred import Builder, Deferred
from convolt.ir.node import Constant, Node, is_worth_folding
from convolt.ir.ops.identity import Identity
from convolt.ir.walk import Rule, walk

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
    """A rule that builds deferred parts, and computes the constants that later ones may need."""
    fold_constant = constant_folder(evaluate)

    @functools.cache
    def built(build: Builder, inputs: tuple[Node, ...]) -> Sequence[Node]:
        results = build(*inputs)
        # With all shapes known, only a missing value can have deferred a part again. Its builder
        # then raises, and names the node.
        for node in walk(results, set(inputs).__contains__):
            if isinstance(node.op, Deferred):
                node.op.build(*node.inputs)
        return results

    def rule(node: Node, shared: Container[Node]) -> Node | None:
        if isinstance(node.op, Deferred):
            node = built(node.op.build, node.inputs)[node.op.index]
        return node if node.value is not None else fold_constant(node, shared) or node

    return rule
