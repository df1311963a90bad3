"""Learning rates that follow a count of the program's runs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from convolt.paddle import functions
from convolt.paddle.building import apply_all
from convolt.paddle.initializers import Constant
from convolt.paddle.parameters import stored
from convolt.paddle.primitives import Call
from convolt.paddle.programs import default_main_program, training_part
from convolt.paddle.tensors import Tensor

__all__ = ["cosine_decay", "exponential_decay", "piecewise_decay"]

_COUNTER = "@LR_DECAY_COUNTER@"


@contextmanager
def _counting() -> Iterator[Tensor]:
    """Gives the number of earlier runs."""
    with training_part(program := default_main_program()):
        is_new, counter = _COUNTER not in program.vars, stored(_COUNTER, [1], "int64", Constant(-1))
        if is_new:
            apply_all(Call.of("identity", {}), [counter + 1], into=[counter])
        yield functions.cast(counter, "float32")


def exponential_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Tensor:
    with _counting() as step:
        progress = functions.floor(step / decay_steps) if staircase else step / decay_steps
        return functions.multiply(decay_rate**progress, learning_rate)


def cosine_decay(learning_rate: float, step_each_epoch: int, epochs: int) -> Tensor:
    with _counting() as step:
        angle = functions.floor(step / step_each_epoch) * (math.pi / epochs)
        return functions.multiply(functions.cos(angle) + 1, learning_rate / 2)


def piecewise_decay(boundaries: Sequence[int], values: Sequence[float]) -> Tensor:
    """Each value holds up to its boundary, which is left out."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(f"there are {len(values)} values, expected one more than the boundaries")
    with _counting() as step:
        rate = functions.full([1], values[0])
        for boundary, value in zip(boundaries, values[1:], strict=True):
            rate = functions.where(step < boundary, rate, value)
        return rate
