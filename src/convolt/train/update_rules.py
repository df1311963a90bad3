"""The optimizers' arithmetic, written once in ops for `Trainer` and every front end.

A rule is a pure function of a gradient and of the optimizer's slots before the step. The caller
owns the slots: their names, their first values, and where they are stored. A setting is a number,
or a scalar node of the gradient's dtype.
"""

from collections.abc import Sequence
from typing import NamedTuple

from convolt.arrays import DType
from convolt.ir.node import Node
from convolt.ir.ops.elementwise import apply, cast
from convolt.train.running_statistics import move_towards, moving_average

Setting = Node | float


class Update(NamedTuple):
    """What a rule gives for one parameter."""

    change: Node
    """What is subtracted from the parameter."""
    slots: tuple[Node, ...] = ()
    """The slots after the step, in the order in which the rule takes them."""


def with_l2_penalty(gradient: Node, parameter: Node, weight: Setting) -> Node:
    """The gradient with classic weight decay, which is that of `weight * parameter**2 / 2`."""
    return gradient + parameter * weight


def with_l1_penalty(gradient: Node, parameter: Node, weight: Setting) -> Node:
    """The gradient with that of `weight * abs(parameter)` added."""
    return gradient + apply("sign", parameter) * weight


def decayed(parameter: Node, rate: Node, weight_decay: Setting) -> Node:
    """The parameter after decoupled weight decay, as in AdamW."""
    return parameter * (1 - rate * weight_decay)


def sgd(gradient: Node, *, rate: Setting) -> Update:
    """Plain gradient descent."""
    return Update(gradient * rate)


def momentum_sgd(
    gradient: Node, velocity: Node, *, rate: Setting, momentum: Setting, nesterov: bool = False
) -> Update:
    """Gradient descent along a decaying sum of the gradients."""
    velocity = velocity * momentum + gradient
    direction = gradient + velocity * momentum if nesterov else velocity
    return Update(direction * rate, (velocity,))


def bias_corrections(betas: Sequence[Setting], step: Node, dtype: DType) -> tuple[Node, Node]:
    """`1 - beta**step` for both of Adam's averages, which start from zero and so fall short.

    Args:
        betas: The decay of the mean, and of the mean square.
        step: The number of this step, from 1, as a float. The powers are taken in its dtype.
        dtype: The dtype of the results.
    """
    first, second = (cast(1 - apply("power", beta, step), dtype) for beta in betas)
    return first, second


def corrected_rate(rate: Node, corrections: Sequence[Node]) -> Node:
    """A rate with Adam's bias corrections folded in, as TensorFlow and Paddle's fluid have it."""
    mean_correction, square_correction = corrections
    return rate * apply("sqrt", square_correction) / mean_correction


def adam(
    gradient: Node,
    mean: Node,
    square: Node,
    *,
    rate: Node,
    betas: Sequence[Setting],
    epsilon: Setting,
    corrections: Sequence[Node] | None,
    interpolates: bool = False,
) -> Update:
    """Adam: the gradients' mean over their root mean square.

    Args:
        gradient: The parameter's gradient.
        mean: The moving average of the gradients.
        square: The moving average of their squares.
        rate: The learning rate.
        betas: The decay of `mean`, and of `square`.
        epsilon: What is added to the root mean square.
        corrections: From `bias_corrections`, to add epsilon after the correction, as PyTorch does.
            To add it before, pass None, and a `corrected_rate`.
        interpolates: Whether the averages round as TensorFlow's do. See `move_towards`.
    """
    mean_decay, square_decay = betas
    if interpolates:
        mean = move_towards(mean, gradient, 1 - mean_decay)
        square = move_towards(square, gradient * gradient, 1 - square_decay)
    else:
        mean = moving_average(mean, gradient, mean_decay)
        square = moving_average(square, gradient * gradient, square_decay)
    corrected_square = square
    if corrections is not None:
        mean_correction, square_correction = corrections
        rate = rate / mean_correction
        corrected_square = square * (1 / square_correction)
    return Update(mean * rate / (apply("sqrt", corrected_square) + epsilon), (mean, square))


def rmsprop(
    gradient: Node,
    square: Node,
    velocity: Node,
    mean: Node | None = None,
    *,
    rate: Setting,
    decay: Setting,
    momentum: Setting,
    epsilon: Setting,
) -> Update:
    """RMSProp with momentum, and with epsilon under the root. A `mean` slot makes it centred."""
    square = move_towards(square, gradient * gradient, 1 - decay)
    variance = square
    if mean is not None:
        mean = move_towards(mean, gradient, 1 - decay)
        variance = square - mean * mean
    velocity = velocity * momentum + gradient * rate / apply("sqrt", variance + epsilon)
    slots = (square, velocity) if mean is None else (square, velocity, mean)
    return Update(velocity, slots)


def adagrad(gradient: Node, total: Node, *, rate: Setting) -> Update:
    """Adagrad. There is no epsilon, so the `total` of the squared gradients must start above 0."""
    total = total + gradient * gradient
    return Update(gradient * rate / apply("sqrt", total), (total,))


def adadelta(
    gradient: Node,
    square: Node,
    change_square: Node,
    *,
    rate: Setting,
    decay: Setting,
    epsilon: Setting,
) -> Update:
    """Adadelta. The slots are moving averages of the squared gradients and the squared changes."""
    square = moving_average(square, gradient * gradient, decay)
    change = apply("sqrt", change_square + epsilon) / apply("sqrt", square + epsilon) * gradient
    change_square = moving_average(change_square, change * change, decay)
    return Update(change * rate, (square, change_square))
