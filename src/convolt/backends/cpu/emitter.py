"""Collects the steps of one plan."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from convolt.arrays import Array, DType, Shape
from convolt.backends.cpu.buffers import BufferView, Order
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.instructions import HostCall, Instruction


class Emitter:
    def __init__(
        self,
        packings: "WeakValueDictionary[object, Any] | None" = None,
        *,
        weight_bytes: int = 0,
        instruction_set: str = "",
        algorithm: str = "auto",
    ) -> None:
        self.packings = WeakValueDictionary() if packings is None else packings
        """Packed weights that other plans have made, and where this one leaves its own."""
        self.weight_bytes = weight_bytes
        """Of all layers together, which decides how far away each layer's weights will be."""
        self.instruction_set = instruction_set
        self.algorithm = algorithm
        """For each convolution that it can serve. The others are direct."""
        self.name = ""
        """For the steps that follow."""
        self._steps: list[Instruction] = []
        self._inputs = 0
        self._results: list[BufferView] = []

    def input(self, shape: Shape, dtype: DType) -> BufferView:
        """The next C-contiguous argument of a run. All are declared before any other place."""
        place = BufferView.dense(shape, dtype)
        place.buffer.slot = self._inputs
        self._inputs += 1
        return place

    def result(self, shape: Shape, dtype: DType) -> BufferView:
        """The next C-contiguous array that a run allocates and returns."""
        place = BufferView.dense(shape, dtype)
        place.buffer.slot = self._inputs + len(self._results)
        self._results.append(place)
        return place

    def scratch(self, shape: Shape, dtype: DType, order: Order | None = None) -> BufferView:
        if dtype.hasobject:  # references cannot live in raw memory
            return self.result(shape, dtype)
        return BufferView.dense(shape, dtype, order)

    def add(self, step: Instruction) -> None:
        if step.out.size:
            step.name = self.name
            self._steps.append(step)

    def call(
        self, operation: str, function: Callable[..., Any], out: BufferView, *reads: BufferView
    ) -> None:
        self.add(HostCall(out=out, reads=reads, operation=operation, function=function))

    def finish(self) -> CompiledGraph:
        return CompiledGraph(self._steps, self._inputs, self._results, self.instruction_set)


def run_now(record: Callable[..., None], out: Array, inputs: Sequence[Array]) -> None:
    """Calls record(recorder, out, *inputs) on the places of these arrays, and runs its steps."""
    # This folds constants, before it is known which algorithm the graph will be asked to use.
    emitter = Emitter(algorithm="direct")
    record(emitter, emitter.input(out.shape, out.dtype), *map(BufferView.of, inputs))
    emitter.finish().run([out])
