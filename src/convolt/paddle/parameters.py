"""Parameters, and what describes one."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from convolt.arguments import real_number, whole_number, whole_numbers
from convolt.paddle.initializers import Constant, Initializer, Normal, Xavier
from convolt.paddle.modes import process_state
from convolt.paddle.primitives.windows import pair
from convolt.paddle.programs import VarDesc, default_main_program, default_startup_program
from convolt.paddle.tensors import Tensor
from convolt.paddle.unique_names import generate
from convolt.train.initializers import Fans, variance_scaling


class L2Decay:
    order = 2

    def __init__(self, coeff: float = 0.0, *, regularization_coeff: float | None = None) -> None:
        given = coeff if regularization_coeff is None else regularization_coeff
        self.penalty = self.order, real_number("the coefficient", given)


class L1Decay(L2Decay):
    order = 1


@dataclasses.dataclass
class ParamAttr:
    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: L2Decay | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    def __post_init__(self) -> None:
        real_number("learning_rate", self.learning_rate)
        for name, kind in (("name", str), ("initializer", Initializer), ("regularizer", L2Decay)):
            if not isinstance(value := getattr(self, name), kind | None):
                raise TypeError(f"{name} is {value!r}, which a ParamAttr does not take")


def _attributes(attr: Any) -> ParamAttr:
    """A name, an initializer or a regularizer may stand for the whole."""
    if isinstance(attr, ParamAttr):
        return attr
    if isinstance(attr, Initializer):
        return ParamAttr(initializer=attr)
    if isinstance(attr, L2Decay):
        return ParamAttr(regularizer=attr)
    return ParamAttr(None if attr is True else attr)


def persistable(name: str, shape: Sequence[int], dtype: Any, initializer: Initializer) -> Tensor:
    """Makes a tensor that outlives a run. In a program, a name that is taken gives the same one."""
    variable = Tensor(np.dtype(dtype), whole_numbers("shape", shape), name)
    is_initialized = False
    if process_state.is_static:
        main, startup = default_main_program(), default_startup_program()
        is_initialized = name in startup.initializers
        if is_initialized:
            _check_same_type(startup.initializers[name][0], variable)
        if name in main.vars:
            _check_same_type(main.vars[name], variable)
            variable = cast(Tensor, main.vars[name])
        else:
            main.declare(variable)
    if not is_initialized:
        initializer(variable)
    variable.persistable = True
    return variable


def _check_same_type(earlier: VarDesc, new: VarDesc) -> None:
    if (earlier.dtype, earlier.sizes) != (new.dtype, new.sizes):
        raise ValueError(
            f"{new.name} is {earlier.dtype} {earlier.sizes}, so not {new.dtype} {new.sizes}"
        )


def parameter(
    prefix: str,
    attr: Any,
    shape: Sequence[int],
    dtype: Any,
    default: Initializer | None = None,
    *,
    is_bias: bool = False,
) -> Tensor:
    attributes = _attributes(attr)
    name = attributes.name or generate(f"{prefix}.{'b' if is_bias else 'w'}")
    initializer = attributes.initializer or default or (Constant() if is_bias else Xavier())
    made = persistable(name, shape, dtype, initializer)
    if not made.is_parameter:
        made.is_parameter = True
        made.attributes = attributes
        made.trainable = attributes.trainable
    return made


def statistics(prefix: str, size: int, dtype: Any, *names: str | None) -> list[Tensor]:
    """Batch norm's running mean and variance."""
    return [
        parameter(prefix, ParamAttr(name, Constant(first), trainable=False), [size], dtype)
        for name, first in zip(names or (None, None), (0, 1), strict=True)
    ]


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Tensor:
    prefix, attr = generate("create_parameter"), name if attr is None else attr
    return parameter(prefix, attr, shape, dtype, default_initializer, is_bias=is_bias)


def filter_shape(first: int, second: int, groups: int, size: Any) -> list[int]:
    """Returns a filter's shape. The second number of channels is divided among the groups."""
    counts = [whole_number("a number of channels", count, minimum=1) for count in (first, second)]
    if any(count % whole_number("groups", groups, minimum=1) for count in counts):
        raise ValueError(f"groups is {groups}, which does not divide both {first} and {second}")
    return [counts[0], counts[1] // groups, *pair("the filter's size", size)]


def filter_initializer(shape: Sequence[int], channels: int) -> Initializer:
    """Returns Paddle's default for a filter: He's rule, on the input channels of all groups."""
    fan = channels * shape[2] * shape[3]
    return Normal(
        0, variance_scaling(Fans(fan, fan), scale=2, mode="fan_in", distribution="normal")
    )
