"""Constant and shape folding. An op folds itself as it is applied; these rules finish the job."""

import functools
from collections.abc import Container, Mapping, Sequence

import numpy as np

from convolt.ir.deferred import Builder, Deferred
from convolt.ir.node import Constant, Node
from convolt.ir.ops.identity import Identity
from convolt.ir.walk import rewrite, walk


def drop_history(tensor: Node, _shared: Container[Node]) -> Node | None:
    """A constant forgets what it was made from, which frees that.

    One of float16 does not, since a deferred part may yet want the value before it was rounded.
    """
    if tensor.value is None or not tensor.inputs or tensor.dtype == np.float16:
        return None
    return Node(Constant(), (), tensor.dtype, tensor.shape, tensor.value)


def drop_identity(tensor: Node, _shared: Container[Node]) -> Node | None:
    return tensor.inputs[0] if isinstance(tensor.op, Identity) else None


def specialize(outputs: Sequence[Node], given: Mapping[Node, Node]) -> list[Node]:
    """Replaces the sources with ones of known shape, and builds all that was deferred."""

    @functools.cache
    def built(build: Builder, inputs: tuple[Node, ...]) -> Sequence[Node]:
        results = build(*inputs)
        # With all shapes known, only a missing value can have deferred a part again. Its builder
        # then raises, and names the tensor.
        for tensor in walk(results, set(inputs).__contains__):
            if isinstance(tensor.op, Deferred):
                tensor.op.build(*tensor.inputs)
        return results

    def rule(tensor: Node, _shared: Container[Node]) -> Node | None:
        if isinstance(tensor.op, Deferred):
            return built(tensor.op.build, tensor.inputs)[tensor.op.index]
        return None

    return rewrite(outputs, rule, given)
