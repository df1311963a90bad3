"""Fuses a formula with the totals along one axis that it needs, as in softmax and layer norm.

Each row is then read once, and stays in L1 from its first total to its result.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from convolt.arrays import Shape
from convolt.backends.cpu.expressions import ROW_TOTALS, Expression, functions, substituted
from convolt.backends.cpu.formulas import Formula
from convolt.ir import shapes
from convolt.ir.node import Node
from convolt.ir.walk import walk

# A shorter row does not fill a vector, and the temporaries of a longer one would leave L2.
_ROW_LENGTHS = range(8, 8192 + 1)
# Layer norm has seven formulas. The core takes 64 inputs and temporaries.
_MAX_FORMULAS = 10
_MAX_VALUES = 48


def fuse_rows(outputs: Sequence[Node]) -> Sequence[Node]:
    """Returns the graph with one formula in the place of each such group."""
    nodes = list(walk(outputs, lambda node: node.value is not None))
    if not any(isinstance(node.op, Formula) and node.op.reduction for node in nodes):
        return outputs
    readers: defaultdict[Node, set[Node | None]] = defaultdict(set)
    for node in nodes:
        for source in node.inputs:
            readers[source].add(node)
    for node in outputs:
        readers[node].add(None)
    positions = {node: position for position, node in enumerate(nodes)}

    fused: dict[Node, tuple[Formula, list[Node]]] = {}
    absorbed: set[Node] = set()
    for node in reversed(nodes):
        is_root = isinstance(node.op, Formula) and not node.op.reduction and node not in absorbed
        axis = _row_axis(node, node.sizes, _MAX_FORMULAS) if is_root else None
        if axis is None:
            continue
        group = _group(node, axis, readers, positions)
        if found := _merged(group, axis):
            fused[node] = found
            absorbed.update(group[1:])
    if not fused:
        return outputs

    new: dict[Node, Node] = {}
    for node in nodes:
        if node.value is not None or not node.inputs:
            new[node] = node
        elif node not in absorbed:
            op, inputs = fused.get(node) or (node.op, node.inputs)
            sources = tuple(new[source] for source in inputs)
            new[node] = Node(op, sources, node.dtype, node.shape, None, node.label)
    return [new[node] for node in outputs]


def _reduced_axis(node: Node, shape: Shape) -> int | None:
    """The axis, if the node is the totals of the rows of an array of this shape."""
    reduction = node.op.reduction if isinstance(node.op, Formula) else None
    if not reduction or len(reduction.axes) != 1:
        return None
    if shapes.broadcast(*(source.shape for source in node.inputs)) != shape:
        return None
    axis = reduction.axes[0] % len(shape)
    return axis if shape[axis] in _ROW_LENGTHS else None


def _row_axis(node: Node, shape: Shape, depth: int) -> int | None:
    """The axis of a total that the node reads, directly or through formulas of totals."""
    for source in node.inputs if depth else ():
        if not isinstance(source.op, Formula) or source.shape == shape:
            continue
        if source.op.reduction:
            axis = _reduced_axis(source, shape)
        else:
            axis = _row_axis(source, shape, depth // 2)
        if axis is not None:
            return axis
    return None


def _group(
    root: Node, axis: int, readers: Mapping[Node, set[Node | None]], positions: Mapping[Node, int]
) -> list[Node]:
    """The root, and the formulas of rows and of totals that only it needs. The last is first."""
    shape = root.sizes
    allowed_shapes = shape, shapes.replaced(shape, axis, 1)
    group, candidates = [root], set(root.inputs)
    while candidates and len(group) < _MAX_FORMULAS:
        node = max(candidates, key=positions.__getitem__)
        candidates.remove(node)
        op = node.op
        if not isinstance(op, Formula) or node.shape not in allowed_shapes:
            continue
        reduces_otherwise = op.reduction and _reduced_axis(node, shape) != axis
        if not reduces_otherwise and readers[node].issubset(group):
            group.append(node)
            candidates.update(node.inputs)
    return group


def _merged(group: Sequence[Node], axis: int) -> tuple[Formula, list[Node]] | None:
    """One formula for the group, with its inputs. None if that gains nothing, or is too large."""
    sources = (source for node in group for source in node.inputs if source not in group)
    inputs = list(dict.fromkeys(sources))
    expressions: dict[Node, Expression] = {source: number for number, source in enumerate(inputs)}
    has_total = False
    for node in reversed(group):
        assert isinstance(node.op, Formula)
        expression = substituted(node.op.expression, [expressions[x] for x in node.inputs])
        if node.op.reduction:
            expression = ROW_TOTALS[node.op.reduction.function], expression, expression
            has_total = True
        expressions[node] = expression
        if len(inputs) + len(functions(expression)) > _MAX_VALUES:
            return None
    root = group[0]
    return (Formula(expressions[root], root.dtype, row_axis=axis), inputs) if has_total else None
