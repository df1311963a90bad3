"""Passes. Each is a rule for `rewrite`, which knows nothing of the others."""

from collections.abc import Sequence

from convolt.graph.passes.activations import find_activation
from convolt.graph.passes.constants import drop_history, drop_passing
from convolt.graph.passes.duplicates import duplicate_merger
from convolt.graph.passes.formulas import fuse_formula
from convolt.graph.passes.layers import fold_into_layer, fuse_into_store
from convolt.graph.passes.precision import float16_widener
from convolt.graph.passes.slices import join_slices
from convolt.graph.passes.transposes import sink_transpose
from convolt.graph.walk import rewrite
from convolt.ops.tensor import Tensor


def simplify(outputs: Sequence[Tensor]) -> list[Tensor]:
    """What needs no sizes. It is done once for all plans, so that they share the folded weights."""
    # Constants are widened before they forget their history, so that they are folded again.
    cleaning = drop_passing, float16_widener(), drop_history, duplicate_merger()
    for rule in (*cleaning, sink_transpose, find_activation, fold_into_layer, drop_history):
        outputs = rewrite(outputs, rule)
    return list(outputs)


def fuse(outputs: Sequence[Tensor]) -> list[Tensor]:
    """What needs all sizes."""
    for rule in (join_slices, fuse_into_store, fuse_formula):
        outputs = rewrite(outputs, rule)
    return list(outputs)
