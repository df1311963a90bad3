"""What a run with certain fetches and fed tensors computes, whatever the shapes."""

from collections.abc import Container, Sequence
from typing import Any
from weakref import WeakValueDictionary

from convolt.arrays import Array
from convolt.graph import layout
from convolt.graph.cache import graph_blocks
from convolt.graph.choices import Answers, branch_taker
from convolt.graph.passes import fuse, simplify
from convolt.graph.passes.constants import specialize
from convolt.graph.walk import rewrite, walk
from convolt.ops.control import Current
from convolt.ops.convolution import Layer
from convolt.ops.elementwise import rounded
from convolt.ops.sources import Assign, Placeholder, Variable, placeholder
from convolt.ops.tensor import NotKnownError, Tensor, constant
from convolt.ops.views import expect
from convolt.steps.recorder import Recorder
from convolt.steps.routine import Routine


class Task:
    """Its inputs are the fed tensors and then `reads`. Its outputs are the fetches and `writes`."""

    def __init__(self, fetches: Sequence[Tensor], fed: Sequence[Tensor], answers: Answers) -> None:
        given = {x: placeholder(x.dtype, x.shape, x.label) for x in fed}
        outputs, assigned = _settle_assignments(rewrite(fetches, branch_taker(answers), given))
        self._outputs = simplify([*outputs, *assigned.values()])
        sources = [x for x in walk(self._outputs) if isinstance(x.op, Placeholder | Variable)]
        self.writes = list(assigned)
        self.reads = [x for x in sources if isinstance(x.op, Variable)]
        self._sources = [*given.values(), *self.reads]
        if missing := set(sources).difference(self._sources):
            raise ValueError(f"no value was fed for {', '.join(sorted(map(repr, missing)))}")
        self._deciding: tuple[int, ...] = ()
        """The inputs whose values decide shapes. Planning finds them."""
        self.blocks = graph_blocks(self, self._outputs)

    def key(self, inputs: Sequence[Array]) -> object:
        values = [(index, inputs[index].tobytes()) for index in self._deciding]
        return self, *(array.shape for array in inputs), *values

    def key_bytes(self, inputs: Sequence[Array]) -> int:
        return sum(inputs[index].nbytes for index in self._deciding)

    def plan(
        self,
        inputs: Sequence[Array],
        packings: "WeakValueDictionary[object, Any]",
        instruction_set: str,
        algorithm: str,
    ) -> Routine:
        sources, outputs = self._specialize(inputs)
        outputs = fuse(simplify(outputs))
        weights = {x.inputs[1] for x in walk(outputs) if isinstance(x.op, Layer)}
        weight_bytes = sum(x.value.nbytes for x in weights if x.value is not None)
        recorder = Recorder(
            packings,
            weight_bytes=weight_bytes,
            instruction_set=instruction_set,
            algorithm=algorithm,
        )
        layout.record(recorder, outputs, {x: recorder.input(x.sizes, x.dtype) for x in sources})
        return recorder.finish()

    def _specialize(self, inputs: Sequence[Array]) -> tuple[list[Tensor], list[Tensor]]:
        sources = [
            placeholder(source.dtype, array.shape, source.label)
            for source, array in zip(self._sources, inputs, strict=True)
        ]
        while True:
            deciding = self._deciding
            given = dict(zip(self._sources, sources, strict=True))
            given |= {self._sources[index]: constant(inputs[index].copy()) for index in deciding}
            try:
                return sources, specialize(self._outputs, given)
            except NotKnownError as error:
                needed = set(walk([error.tensor], lambda tensor: tensor.value is not None))
                found = {index for index, source in enumerate(sources) if source in needed}
                if not found:
                    raise ValueError(f"{error.tensor} is too large to decide a shape") from None
                self._deciding = tuple(sorted(found.union(self._deciding)))


def _settle_assignments(outputs: Sequence[Tensor]) -> tuple[list[Tensor], dict[Tensor, Tensor]]:
    """A graph without them, and each variable's new value. The last in the graph's order wins."""
    assigned: dict[Tensor, Tensor] = {}

    def rule(tensor: Tensor, _shared: Container[Tensor]) -> Tensor | None:
        if isinstance(tensor.op, Assign):
            assigned[tensor.op.variable] = rounded(expect(tensor.inputs[0], tensor.shape))
            return assigned[tensor.op.variable]
        return assigned.get(tensor.inputs[0]) if isinstance(tensor.op, Current) else None

    return rewrite(outputs, rule), assigned
