"""Everything that training changes, by name."""

from collections.abc import Callable, Mapping

from convolt.arguments import MAX_INTEGER
from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.ir.ops.sources import variable
from convolt.runtime.executor import Executor

_MOST = {"seed": 2**63, "step": MAX_INTEGER}


class State:
    def __init__(self) -> None:
        self.executor = Executor()
        self.variables: dict[str, Node] = {}

    def variable(self, name: str, initial: Callable[[], Array]) -> Node:
        """Made on first use."""
        if name not in self.variables:
            values = initial()
            self.variables[name] = variable(values.dtype, values.shape, name)
            self.executor.variables[self.variables[name]] = values
        return self.variables[name]

    def arrays(self) -> dict[str, Array]:
        """They never change, since a step makes new ones."""
        return {name: self.executor.variables[x] for name, x in self.variables.items()}

    def replace(self, arrays: Mapping[str, Array]) -> None:
        """All of them, or none if one does not fit."""
        for name, array in arrays.items():
            x = self.variables.get(name)
            if x is None:
                raise ValueError(f"there is no {name!r} in this network and optimizer")
            if (array.dtype, array.shape) != (x.dtype, x.shape):
                raise ValueError(
                    f"{name!r} is {array.dtype} {array.shape}, expected {x.dtype} {x.shape}"
                )
            if array.dtype.kind == "i" and not 0 <= array < _MOST[name]:
                raise ValueError(f"{name!r} is {array}, expected 0 to {_MOST[name] - 1}")
        self.executor.variables.update({self.variables[name]: arrays[name] for name in arrays})
