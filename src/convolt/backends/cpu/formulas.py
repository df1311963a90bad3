"""Fuses element-wise functions with each other, and with a reduction that follows them."""

from collections.abc import Container
from dataclasses import dataclass

from convolt._core import Function
from convolt.backends.cpu.maps import Expression, functions
from convolt.ir import shapes
from convolt.ir.node import Elementwise, Node, Op, TensorType
from convolt.ir.ops.reduction import Reduce

NATIVE_REDUCTIONS = "add", "maximum"
# Prefetchers follow about this many streams, and longer formulas gain nothing more.
_MAX_INPUTS = 8
_MAX_FUNCTIONS = 16
_CHEAP = [Function.add], [Function.subtract], [Function.multiply]


@dataclass(frozen=True)
class Formula(Op):
    """Several of the core's functions in one pass over memory, and perhaps a reduction of them."""

    expression: Expression
    reduction: Reduce | None = None

    def infer(self, *inputs: Node) -> TensorType:
        if self.reduction:
            return self.reduction.infer(*inputs)
        return inputs[0].dtype, shapes.broadcast(*(x.shape for x in inputs))


def native_expression(op: Elementwise, input_count: int) -> Expression | None:
    """The op as a function of the core, or None if that has none."""
    function = Function.__members__.get(op.function)
    return None if function is None else (function, 0, input_count - 1)


def fuse_formula(node: Node, shared: Container[Node]) -> Node | None:
    """A rule that makes a formula of a node, and takes in the formulas that only it reads."""
    op = node.op
    own: Expression | None = None
    if isinstance(op, Elementwise):
        own, shape = native_expression(op, len(node.inputs)), node.sizes
    elif isinstance(op, Reduce) and op.function in NATIVE_REDUCTIONS:
        own, shape = 0, node.inputs[0].sizes
    if own is None or node.dtype.kind != "f" or 0 in shape or node.value is not None:
        return None

    inputs: list[Node] = []

    def numbered(source: Node) -> int:
        if source not in inputs:
            inputs.append(source)
        return inputs.index(source)

    def inlined(source: Node) -> Expression:
        formula = source.op
        # A smaller input would be computed again for every element that it is broadcast to.
        if not isinstance(formula, Formula) or formula.reduction or source.sizes != shape:
            return numbered(source)
        if source in shared and not _is_as_cheap_as_reading(source, formula):
            return numbered(source)
        return _substituted(formula.expression, [numbered(far) for far in source.inputs])

    expression = _substituted(own, [inlined(source) for source in node.inputs])
    if len(inputs) > _MAX_INPUTS or len(functions(expression)) > _MAX_FUNCTIONS:
        inputs.clear()
        expression = _substituted(own, [numbered(source) for source in node.inputs])
    return Formula(expression, op if isinstance(op, Reduce) else None)(*inputs)


def _is_as_cheap_as_reading(x: Node, formula: Formula) -> bool:
    """Such as an input less its mean, which each reader can then make for itself."""
    reads_one_large_input = sum(source.sizes == x.sizes for source in x.inputs) == 1
    return reads_one_large_input and functions(formula.expression) in _CHEAP


def _substituted(expression: Expression, inputs: list[Expression]) -> Expression:
    if isinstance(expression, int):
        return inputs[expression]
    function, first, second = expression
    left = _substituted(first, inputs)
    return function, left, left if second is first else _substituted(second, inputs)
