"""Recognises the activations that exporters spell out in several ops."""

import math
from collections.abc import Container

import numpy as np

from convolt.ir.node import Elementwise, Node
from convolt.ir.ops.elementwise import apply, scalar

# The input, a number, or a function's name with its arguments.
Pattern = str | float | tuple["Pattern", ...]

X = "x"
_COMMUTATIVE = ("add", "multiply", "maximum", "minimum")
# In units of the dtype's epsilon. Paddle writes 1/6 as 0.1666667, which is nearly two away.
_ROUNDINGS = 2


def _products(a: Pattern, b: Pattern, c: Pattern) -> list[Pattern]:
    """In whichever order they are multiplied."""
    return [("multiply", ("multiply", p, q), r) for p, q, r in [(a, b, c), (a, c, b), (b, c, a)]]


_HARD_SIGMOID = ("minimum", ("relu", ("add", ("multiply", X, 1 / 6), 0.5)), 1.0)
_PATTERNS: dict[str, list[Pattern]] = {
    "relu": [("maximum", X, 0.0)],
    "relu6": [("minimum", ("relu", X), 6.0)],
    "swish": [("multiply", X, ("sigmoid", X))],
    "mish": [("multiply", X, ("tanh", ("softplus", X)))],
    "hard_swish": [
        ("multiply", X, _HARD_SIGMOID),
        *_products(X, ("relu6", ("add", X, 3.0)), 1 / 6),
    ],
    "gelu": _products(X, ("add", ("erf", ("multiply", X, 0.5**0.5)), 1.0), 0.5),
}
# One of these functions is within three nodes of a pattern's end, which rules most nodes out.
_HALLMARKS = {
    "relu": ["maximum"],
    "relu6": ["minimum"],
    "swish": ["sigmoid"],
    "mish": ["softplus"],
    "hard_swish": ["minimum", "relu6"],
    "gelu": ["erf"],
}
# Those that a pattern can end in. A division stands for a multiplication.
_LAST_FUNCTIONS = "maximum", "minimum", "multiply", "divide"


def find_activation(node: Node, _shared: Container[Node]) -> Node | None:
    """A rule that replaces the last op of such a pattern by the activation."""
    op = node.op
    if (
        not isinstance(op, Elementwise)
        or op.function not in _LAST_FUNCTIONS
        or node.dtype.kind != "f"
    ):
        return None
    # The input is at most two nodes up, and the patterns are tried with each candidate.
    candidates = [*node.inputs, *(far for near in node.inputs for far in near.inputs[:2])]
    nearby = {x.op.function for x in (node, *candidates) if isinstance(x.op, Elementwise)}
    for x in candidates:
        nearby.update(far.op.function for far in x.inputs if isinstance(far.op, Elementwise))
    for name, patterns in _PATTERNS.items():
        if nearby.isdisjoint(_HALLMARKS[name]):
            continue
        for x in candidates:
            if x.shape == node.shape and any(_matches(one, node, x) for one in patterns):
                return apply(name, x)
    return None


def _is_number(number: float, node: Node, x: Node) -> bool:
    """Whether the node is this constant, and can be dropped without changing the shape of `x`."""
    if (value := scalar(node)) is None:
        return False
    # With a known rank, the caller has compared the shapes. Otherwise it is tried again later.
    if x.shape is None and node.rank > 0:
        return False
    # A bound such as 6 must be met exactly. 1/6 and the root of 2 are rounded in any file.
    is_exact = (2 * number).is_integer()
    tolerance = 0 if is_exact else _ROUNDINGS * float(np.finfo(node.dtype).eps)
    return math.isclose(number, value, rel_tol=tolerance)


def _matches(pattern: Pattern, node: Node, x: Node) -> bool:
    if isinstance(pattern, str):
        return node is x
    if not isinstance(pattern, tuple):
        return _is_number(pattern, node, x)
    if not isinstance(node.op, Elementwise):
        return False
    name, *arguments = pattern
    if (name, node.op.function) == ("multiply", "divide"):
        dividend, divisor = node.inputs
        return any(
            isinstance(factor, float)
            and _is_number(1 / factor, divisor, x)
            and _matches(other, dividend, x)
            for other, factor in (arguments, arguments[::-1])
        )
    orders = [arguments, arguments[::-1]] if name in _COMMUTATIVE else [arguments]
    return name == node.op.function and any(
        all(_matches(part, source, x) for part, source in zip(order, node.inputs, strict=True))
        for order in orders
    )
