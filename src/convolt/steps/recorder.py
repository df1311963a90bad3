"""Collects the steps of one plan."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from convolt.arrays import Array, DType, Shape
from convolt.steps.place import Order, Place
from convolt.steps.routine import Routine
from convolt.steps.step import NumpyStep, Step


class Recorder:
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
        self._steps: list[Step] = []
        self._inputs = 0
        self._results: list[Place] = []

    def input(self, shape: Shape, dtype: DType) -> Place:
        """The next C-contiguous argument of a run. All are declared before any other place."""
        place = Place.dense(shape, dtype)
        place.buffer.slot = self._inputs
        self._inputs += 1
        return place

    def result(self, shape: Shape, dtype: DType) -> Place:
        """The next C-contiguous array that a run allocates and returns."""
        place = Place.dense(shape, dtype)
        place.buffer.slot = self._inputs + len(self._results)
        self._results.append(place)
        return place

    def scratch(self, shape: Shape, dtype: DType, order: Order | None = None) -> Place:
        if dtype.hasobject:  # references cannot live in raw memory
            return self.result(shape, dtype)
        return Place.dense(shape, dtype, order)

    def add(self, step: Step) -> None:
        if step.out.size:
            step.name = self.name
            self._steps.append(step)

    def call(self, operation: str, function: Callable[..., Any], out: Place, *reads: Place) -> None:
        self.add(NumpyStep(out=out, reads=reads, operation=operation, function=function))

    def finish(self) -> Routine:
        return Routine(self._steps, self._inputs, self._results, self.instruction_set)


def run_now(record: Callable[..., None], out: Array, inputs: Sequence[Array]) -> None:
    """Calls record(recorder, out, *inputs) on the places of these arrays, and runs its steps."""
    # This folds constants, before it is known which algorithm the graph will be asked to use.
    recorder = Recorder(algorithm="direct")
    record(recorder, recorder.input(out.shape, out.dtype), *map(Place.of, inputs))
    recorder.finish().run([out])
