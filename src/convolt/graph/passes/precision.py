"""Keeps float32 between the ops of a float16 graph, as ONNX Runtime does on a CPU.

Each float16 result becomes a cast of a float32 one, and its readers skip that cast. So the cast is
left only where the value is fetched, stored, or asked for by `Round`.
"""

import functools
from collections.abc import Container

import numpy as np

from convolt.graph.walk import Rule
from convolt.ops.calls import Call
from convolt.ops.deferred import Deferred
from convolt.ops.elementwise import Cast, Elementwise, Round, cast
from convolt.ops.indexing import Gather, Index
from convolt.ops.joining import Concat
from convolt.ops.tensor import Op, Tensor
from convolt.ops.views import View

# These do no arithmetic, so there is nothing to gain by widening what is stored as float16.
_MOVES = View, Cast, Concat, Gather, Index


def float16_widener() -> Rule:
    """A rule for one rewrite, which widens each tensor once for all its readers."""

    @functools.cache
    def widened(x: Tensor) -> Tensor:
        if x.dtype != np.float16:
            return x
        return cast(x.inputs[0] if _is_narrowed(x) else x, np.float32)

    def rule(tensor: Tensor, _shared: Container[Tensor]) -> Tensor | None:
        op, halves = tensor.op, [x for x in tensor.inputs if x.dtype == np.float16]
        if not halves:
            is_front_ends_own = _is_narrowed(tensor) and type(op) is not Cast
            return cast(tensor.inputs[0], np.float16) if is_front_ends_own else None
        if isinstance(op, Round) and _is_narrowed(halves[0]):
            return op(halves[0].inputs[0])  # one pass over memory in place of two
        only_moves = isinstance(op, _MOVES) and not any(map(_is_narrowed, halves))
        if only_moves or _needs_float16(op):
            return None
        inputs = [widened(x) for x in tensor.inputs]
        return cast(inputs[0] if isinstance(op, Cast) else op(*inputs), tensor.dtype)

    return rule


def _is_narrowed(x: Tensor) -> bool:
    return x.dtype == np.float16 and isinstance(x.op, Cast) and not isinstance(x.op, Round)


def _needs_float16(op: Op) -> bool:
    """A deferred part is widened once it is built. `isinf` tells whether a result overflows."""
    return isinstance(op, Round | Call | Deferred) or op == Elementwise("isinf")
