"""What a loss or a layer of your own is made of. Each takes nodes, and gives one."""

from collections.abc import Sequence

import numpy as np

from convolt.ir.node import Node
from convolt.ir.ops import losses, normalization, reduction
from convolt.ir.ops.elementwise import apply, cast

__all__ = [
    "absolute", "binary_cross_entropy", "cross_entropy", "exp", "log", "maximum", "mean", "minimum",
    "one_hot", "sigmoid", "softmax", "sqrt", "squared_error", "total",
]  # fmt: skip

Axes = int | Sequence[int] | None


def cross_entropy(logits: Node, targets: Node) -> Node:
    """The loss of a choice among the classes on axis 1.

    Args:
        logits: The scores before a softmax.
        targets: Class numbers without that axis, or probabilities with it.

    Returns:
        The loss of each example, or of each pixel.
    """
    has_numbers = targets.rank < logits.rank
    return losses.softmax_cross_entropy(
        logits, cast(targets, np.int64) if has_numbers else targets, 1
    )


def binary_cross_entropy(logits: Node, targets: Node) -> Node:
    """The loss of answers of yes or no.

    Args:
        logits: The scores before a sigmoid.
        targets: Probabilities.

    Returns:
        The loss of each element.
    """
    return losses.sigmoid_cross_entropy(logits, targets)


def squared_error(values: Node, targets: Node) -> Node:
    """The loss of a regression.

    Args:
        values: The output.
        targets: What it should be.

    Returns:
        The square of each difference.
    """
    return losses.squared_error(values, targets)


def one_hot(numbers: Node, classes: int) -> Node:
    """Turns class numbers into probabilities.

    Args:
        numbers: The class of each example, or of each pixel.
        classes: How many there are.

    Returns:
        Ones and zeros, with the classes on a new axis 1.
    """
    return losses.one_hot(numbers, classes, 1, numbers.dtype)


def mean(x: Node, axes: Axes = None, *, keep: bool = False) -> Node:
    """Averages.

    Args:
        x: The input.
        axes: One or several. The default is all.
        keep: Whether they stay, with one element each.

    Returns:
        The means.
    """
    return reduction.mean(x, _listed(x, axes), keep=keep)


def total(x: Node, axes: Axes = None, *, keep: bool = False) -> Node:
    """Adds up.

    Args:
        x: The input.
        axes: One or several. The default is all.
        keep: Whether they stay, with one element each.

    Returns:
        The sums.
    """
    return reduction.reduce("add", x, _listed(x, axes), keep=keep)


def softmax(x: Node, axis: int = 1) -> Node:
    """Turns scores into probabilities.

    Args:
        x: The scores.
        axis: That of the classes.

    Returns:
        Values that sum to 1 along the axis.
    """
    return normalization.softmax(x, [axis])


class _Function:
    """A function of each element. Its operands broadcast, and all but one may be plain numbers."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *operands: Node | float) -> Node:
        return apply(self._name, *operands)


absolute = _Function("absolute")
"""Each element without its sign."""
exp = _Function("exp")
"""The exponential of each element."""
log = _Function("log")
"""The natural logarithm of each element."""
sqrt = _Function("sqrt")
"""The square root of each element."""
sigmoid = _Function("sigmoid")
"""The logistic function of each element."""
maximum = _Function("maximum")
"""The larger of two nodes, or of a node and a number, element by element."""
minimum = _Function("minimum")
"""The smaller of two nodes, or of a node and a number, element by element."""


def _listed(x: Node, axes: Axes) -> Sequence[int]:
    return range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
