"""Joins element-wise functions with each other, and with a reduction that follows them."""

from collections.abc import Container
from dataclasses import replace

from convolt._core import Function
from convolt.backends.cpu.maps import Expression, functions
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import Elementwise, FusedElementwise
from convolt.ir.ops.reduction import Reduce

# Prefetchers follow about this many streams, and longer formulas gain nothing more.
_MAX_INPUTS = 8
_MAX_FUNCTIONS = 16
_CHEAP = [Function.add], [Function.subtract], [Function.multiply]


def fuse_formula(tensor: Node, shared: Container[Node]) -> Node | None:
    op = tensor.op
    own: Expression | None = None
    if isinstance(op, Elementwise):
        own, shape = op.expression(len(tensor.inputs)), tensor.sizes
    elif isinstance(op, Reduce) and op.native:
        own, shape = op.expression, tensor.inputs[0].sizes
    if own is None or tensor.dtype.kind != "f" or 0 in shape:
        return None

    inputs: list[Node] = []

    def number(source: Node) -> int:
        if source not in inputs:
            inputs.append(source)
        return inputs.index(source)

    def inlined(source: Node) -> Expression:
        # A smaller input would be computed again for every cell that it is broadcast to.
        alone = source not in shared or _is_as_cheap_as_reading(source)
        if isinstance(source.op, FusedElementwise) and alone and source.sizes == shape:
            return _substituted(source.op.expression, [number(far) for far in source.inputs])
        return number(source)

    expression = _substituted(own, [inlined(source) for source in tensor.inputs])
    if len(inputs) > _MAX_INPUTS or len(functions(expression)) > _MAX_FUNCTIONS:
        inputs.clear()
        expression = _substituted(own, [number(source) for source in tensor.inputs])
    fused = (
        replace(op, expression=expression)
        if isinstance(op, Reduce)
        else FusedElementwise(expression)
    )
    return fused(*inputs)


def _is_as_cheap_as_reading(x: Node) -> bool:
    """Such as an input less its mean, which each reader can then make for itself."""
    simple = isinstance(x.op, FusedElementwise) and functions(x.op.expression) in _CHEAP
    return simple and sum(source.sizes == x.sizes for source in x.inputs) == 1


def _substituted(expression: Expression, inputs: list[Expression]) -> Expression:
    if isinstance(expression, int):
        return inputs[expression]
    function, first, second = expression
    left = _substituted(first, inputs)
    return function, left, left if second is first else _substituted(second, inputs)
