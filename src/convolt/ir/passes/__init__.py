"""Graph passes. Each is a rule for `rewrite`, and knows nothing of the others."""

from collections.abc import Sequence

from convolt.ir.node import Node
from convolt.ir.passes.activations import find_activation
from convolt.ir.passes.constants import Evaluator, constant_folder, drop_identity
from convolt.ir.passes.duplicates import duplicate_merger
from convolt.ir.passes.layers import fold_into_layer
from convolt.ir.passes.precision import float16_widener
from convolt.ir.passes.transposes import sink_transpose
from convolt.ir.walk import rewrite


def simplify(outputs: Sequence[Node], evaluate: Evaluator) -> list[Node]:
    """Runs the passes that need no sizes.

    That is done once for a model, so that all its compiled graphs share the folded weights.
    """
    fold_constant = constant_folder(evaluate)
    rules = (
        drop_identity,
        float16_widener(),  # before constants forget their inputs, so that they are folded again
        fold_constant,
        duplicate_merger(),
        sink_transpose,
        find_activation,
        fold_into_layer,
        fold_constant,
    )
    for rule in rules:
        outputs = rewrite(outputs, rule)
    return list(outputs)
