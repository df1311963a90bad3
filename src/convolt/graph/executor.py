"""Runs graphs, and keeps their plans and their variables."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array, dense
from convolt.errors import ShapeError
from convolt.graph.task import Task
from convolt.ops.shapes import compatible, describe
from convolt.ops.sources import Variable
from convolt.ops.tensor import Tensor
from convolt.steps.convolution import ConvolutionStep, Packing
from convolt.steps.routine import Routine

# A plan is about a KiB per layer, and takes a tenth of a millisecond per layer to make again.
MOST_PLANS = 32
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

    def __init__(self, instruction_set: str = "") -> None:
        self.variables: dict[Tensor, Array] = {}
        """A run replaces these arrays, and never writes into them."""
        self._instruction_set = instruction_set
        self._tasks: dict[object, Task] = {}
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
        task = self._task(tuple(fetches), tuple(feeds))
        inputs = [dense(np.asarray(values), x.dtype) for x, values in feeds.items()]
        inputs += map(self._read, task.reads)
        entry = self._plans.get(task.key(inputs))
        if entry is None:
            for tensor, array in zip([*feeds, *task.reads], inputs, strict=True):
                _check_shape(tensor, array)
            routine = task.plan(inputs, self._packings, self._instruction_set)
            steps = (step for step in routine.steps if isinstance(step, ConvolutionStep))
            entry = _Entry(routine, {step.packing for step in steps if step.packing}, 0)
            self._evict(entry)
            self._plans[task.key(inputs)] = entry
        entry.last_use = next(self._clock)
        return task, entry.routine, inputs

    def _task(self, fetches: tuple[Tensor, ...], fed: tuple[Tensor, ...]) -> Task:
        task = self._tasks.get((fetches, fed))
        if task is None:
            if len(self._tasks) >= MOST_PLANS:
                self._tasks.clear()
            task = self._tasks[fetches, fed] = Task(fetches, fed)
        return task

    def _read(self, variable: Tensor) -> Array:
        if variable in self.variables:
            return dense(self.variables[variable], variable.dtype)
        if isinstance(variable.op, Variable) and variable.op.start is not None:
            return np.full(variable.sizes, variable.op.start, variable.dtype)
        raise ValueError(f"the variable {variable} is read before anything was assigned to it")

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
