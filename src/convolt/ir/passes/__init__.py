"""Graph passes. Each is a rule for `rewrite`, and knows nothing of the others."""

from collections.abc import Mapping, Sequence

from convolt.ir.node import Node
from convolt.ir.passes.activations import find_activation
from convolt.ir.passes.constants import (
    Evaluator,
    constant_folder,
    deferred_builder,
    drop_identity,
    run_time_former,
)
from convolt.ir.passes.duplicates import duplicate_merger
from convolt.ir.passes.layers import fold_into_layer, fuse_epilogue
from convolt.ir.passes.precision import float16_widener
from convolt.ir.passes.transposes import transpose_sinker
from convolt.ir.walk import rewrite, walk


def simplify(outputs: Sequence[Node], evaluate: Evaluator) -> list[Node]:
    """Runs the passes that need no sizes.

    That is done once for a model, so that all its compiled graphs share the folded weights.
    """
    kinds = {node.dtype.char for node in walk(outputs)}
    if "e" in kinds:
        # Before constants forget their inputs, so that they are folded again in float32.
        outputs = rewrite(rewrite(outputs, drop_identity), float16_widener())
    fold_constant = constant_folder(evaluate)
    outputs = rewrite(outputs, drop_identity, fold_constant, duplicate_merger(), transpose_sinker())
    if kinds & {"b", "B"}:
        from convolt.ir.passes.quantized import keep_in_bytes

        outputs = keep_in_bytes(outputs, evaluate)
    # Only now is it known which layers have a single reader.
    return rewrite(outputs, find_activation, fold_into_layer, fold_constant)


def specialize(
    outputs: Sequence[Node], given: Mapping[Node, Node], evaluate: Evaluator
) -> list[Node]:
    """Replaces the sources by ones of known shape, and builds the deferred parts.

    One that needs a value which only a run has stays deferred.
    """
    return rewrite(outputs, deferred_builder(evaluate), given=given)


def for_eager_run(outputs: Sequence[Node], evaluate: Evaluator) -> list[Node]:
    """Simplifies a specialized graph of which no more will become known before it runs."""
    return rewrite(simplify(rewrite(outputs, run_time_former()), evaluate), fuse_epilogue)
