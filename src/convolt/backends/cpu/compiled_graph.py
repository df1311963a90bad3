"""Recorded steps, ready to run from any number of threads."""

import itertools
import time
from collections.abc import Callable, Sequence

import numpy as np

from convolt import _core
from convolt.arrays import Array
from convolt.backends.cpu.arena import arrange
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.instructions import HostCall, Instruction, NativeInstruction, Operand
from convolt.backends.cpu.memory import allocator

# Takes a run's buffers and whether to time its steps.
_Stage = Callable[[list[Array], bool], list[float]]


class CompiledGraph:
    """A run's buffers are the inputs, then the results, then the arena."""

    def __init__(
        self,
        steps: Sequence[Instruction],
        inputs: int,
        results: Sequence[BufferView],
        instruction_set: str,
    ) -> None:
        self.steps = steps
        self._offsets, self.arena_bytes = arrange(steps)
        self._inputs, self._arena = inputs, inputs + len(results)
        self._allocators = [allocator(place.shape, place.dtype) for place in results]
        # Doubles, so that a small arena is aligned for every dtype too.
        self._allocators.append(allocator((self.arena_bytes // 8,), np.dtype(np.float64)))
        self._stages: list[_Stage] = []
        for native, group in itertools.groupby(
            steps, lambda step: isinstance(step, NativeInstruction)
        ):
            program = _core.Program(instruction_set)
            for step in group:
                if isinstance(step, NativeInstruction):
                    step.add_to(program, self._operand)
                elif isinstance(step, HostCall):
                    self._stages.append(self._numpy_stage(step))
            if native:
                self._stages.append(program.run)

    def run(self, inputs: Sequence[Array], seconds: list[float] | None = None) -> list[Array]:
        """The inputs are dense. The time of each step is appended to `seconds`."""
        buffers = [*inputs, *(allocate() for allocate in self._allocators)]
        for stage in self._stages:
            taken = stage(buffers, seconds is not None)
            if seconds is not None:
                seconds += taken
        return buffers[self._inputs : -1]

    def _find(self, place: BufferView) -> tuple[int | Array, int]:
        """The number of a run's buffer, or a constant, and the byte at which to start there."""
        buffer = place.buffer
        if buffer.constant is not None:
            return buffer.constant, 0
        if buffer.slot is not None:
            return buffer.slot, 0
        return self._arena, self._offsets.get(buffer, 0)  # an empty one is never written

    def _operand(self, place: BufferView) -> Operand:
        source, start = self._find(place)
        itemsize = place.dtype.itemsize
        return source, start // itemsize + place.offset, itemsize, place.strides

    def _numpy_stage(self, step: HostCall) -> _Stage:
        found = [(place, *self._find(place)) for place in (step.out, *step.reads)]

        def stage(buffers: list[Array], _timed: bool) -> list[float]:
            began = time.perf_counter()
            arrays = (
                place.array(buffers[source] if isinstance(source, int) else source, start)
                for place, source, start in found
            )
            try:
                with np.errstate(all="ignore"):
                    step.function(*arrays)
            except (IndexError, ValueError) as error:  # for values that no plan could know
                raise ValueError(f"{step.name or step.operation}: {error}") from error
            return [time.perf_counter() - began]

        return stage
