"""Collects the buffers and instructions of one compiled graph."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from convolt import _core
from convolt.arrays import DType, Shape
from convolt.backends.cpu.buffers import AxisOrder, BufferView
from convolt.backends.cpu.compiled_graph import CompiledGraph, Packer
from convolt.backends.cpu.instructions import HostCall, Instruction
from convolt.backends.cpu.packing import Packings


class Emitter:
    """What a lowering adds its instructions to.

    Args:
        packings: Packed weights that other graphs have made, and where this one leaves its own.
        weight_bytes: The size of all layers' weights together, which decides in which cache each
            layer will find its own.
        instruction_set: Empty for the best that the CPU has.
        algorithm: For each convolution that it can serve. The others are direct.
    """

    def __init__(
        self,
        packings: Packings | None = None,
        *,
        weight_bytes: int = 0,
        instruction_set: str = "",
        algorithm: str = "auto",
    ) -> None:
        self.packings = Packings() if packings is None else packings
        self.weight_bytes = weight_bytes
        self.instruction_set, self.algorithm = instruction_set, algorithm
        self.name = ""
        """The name of the instructions that follow."""
        self.packers: list[Packer] = []
        self.convolutions: dict[Hashable, _core.Convolution] = {}
        """The kernel for each problem so far, since a network repeats its layers."""
        self.used_algorithm = False
        self.refusal = ""
        """Why the algorithm could not serve a convolution."""
        self._instructions: list[Instruction] = []
        self._input_count = 0
        self._results: list[BufferView] = []

    def input(
        self, shape: Shape, dtype: DType, order: AxisOrder | None = None, variable: Hashable = None
    ) -> BufferView:
        """The next contiguous argument of a run. All are declared before any result."""
        view = BufferView.dense(shape, dtype, order)
        view.buffer.slot, view.buffer.variable = self._input_count, variable
        self._input_count += 1
        return view

    def result(self, shape: Shape, dtype: DType, order: AxisOrder | None = None) -> BufferView:
        """The next array that a run allocates and returns. That array has its axes in `order`."""
        stored_shape = tuple(shape[axis] for axis in order) if order else shape
        view = BufferView.dense(stored_shape, dtype)
        view.buffer.slot = self._input_count + len(self._results)
        self._results.append(view)
        return view.transpose(np.argsort(order).tolist()) if order else view

    def scratch(self, shape: Shape, dtype: DType, order: AxisOrder | None = None) -> BufferView:
        """Memory for an intermediate value. It costs nothing unless an instruction writes to it."""
        if dtype.hasobject:  # references cannot live in raw memory
            return self.result(shape, dtype)
        return BufferView.dense(shape, dtype, order)

    def add(self, instruction: Instruction) -> None:
        if instruction.out.size:
            instruction.name = self.name
            self._instructions.append(instruction)

    def add_host_call(
        self, operation: str, function: Callable[..., Any], out: BufferView, *reads: BufferView
    ) -> None:
        self.add(HostCall(out=out, reads=reads, operation=operation, function=function))

    def check_algorithm(self) -> None:
        """Raises ValueError if there are convolutions, and the algorithm served none of them."""
        if self.refusal and not self.used_algorithm:
            raise ValueError(self.refusal)

    def finish(self) -> CompiledGraph:
        return CompiledGraph(
            self._instructions, self._input_count, self._results, self.packers, self.instruction_set
        )
