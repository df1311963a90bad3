"""Passes. Each is a rule for `rewrite`, which knows nothing of the others."""

from collections.abc import Sequence

from convolt.ir.node import Node
from convolt.ir.passes.activations import find_activation
from convolt.ir.passes.constants import drop_history, drop_identity
from convolt.ir.passes.duplicates import duplicate_merger
from convolt.ir.passes.formulas import fuse_formula
from convolt.ir.passes.layers import fold_into_layer, fuse_into_store
from convolt.ir.passes.precision import float16_widener
from convolt.ir.passes.slices import join_slices
from convolt.ir.passes.transposes import sink_transpose
from convolt.ir.walk import rewrite


def simplify(outputs: Sequence[Node]) -> list[Node]:
    """What needs no sizes. It is done once for all plans, so that they share the folded weights."""
    # Constants are widened before they forget their history, so that they are folded again.
    cleaning = drop_identity, float16_widener(), drop_history, duplicate_merger()
    for rule in (*cleaning, sink_transpose, find_activation, fold_into_layer, drop_history):
        outputs = rewrite(outputs, rule)
    return list(outputs)


def fuse(outputs: Sequence[Node]) -> list[Node]:
    """What needs all sizes."""
    for rule in (join_slices, fuse_into_store, fuse_formula):
        outputs = rewrite(outputs, rule)
    return list(outputs)
