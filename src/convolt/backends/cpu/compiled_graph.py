"""A graph for inputs of known shapes, as instructions that any number of threads may run."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convolt import _core
from convolt.arrays import Array
from convolt.backends.cpu.arena import arrange
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.instructions import (
    HostCall,
    Instruction,
    NativeInstruction,
    Operand,
    Summary,
)
from convolt.backends.cpu.memory import allocator, native_dtype

Packer = Callable[[Sequence[Array]], _core.PackedWeights]
"""Takes a run's inputs, and returns the packed form of the variables of one convolution."""

# A native program or a host call. It takes a run's buffers, whether to time its instructions, and
# the packed variables. It returns the seconds of each instruction.
_Stage = Callable[[list[Array], bool, Sequence[Any]], list[float]]


class TaskTimes(NamedTuple):
    """The seconds of one instruction."""

    serial: float
    """Before and after its tasks."""
    threads: int
    """How many would be woken for it."""
    tasks: list[float]


class CompiledGraph:
    """The buffers of a run are its inputs, then its results, then one arena for all the rest."""

    def __init__(
        self,
        instructions: Sequence[Instruction],
        input_count: int,
        results: Sequence[BufferView],
        packers: Sequence[Packer],
        instruction_set: str,
    ) -> None:
        self.instructions, self._packers = instructions, packers
        self._offsets, self.arena_bytes = arrange(instructions)
        self._input_count, self._arena_slot = input_count, input_count + len(results)
        self._allocators = [allocator(view.shape, view.dtype) for view in results]
        if self.arena_bytes:
            # Of doubles, so that a small arena is aligned for every dtype too.
            self._allocators.append(allocator((self.arena_bytes // 8,), np.dtype(np.float64)))
        self._stages: list[_Stage] = []
        self._programs: dict[int, _core.Program] = {}  # by stage
        for is_host_call, group in itertools.groupby(instructions, _is_host_call):
            if is_host_call:
                self._stages += [
                    self._host_stage(one) for one in group if isinstance(one, HostCall)
                ]
            else:
                native = [
                    one.to_native(self._operand)
                    for one in group
                    if isinstance(one, NativeInstruction)
                ]
                program = self._programs[len(self._stages)] = _core.Program(native, instruction_set)
                self._stages.append(program.run)

    def run(self, inputs: Sequence[Array], seconds: list[float] | None = None) -> list[Array]:
        """Returns the results for contiguous inputs. Each instruction's time goes to `seconds`."""
        buffers = list(inputs)
        for allocate in self._allocators:
            buffers.append(allocate())
        packed = [pack(inputs) for pack in self._packers] if self._packers else ()
        for stage in self._stages:
            taken = stage(buffers, seconds is not None, packed)
            if seconds is not None:
                seconds += taken
        return buffers[self._input_count : self._arena_slot]

    def __len__(self) -> int:
        return len(self.instructions)

    def summaries(self) -> list[Summary]:
        return [instruction.summary() for instruction in self.instructions]

    def repeat(
        self, inputs: Sequence[Array], out: Array, advancing: int, *, is_reversed: bool
    ) -> None:
        """Runs once for each entry of `out`, in one parallel region. It must have no host call.

        The first inputs, `advancing` in number, have an entry for each run too. All are contiguous.
        """
        (program,), times = self._programs.values(), len(out)
        assert len(self._stages) == 1
        arena = [allocate() for allocate in self._allocators[1:]]
        steps = [x.nbytes // times * (at < advancing) for at, x in enumerate(inputs)]
        steps += [out.nbytes // times] + [0] * len(arena)
        offsets = [step * (times - 1) * is_reversed for step in steps]
        advances = [-step if is_reversed else step for step in steps]
        program.repeat([*inputs, out, *arena], times, offsets, advances)

    def time_tasks(self, inputs: Sequence[Array], threads: int) -> list[TaskTimes]:
        """Runs on one thread the tasks that so many would share, and times each."""
        buffers = [*inputs, *(allocate() for allocate in self._allocators)]
        packed = [pack(inputs) for pack in self._packers]
        times: list[TaskTimes] = []
        for index, stage in enumerate(self._stages):
            if program := self._programs.get(index):
                times += map(TaskTimes._make, program.time_tasks(buffers, packed, threads))
            else:
                times.append(TaskTimes(sum(stage(buffers, True, packed)), 1, []))
        return times

    def _find(self, view: BufferView) -> tuple[int | Array, int]:
        """The slot of a run's buffer, or a constant, and the byte at which to start there."""
        buffer = view.buffer
        if buffer.constant is not None:
            return buffer.constant, 0
        if buffer.slot is not None:
            return buffer.slot, 0
        if not view.size:  # it was never written, so it has no place in the arena
            return np.empty(0, view.dtype), 0
        return self._arena_slot, self._offsets[buffer]

    def _operand(self, view: BufferView) -> Operand:
        source, start = self._find(view)
        offset = start // view.dtype.itemsize + view.offset
        return source, offset, native_dtype(view.dtype), view.strides

    def _host_stage(self, call: HostCall) -> _Stage:
        found = [(view, *self._find(view)) for view in (call.out, *call.reads)]

        def stage(buffers: list[Array], _timed: bool, _packed: Sequence[Any]) -> list[float]:
            began = time.perf_counter()
            arrays = (
                view.array(buffers[source] if isinstance(source, int) else source, start)
                for view, source, start in found
            )
            try:
                with np.errstate(all="ignore"):
                    call.function(*arrays)
            except (IndexError, ValueError) as error:  # for values that the compiler cannot know
                raise ValueError(f"{call.name or call.operation}: {error}") from error
            return [time.perf_counter() - began]

        return stage


def _is_host_call(instruction: Instruction) -> bool:
    return isinstance(instruction, HostCall)
