"""Moving averages of variables and tensors."""

import functools
from collections.abc import Iterable
from typing import Any

from convolt.compat.refusals import refuse_arguments
from convolt.tf1.arithmetic import minimum
from convolt.tf1.control_flow import group
from convolt.tf1.creation import zeros
from convolt.tf1.graphs import GraphKeys, name_scope
from convolt.tf1.reshaping import cast, to_float
from convolt.tf1.tensors import Operand, Operation
from convolt.tf1.train.optimizers import shadow
from convolt.tf1.variables import (
    Variable,
    global_variables,
    move_towards,
    moving_average_variables,
    trainable_variables,
)

__all__ = ["ExponentialMovingAverage"]


class ExponentialMovingAverage:
    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        refuse_arguments("ExponentialMovingAverage", zero_debias=zero_debias)
        self.name, self._decay, self._updates = name, decay, num_updates
        self._averages: dict[Operand, Variable] = {}

    def apply(self, var_list: Iterable[Operand] | None = None) -> Operation:
        """A variable's average starts from its value, and a tensor's from zero."""
        followed = list(trainable_variables() if var_list is None else var_list)
        for x in followed:
            if not x.dtype.is_floating:
                raise TypeError(f"{x.name} is {x.dtype.name}, expected floats")
            if x in self._averages:
                continue
            if isinstance(x, Variable):
                x.graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, x)
            start = (
                x.read if isinstance(x, Variable) else functools.partial(zeros, x.shape, x.dtype)
            )
            self._averages[x] = shadow(x, self.name, start)
        with name_scope(self.name, values=followed) as scope:
            decay = self._decay
            if self._updates is not None:
                count = to_float(self._updates)
                decay = minimum(decay, (1 + count) / (10 + count))
            moves = [move_towards(self._averages[x], x, cast(decay, x.dtype)) for x in followed]
            return group(moves, name=scope)

    def average(self, var: Operand) -> Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Operand) -> str:
        average = self.average(var)
        return f"{var.op.name}/{self.name}" if average is None else average.op.name

    def variables_to_restore(
        self, moving_avg_variables: Iterable[Variable] | None = None
    ) -> dict[str, Variable]:
        """For a `Saver` that loads each average into the variable that it followed."""
        if moving_avg_variables is None:
            moving_avg_variables = trainable_variables() + moving_average_variables()
        averaged = {self.average_name(x): x for x in moving_avg_variables}
        return {x.op.name: x for x in global_variables() if x not in averaged.values()} | averaged
