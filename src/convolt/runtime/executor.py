"""Runs graphs, and keeps their plans and their variables."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.convolution import ConvolutionInstruction
from convolt.backends.cpu.memory import contiguous
from convolt.errors import ShapeError, UnsetVariableError
from convolt.ir.branches import open_conditions
from convolt.ir.node import Node
from convolt.ir.ops.sources import IsSet, Variable
from convolt.ir.shapes import compatible, describe, of_rank
from convolt.lru import LruCache
from convolt.runtime.footprint import Sizes, array_sizes, graph_cache, graph_sizes
from convolt.runtime.subgraph import Subgraph

# A step with its places and its native plan, as the resident size of a process shows it.
_STEP_BYTES = 4096


class Executor:
    """Any number of threads may run it. They may race to plan, which at worst repeats the work."""

    def __init__(self, instruction_set: str = "", algorithm: str = "auto") -> None:
        self.variables: dict[Node, Array] = {}
        """A run replaces these arrays, and never writes into them."""
        self._instruction_set, self._algorithm = instruction_set, algorithm
        self._plans: LruCache[CompiledGraph] = graph_cache()
        self._tasks: WeakValueDictionary[object, Subgraph] = WeakValueDictionary()
        """Each lives as long as one of its plans, in whose key it is."""
        self._conditions: LruCache[list[Node]] = graph_cache()
        """Those that a run with branches has to find next."""
        self._packings: WeakValueDictionary[object, Any] = WeakValueDictionary()

    def run(
        self, fetches: Sequence[Node], feeds: Mapping[Node, ArrayLike] | None = None
    ) -> list[Array]:
        """New C-contiguous arrays. Any tensor may be fed, and its value is cast to its dtype."""
        task, routine, inputs = self.prepare(fetches, feeds or {})
        results = routine.run(inputs)
        if task.writes:
            self.variables.update(zip(task.writes, results[len(fetches) :], strict=False))
        return results[: len(fetches)]

    def prepare(
        self, fetches: Sequence[Node], feeds: Mapping[Node, ArrayLike]
    ) -> tuple[Subgraph, CompiledGraph, list[Array]]:
        """All of a run but the running. Only a new plan checks anything."""
        task = self._task(tuple(fetches), feeds)
        inputs = [contiguous(np.asarray(values), x.dtype) for x, values in feeds.items()]
        inputs += map(self.read, task.reads)
        routine = self._plans.get(task.key(inputs))
        if routine is None:
            for tensor, array in zip([*feeds, *task.reads], inputs, strict=True):
                _check_shape(tensor, array)
            routine = task.plan(inputs, self._packings, self._instruction_set, self._algorithm)
            own_bytes = (1 + len(routine.steps)) * _STEP_BYTES + task.key_bytes(inputs)
            shared = task.sizes | _shared_sizes(routine)
            self._plans.put(task.key(inputs), routine, own_bytes, shared)
        return task, routine, inputs

    def _task(self, fetches: tuple[Node, ...], feeds: Mapping[Node, ArrayLike]) -> Subgraph:
        """Finds the conditions of any branches first, in runs that assign nothing."""
        fed = tuple(feeds)
        answers: dict[Node, bool] = {}
        while True:
            key = fetches, fed, *answers.values()
            if (task := self._tasks.get(key)) is not None:
                return task
            found = self._conditions.get(key)
            if found is None:
                found = open_conditions(fetches, fed, answers)
                if not found:
                    task = self._tasks[key] = Subgraph(fetches, fed, answers)
                    return task
                self._conditions.put(key, found, shared=graph_sizes(found, found))
            _, routine, inputs = self.prepare(found, feeds)
            for condition, value in zip(found, routine.run(inputs), strict=False):
                of_rank("the condition", value.shape, 0)
                answers[condition] = bool(value)

    def read(self, variable: Node) -> Array:
        if variable in self.variables:
            return contiguous(self.variables[variable], variable.dtype)
        if isinstance(variable.op, Variable) and variable.op.start is not None:
            return np.full(variable.sizes, variable.op.start, variable.dtype)
        if isinstance(variable.op, IsSet):
            return np.array(variable.op.variable in self.variables)
        raise UnsetVariableError(
            f"the variable {variable} is read before anything was assigned to it"
        )


def _shared_sizes(routine: CompiledGraph) -> Sizes:
    sizes = array_sizes(array for step in routine.steps for array in step.arrays())
    for step in routine.steps:
        if isinstance(step, ConvolutionInstruction) and step.packing:
            sizes[id(step.packing)] = step.packing.nbytes
    return sizes


def _check_shape(tensor: Node, array: Array) -> None:
    if not compatible(array.shape, tensor.shape):
        raise ShapeError(
            f"{tensor.label or 'a fed value'} has shape {array.shape}, expected "
            f"{describe(tensor.shape)}"
        )
