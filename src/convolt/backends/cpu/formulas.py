"""Fuses element-wise functions with each other, and with a reduction that follows them."""

from collections.abc import Container

from convolt._core import Function
from convolt.arrays import DType
from convolt.backends.cpu.expressions import ROW_TOTALS, Expression, functions, substituted
from convolt.backends.cpu.maps import can_mix
from convolt.ir import shapes
from convolt.ir.node import Cast, Elementwise, Node, Op, TensorType
from convolt.ir.ops.elementwise import Where
from convolt.ir.ops.quantization import Narrow
from convolt.ir.ops.reduction import Reduce

# Prefetchers follow about this many streams, and longer formulas gain nothing more.
_MAX_INPUTS = 8
_MAX_FUNCTIONS = 16
_CHEAP = [Function.add], [Function.subtract], [Function.multiply]


def _negated(mask: Expression) -> Expression:
    return Function.less, mask, (Function.equal, mask, mask)


# Truth values are 1 and 0 inside a formula.
_PREDICATES: dict[str, Expression] = {
    "equal": (Function.equal, 0, 1),
    "less": (Function.less, 0, 1),
    "less_equal": (Function.less_equal, 0, 1),
    "greater": (Function.less, 1, 0),
    "greater_equal": (Function.less_equal, 1, 0),
    "isnan": _negated((Function.equal, 0, 0)),
    "logical_not": _negated(0),
    "logical_and": (Function.minimum, 0, 1),
    "logical_or": (Function.maximum, 0, 1),
    "logical_xor": _negated((Function.equal, 0, 1)),
}
_SELECTION: Expression = Function.bit_or, (Function.gate, 1, 0), (Function.gate_not, 2, 0)
_FUNCTIONS = dict(Function.__members__)


class Formula(Op):
    """Several of the core's functions in one pass over memory, and perhaps a reduction of them."""

    expression: Expression
    dtype: DType
    reduction: Reduce | None = None
    row_axis: int | None = None
    """The axis along which any row totals in the expression are taken."""

    def infer(self, *inputs: Node) -> TensorType:
        shape = shapes.broadcast(*(x.shape for x in inputs))
        return self.dtype, self.reduction.reduced_shape(shape) if self.reduction else shape


def native_expression(op: Op, dtype: DType, input_dtypes: list[DType]) -> Expression | None:
    """An op with a result of this dtype in the core's functions, or None if those will not do."""
    if not can_mix(dtype, *input_dtypes):
        return None
    if isinstance(op, Elementwise) and dtype.kind == "b":
        return _PREDICATES.get(op.function)
    if isinstance(op, Narrow):
        return 0
    if dtype.kind != "f":
        return None
    if isinstance(op, Elementwise):
        function = _FUNCTIONS.get(op.function)
        return None if function is None else (function, 0, len(input_dtypes) - 1)
    if isinstance(op, Where):
        return _SELECTION
    if isinstance(op, Reduce):
        return 0 if op.function in ROW_TOTALS else None
    is_exact_cast = input_dtypes[0].kind != "f" and dtype.char == "f"
    return 0 if isinstance(op, Cast) and is_exact_cast else None


def fuse_formula(node: Node, shared: Container[Node]) -> Node | None:
    """A rule that makes a formula of a node, and takes in the formulas that only it reads."""
    op = node.op
    if not isinstance(op, (Elementwise, Reduce, Where, Cast)) or node.value is not None:
        return None
    reduction = op if isinstance(op, Reduce) else None
    shape = node.inputs[0].sizes if reduction else node.sizes
    own = native_expression(op, node.dtype, [source.dtype for source in node.inputs])
    if own is None or 0 in shape:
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
        return substituted(formula.expression, [numbered(far) for far in source.inputs])

    expression = substituted(own, [inlined(source) for source in node.inputs])
    if len(inputs) > _MAX_INPUTS or len(functions(expression)) > _MAX_FUNCTIONS:
        inputs.clear()
        expression = substituted(own, [numbered(source) for source in node.inputs])
    return Node(Formula(expression, node.dtype, reduction), tuple(inputs), node.dtype, node.shape)


def _is_as_cheap_as_reading(x: Node, formula: Formula) -> bool:
    """Such as an input less its mean, which each reader can then make for itself."""
    reads_one_large_input = sum(source.sizes == x.sizes for source in x.inputs) == 1
    return reads_one_large_input and functions(formula.expression) in _CHEAP
