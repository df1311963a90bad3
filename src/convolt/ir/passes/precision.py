"""Keeps float32 between the ops of a float16 graph, as ONNX Runtime does on a CPU.

Each float16 result becomes a cast of a float32 one, and its readers skip that cast. So the cast is
left only where the value is fetched, stored, or asked for by `Round`.
"""

import functools
from collections.abc import Container

import numpy as np

from convolt.ir.deferred import Deferred
from convolt.ir.node import Node, Op
from convolt.ir.ops.dynamic import Dynamic
from convolt.ir.ops.elementwise import FUNCTIONS, Cast, Round, cast
from convolt.ir.ops.host_functions import HostFunction
from convolt.ir.ops.indexing import Gather, Index
from convolt.ir.ops.joining import Concat
from convolt.ir.ops.views import View
from convolt.ir.walk import Rule

# These do no arithmetic, so there is nothing to gain by widening what is stored as float16.
_MOVES = View, Cast, Concat, Gather, Index
_KEEP_FLOAT16 = Round, HostFunction, Deferred, Dynamic


def float16_widener() -> Rule:
    """A rule for one rewrite, which widens each node once for all its readers."""

    @functools.cache
    def widened(x: Node) -> Node:
        if x.dtype != np.float16:
            return x
        return cast(x.inputs[0] if _is_narrowed(x) else x, np.float32)

    def rule(node: Node, _shared: Container[Node]) -> Node | None:
        op, halves = node.op, [x for x in node.inputs if x.dtype == np.float16]
        if not halves:
            is_front_ends_own = _is_narrowed(node) and type(op) is not Cast
            return cast(node.inputs[0], np.float16) if is_front_ends_own else None
        if isinstance(op, Round) and _is_narrowed(halves[0]):
            return op(halves[0].inputs[0])  # one pass over memory in place of two
        only_moves = isinstance(op, _MOVES) and not any(map(_is_narrowed, halves))
        if only_moves or _needs_float16(op):
            return None
        inputs = [widened(x) for x in node.inputs]
        return cast(inputs[0] if isinstance(op, Cast) else op(*inputs), node.dtype)

    return rule


def _is_narrowed(x: Node) -> bool:
    return x.dtype == np.float16 and isinstance(x.op, Cast) and not isinstance(x.op, Round)


def _needs_float16(op: Op) -> bool:
    """Deferred parts and bodies are widened once built. `isinf` tells if a result overflows."""
    return isinstance(op, _KEEP_FLOAT16) or op is FUNCTIONS["isinf"]
