"""Learning rates that follow a count of the program's runs."""

from collections.abc import Sequence
from typing import Any

from convolt.paddle.building import apply, apply_call
from convolt.paddle.initializers import Constant
from convolt.paddle.parameters import persistable
from convolt.paddle.primitives import Call
from convolt.paddle.programs import default_main_program, training_part
from convolt.paddle.tensors import Tensor
from convolt.train.rate_curves import check_piecewise

__all__ = ["cosine_decay", "exponential_decay", "piecewise_decay"]

_COUNTER = "@LR_DECAY_COUNTER@"


def _decayed_rate(curve: str, **settings: Any) -> Tensor:
    """Adds a rate that is a function of the number of earlier runs."""
    program = default_main_program()
    with training_part(program):
        is_new = _COUNTER not in program.vars
        counter = persistable(_COUNTER, [1], "int64", Constant(-1))
        if is_new:
            apply_call(Call.of("identity", {}), [counter + 1], into=[counter])
        return apply("decayed_rate", counter.astype("float32"), curve=curve, **settings)


def exponential_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Tensor:
    return _decayed_rate(
        "exponential", rate=learning_rate, steps=decay_steps, factor=decay_rate, staircase=staircase
    )


def cosine_decay(learning_rate: float, step_each_epoch: int, epochs: int) -> Tensor:
    return _decayed_rate(
        "cosine", rate=learning_rate, steps_per_epoch=step_each_epoch, epochs=epochs
    )


def piecewise_decay(boundaries: Sequence[int], values: Sequence[float]) -> Tensor:
    """Each value holds up to its boundary, whose own step has the next value."""
    check_piecewise(boundaries, values)
    return _decayed_rate("piecewise", boundaries=boundaries, values=values)
