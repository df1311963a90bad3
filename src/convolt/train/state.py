"""Everything that a `Trainer` changes as it learns, by name."""

from collections.abc import Callable, Mapping

from convolt.arguments import MAX_INTEGER
from convolt.arrays import Array
from convolt.ir.node import Node
from convolt.ir.ops.sources import variable
from convolt.runtime.executor import Executor
from convolt.train.restoring import first_mismatch

MAX_SEED = 2**63 - 1
_MAX_COUNTS = {"seed": MAX_SEED, "step": MAX_INTEGER - 1}


class State:
    """Named variables, and the executor that holds their values."""

    def __init__(self) -> None:
        self.executor = Executor()
        self.variables: dict[str, Node] = {}

    def variable(self, name: str, first_values: Callable[[], Array]) -> Node:
        """The variable of this name, which is made on first use."""
        if name not in self.variables:
            values = first_values()
            self.variables[name] = variable(values.dtype, values.shape, name)
            self.executor.variables[self.variables[name]] = values
        return self.variables[name]

    def arrays(self) -> dict[str, Array]:
        """The present values. They never change, since a step makes new arrays."""
        return {name: self.executor.variables[x] for name, x in self.variables.items()}

    def replace(self, arrays: Mapping[str, Array], *, allow_missing: bool = False) -> None:
        """Sets the variables to these arrays, or changes nothing if one does not fit."""
        mismatch = first_mismatch(arrays, self.variables, allow_missing=allow_missing)
        if mismatch:
            name, found, expected = mismatch
            if found is None:
                raise ValueError(f"it lacks {name!r}: it is of another network or optimizer")
            if expected is None:
                raise ValueError(f"there is no {name!r} in this network and optimizer")
            raise ValueError(f"{name!r} is {found}, expected {expected}")
        for name, maximum in _MAX_COUNTS.items():
            if name in arrays and not 0 <= arrays[name] <= maximum:
                raise ValueError(f"{name!r} is {arrays[name]}, expected 0 to {maximum}")
        self.executor.variables.update({self.variables[name]: arrays[name] for name in arrays})
