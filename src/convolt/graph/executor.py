"""Runs graphs, and keeps their plans and their variables."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array, dense
from convolt.errors import ShapeError, UnsetVariableError
from convolt.graph.choices import open_conditions
from convolt.graph.task import Task
from convolt.ops.shapes import compatible, describe, of_rank
from convolt.ops.sources import IsSet, Variable
from convolt.ops.tensor import Tensor
from convolt.steps.convolution import ConvolutionStep, Packing
from convolt.steps.routine import Routine

# A plan is about a KiB per layer, and takes a tenth of a millisecond per layer to make again.
MOST_PLANS = 32
# A run with branches takes three entries or more.
_MOST_TASKS = 4 * MOST_PLANS
# Another image size may want some weights packed in another way. All plans together may hold this
# many times what the largest needs, and at least the floor.
_PACKED_SHARE = 2
_PACKED_FLOOR = 32 << 20


@dataclass(slots=True)
class _Entry:
    routine: Routine
    packings: set[Packing]
    last_use: int


class Executor:
    """Any number of threads may run it. They may race to plan, which at worst repeats the work."""

    def __init__(self, instruction_set: str = "", algorithm: str = "auto") -> None:
        self.variables: dict[Tensor, Array] = {}
        """A run replaces these arrays, and never writes into them."""
        self._instruction_set, self._algorithm = instruction_set, algorithm
        self._tasks: dict[object, Task | list[Tensor]] = {}
        """Or the conditions that are still to be found."""
        self._plans: dict[object, _Entry] = {}
        self._packings: WeakValueDictionary[object, Any] = WeakValueDictionary()
        self._clock = itertools.count()

    def run(
        self, fetches: Sequence[Tensor], feeds: Mapping[Tensor, ArrayLike] | None = None
    ) -> list[Array]:
        """New C-contiguous arrays. Any tensor may be fed, and its value is cast to its dtype."""
        task, routine, inputs = self.prepare(fetches, feeds or {})
        results = routine.run(inputs)
        if task.writes:
            self.variables.update(zip(task.writes, results[len(fetches) :], strict=False))
        return results[: len(fetches)]

    def prepare(
        self, fetches: Sequence[Tensor], feeds: Mapping[Tensor, ArrayLike]
    ) -> tuple[Task, Routine, list[Array]]:
        """All of a run but the running. Only a new plan checks anything."""
        task = self._task(tuple(fetches), feeds)
        inputs = [dense(np.asarray(values), x.dtype) for x, values in feeds.items()]
        inputs += map(self.read, task.reads)
        entry = self._plans.get(task.key(inputs))
        if entry is None:
            for tensor, array in zip([*feeds, *task.reads], inputs, strict=True):
                _check_shape(tensor, array)
            routine = task.plan(inputs, self._packings, self._instruction_set, self._algorithm)
            steps = (step for step in routine.steps if isinstance(step, ConvolutionStep))
            entry = _Entry(routine, {step.packing for step in steps if step.packing}, 0)
            self._evict(entry)
            self._plans[task.key(inputs)] = entry
        entry.last_use = next(self._clock)
        return task, entry.routine, inputs

    def _task(self, fetches: tuple[Tensor, ...], feeds: Mapping[Tensor, ArrayLike]) -> Task:
        """Finds the conditions of any branches first, in runs that assign nothing."""
        fed = tuple(feeds)
        answers: dict[Tensor, bool] = {}
        while True:
            key = fetches, fed, *answers.values()
            found = self._tasks.get(key)
            if found is None:
                if len(self._tasks) >= _MOST_TASKS:
                    self._tasks.clear()
                found = open_conditions(fetches, fed, answers) or Task(fetches, fed, answers)
                self._tasks[key] = found
            if isinstance(found, Task):
                return found
            _, routine, inputs = self.prepare(found, feeds)
            for condition, value in zip(found, routine.run(inputs), strict=False):
                of_rank("the condition", value.shape, 0)
                answers[condition] = bool(value)

    def read(self, variable: Tensor) -> Array:
        if variable in self.variables:
            return dense(self.variables[variable], variable.dtype)
        if isinstance(variable.op, Variable) and variable.op.start is not None:
            return np.full(variable.sizes, variable.op.start, variable.dtype)
        if isinstance(variable.op, IsSet):
            return np.array(variable.op.variable in self.variables)
        raise UnsetVariableError(
            f"the variable {variable} is read before anything was assigned to it"
        )

    def _evict(self, new: _Entry) -> None:
        """Keeps the latest plans that fit beside the new one."""
        entries = sorted(self._plans.copy().items(), key=lambda item: -item[1].last_use)
        largest = max(_bytes(entry.packings) for entry in [new, *(entry for _, entry in entries)])
        held = set(new.packings)
        for count, (key, entry) in enumerate(entries, 2):
            needed = _bytes(held | entry.packings)
            if count > MOST_PLANS or needed > max(_PACKED_FLOOR, _PACKED_SHARE * largest):
                self._plans.pop(key, None)
            else:
                held |= entry.packings


def _bytes(packings: set[Packing]) -> int:
    return sum(packing.nbytes for packing in packings)


def _check_shape(tensor: Tensor, array: Array) -> None:
    if not compatible(array.shape, tensor.shape):
        raise ShapeError(
            f"{tensor.label or 'a fed value'} has shape {array.shape}, expected "
            f"{describe(tensor.shape)}"
        )
