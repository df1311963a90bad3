"""What a run with certain fetches and fed tensors computes, whatever the shapes."""

from collections.abc import Container, Sequence
from typing import Any
from weakref import WeakValueDictionary

from convolt.arrays import Array
from convolt.backends.cpu import placement
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.emitter import Emitter
from convolt.ir.branches import Answers, branch_taker
from convolt.ir.node import Node, NotKnownError, constant
from convolt.ir.ops.control import ReadVariable
from convolt.ir.ops.convolution import WeightedOp
from convolt.ir.ops.elementwise import rounded
from convolt.ir.ops.sources import Assign, Placeholder, Variable, placeholder
from convolt.ir.ops.views import ensure_shape
from convolt.ir.passes import fuse, simplify
from convolt.ir.passes.constants import specialize
from convolt.ir.walk import rewrite, walk
from convolt.runtime.footprint import graph_sizes


class Subgraph:
    """Its inputs are the fed tensors and then `reads`. Its outputs are the fetches and `writes`."""

    def __init__(self, fetches: Sequence[Node], fed: Sequence[Node], answers: Answers) -> None:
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
        self.sizes = graph_sizes(self, self._outputs)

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
    ) -> CompiledGraph:
        sources, outputs = self._specialize(inputs)
        outputs = fuse(simplify(outputs))
        weights = {x.inputs[1] for x in walk(outputs) if isinstance(x.op, WeightedOp)}
        weight_bytes = sum(x.value.nbytes for x in weights if x.value is not None)
        emitter = Emitter(
            packings,
            weight_bytes=weight_bytes,
            instruction_set=instruction_set,
            algorithm=algorithm,
        )
        placement.record(emitter, outputs, {x: emitter.input(x.sizes, x.dtype) for x in sources})
        return emitter.finish()

    def _specialize(self, inputs: Sequence[Array]) -> tuple[list[Node], list[Node]]:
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


def _settle_assignments(outputs: Sequence[Node]) -> tuple[list[Node], dict[Node, Node]]:
    """A graph without them, and each variable's new value. The last in the graph's order wins."""
    assigned: dict[Node, Node] = {}

    def rule(tensor: Node, _shared: Container[Node]) -> Node | None:
        if isinstance(tensor.op, Assign):
            assigned[tensor.op.variable] = rounded(ensure_shape(tensor.inputs[0], tensor.shape))
            return assigned[tensor.op.variable]
        return assigned.get(tensor.inputs[0]) if isinstance(tensor.op, ReadVariable) else None

    return rewrite(outputs, rule), assigned
