"""Reverse-mode gradients. They are tensors like any other, so they have gradients too."""

import functools
from collections import defaultdict
from collections.abc import Container, Sequence

from convolt.errors import error_context
from convolt.ir.deferred import Deferred, deferred
from convolt.ir.labels import labelled
from convolt.ir.node import Node, Op, common_dtype
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.views import ensure_shape, full_like
from convolt.ir.walk import walk


def gradients(
    ys: Sequence[Node],
    xs: Sequence[Node],
    seeds: Sequence[Node] | None = None,
    stops: Container[Node] = (),
) -> list[Node | None]:
    """Of the sum of all cells of `ys`, each weighted by its seed. None where `ys` do not depend.

    Nothing flows past `stops`, or through a tensor that is not of floats.
    """
    tensors, reached = list(walk(ys, stops.__contains__)), set(xs)
    for y in tensors:
        if y not in stops and any(x in reached for _, x in _paths(y)):
            reached.add(y)

    shares: defaultdict[Node, list[Node]] = defaultdict(list)
    for y, seed in zip(ys, seeds or [deferred_full_like(y, 1) for y in ys], strict=True):
        common_dtype("a gradient", "f", y, seed)
        shares[y].append(ensure_shape(seed, y.shape))
    totals = {}
    for y in reversed(tensors):
        if y not in shares or y not in reached:
            continue
        totals[y] = grad = functools.reduce(Node.__add__, shares.pop(y))
        paths = [] if y in stops else [(index, x) for index, x in _paths(y) if x in reached]
        for x, share in _shares(y, grad, paths):
            shares[x].append(share)
    return [totals.get(x) for x in xs]


def _shares(y: Node, grad: Node, paths: Sequence[tuple[int, Node]]) -> list[tuple[Node, Node]]:
    """Each of these inputs of `y`, with its share of the gradient."""
    if not paths:
        return []
    inputs, name = (grad, y, *y.inputs), y.label and f"gradient of {y.label}"
    with error_context(name), labelled(name):
        if together := y.op.all_gradients(grad, *y.inputs):
            found = [together[index] for index, _ in paths]
        else:
            found = [
                deferred(functools.partial(_share, y.op, index), inputs, [(x.dtype, x.shape)])[0]
                for index, x in paths
            ]
    return [(x, share) for (_, x), share in zip(paths, found, strict=True)]


def _paths(y: Node) -> list[tuple[int, Node]]:
    """The inputs that a gradient goes on to."""
    inputs = enumerate(y.inputs) if y.dtype.kind == "f" else ()
    return [(index, x) for index, x in inputs if x.dtype.kind == "f" and y.op.differentiable(index)]


def deferred_full_like(like: Node, value: float) -> Node:
    """As `filled_like`, for sizes that may not be known yet."""
    return deferred(lambda x: [full_like(x, value)], [like], [(like.dtype, like.shape)])[0]


def _share(op: Op, index: int, grad: Node, y: Node, *inputs: Node) -> list[Node]:
    x = inputs[index]
    if not isinstance(op, Deferred):
        return [ensure_shape(op.gradient(index, grad, y, *inputs), x.shape)]
    # The part is built once more, from a copy of the input. A pass then merges the two.
    own = Identity()(x)
    own.value = x.value
    result = op.build(*inputs[:index], own, *inputs[index + 1 :])[op.index]
    return [gradients([result], [own], [grad], {own, *inputs})[0] or full_like(x, 0)]
