"""Reverse-mode gradients. They are nodes like any other, so they have gradients too."""

import functools
from collections import defaultdict
from collections.abc import Container, Sequence

from convolt.errors import error_context
from convolt.ir.deferred import Deferred, deferred
from convolt.ir.labels import labelled
from convolt.ir.node import Node, Op, common_dtype
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.reduction import sum_to_shape
from convolt.ir.ops.views import ensure_shape, full_like
from convolt.ir.walk import walk


def gradients(
    ys: Sequence[Node],
    xs: Sequence[Node],
    seeds: Sequence[Node] | None = None,
    stops: Container[Node] = (),
) -> list[Node | None]:
    """The gradients of the sum of all elements of `ys`, each weighted by its seed.

    No gradient flows past `stops`, or through a node that does not hold floats. The gradient of an
    `x` that none reaches is None.
    """
    nodes, depends_on_xs = list(walk(ys, stops.__contains__)), set(xs)
    for y in nodes:
        if y not in stops and any(x in depends_on_xs for _, x in _differentiable_inputs(y)):
            depends_on_xs.add(y)

    terms: defaultdict[Node, list[Node]] = defaultdict(list)
    for y, seed in zip(ys, seeds or [deferred_full_like(y, 1) for y in ys], strict=True):
        common_dtype("a gradient", "f", y, seed)
        terms[y].append(ensure_shape(seed, y.shape))
    totals = {}
    for y in reversed(nodes):
        if y not in terms or y not in depends_on_xs:
            continue
        totals[y] = grad = functools.reduce(Node.__add__, terms.pop(y))
        if y in stops:
            continue
        indices = [index for index, x in _differentiable_inputs(y) if x in depends_on_xs]
        for index, term in zip(indices, _input_gradients(y, grad, indices), strict=True):
            terms[y.inputs[index]].append(term)
    return [totals.get(x) for x in xs]


def deferred_full_like(like: Node, value: float) -> Node:
    """One value in the dtype and the shape of a node, whose sizes need not be known yet."""
    return deferred(lambda x: [full_like(x, value)], [like], [(like.dtype, like.shape)])[0]


def _differentiable_inputs(y: Node) -> list[tuple[int, Node]]:
    inputs = enumerate(y.inputs) if y.dtype.kind == "f" else ()
    return [(index, x) for index, x in inputs if x.dtype.kind == "f" and y.op.differentiable(index)]


def _input_gradients(y: Node, grad: Node, indices: Sequence[int]) -> list[Node]:
    """What the gradient of `y` adds to that of each of these inputs."""
    if not indices:
        return []
    label = y.label and f"gradient of {y.label}"
    with error_context(label), labelled(label):
        if together := y.op.all_gradients(grad, *y.inputs):
            return [together[index] for index in indices]
        found: list[Node] = []
        for index in indices:
            build, x = functools.partial(_input_gradient, y.op, index), y.inputs[index]
            found += deferred(build, (grad, y, *y.inputs), [(x.dtype, x.shape)])
        return found


def _input_gradient(op: Op, index: int, grad: Node, y: Node, *inputs: Node) -> list[Node]:
    x = inputs[index]
    if isinstance(op, Deferred):
        # The part is built once more, from a copy of the input. A pass then merges the two.
        copy = Node(Identity(), (x,), x.dtype, x.shape, x.value)
        result = op.build(*inputs[:index], copy, *inputs[index + 1 :])[op.index]
        return [gradients([result], [copy], [grad], {copy, *inputs})[0] or full_like(x, 0)]
    found = op.gradient(index, grad, y, *inputs)
    if op.broadcasts:
        # Only the sum waits for the sizes, so a rule that needs none is called just once.
        (found,) = deferred(_summed_like, (found, x), [(x.dtype, x.shape)])
    return [ensure_shape(found, x.shape)]


def _summed_like(grad: Node, x: Node) -> list[Node]:
    return [sum_to_shape(grad, x.sizes)]
