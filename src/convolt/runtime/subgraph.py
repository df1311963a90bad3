"""What a run with certain fetches and fed nodes computes, whatever the shapes."""

import functools
from collections.abc import Callable, Container, Hashable, Sequence

from convolt.arrays import Array
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.compiler import evaluate, fuse_activations
from convolt.ir.branches import Answers, branch_taker
from convolt.ir.deferred import Deferred
from convolt.ir.node import Node, constant
from convolt.ir.ops.control import ReadVariable
from convolt.ir.ops.convolution import WeightGradient
from convolt.ir.ops.dynamic import Dynamic
from convolt.ir.ops.elementwise import rounded
from convolt.ir.ops.sources import Assign, Placeholder, Variable, placeholder
from convolt.ir.ops.views import ensure_shape, viewed_node
from convolt.ir.passes import for_eager_run, simplify, specialize
from convolt.ir.stages import SectionCompiler, computed_nodes, eager_nodes, shape_settings
from convolt.ir.walk import rewrite, walk
from convolt.runtime.footprint import graph_sizes
from convolt.runtime.staged import StagedGraph

Compiler = Callable[..., CompiledGraph]
"""Takes inputs, outputs and `variables`, as `compile_graph` does."""


class Subgraph:
    """The simplified part of a graph that lies between some fed nodes and some fetches.

    Its inputs are the fed nodes and then the variables that it `reads`. Its outputs are the
    fetches and then the new values of the variables that it `writes`.
    """

    def __init__(
        self, fetches: Sequence[Node], fed: Sequence[Node], answers: Answers, is_simplified: bool
    ) -> None:
        given = {x: x if is_simplified else placeholder(x.dtype, x.shape, x.label) for x in fed}
        outputs: list[Node] = list(fetches)
        assigned: dict[Node, Node] = {}
        if not is_simplified:
            taken = rewrite(fetches, branch_taker(answers), given=given)
            outputs, assigned = _settle_assignments(taken)
            outputs = simplify([*outputs, *assigned.values()], evaluate)
        nodes = list(walk(outputs))
        self._waits_for_sizes = any(
            x.shape is None or None in x.shape or isinstance(x.op, Deferred | Dynamic)
            for x in nodes
        )
        self._outputs = fuse_activations(outputs) if self._waits_for_sizes else outputs
        sources = [x for x in nodes if isinstance(x.op, Placeholder | Variable)]
        self.writes = list(assigned)
        self.reads = [x for x in sources if isinstance(x.op, Variable)]
        self._sources = [*given.values(), *self.reads]
        if missing := set(sources).difference(self._sources):
            raise ValueError(f"no value was fed for {', '.join(sorted(map(repr, missing)))}")
        self._shape_inputs: tuple[int, ...] = ()
        """The positions of the inputs whose values decide shapes. Compiling finds them."""
        self.sizes = graph_sizes(self, self._outputs)

    def key(self, inputs: Sequence[Array]) -> Hashable:
        """All that the compiled graph for these inputs depends on."""
        values = [(index, inputs[index].tobytes()) for index in self._shape_inputs]
        return self, *(array.shape for array in inputs), *values

    def key_bytes(self, inputs: Sequence[Array]) -> int:
        """The size of the values in that key."""
        return sum(inputs[index].nbytes for index in self._shape_inputs)

    def compile(
        self, inputs: Sequence[Array], compile_fixed: Compiler, compile_section: SectionCompiler
    ) -> CompiledGraph | StagedGraph:
        """Compiles it for inputs like these."""
        placeholders, outputs = self._sources, self._outputs
        eager: list[Node] = []
        if self._waits_for_sizes or any(x.shape is None or None in x.shape for x in placeholders):
            placeholders, outputs, is_fixed = self._specialize(inputs)
            outputs = (simplify if is_fixed else for_eager_run)(outputs, evaluate)
            if not is_fixed:
                computed = computed_nodes(outputs)
                eager = list(filter(eager_nodes(computed).__contains__, computed))
        # Weights that are being trained change between any two runs, even if others update them.
        only_read = set(self.reads).difference(self.writes)
        nodes = walk(outputs) if only_read else ()
        trained = {viewed_node(x.inputs[2]) for x in nodes if isinstance(x.op, WeightGradient)}
        variables = {
            x: source
            for x, source in zip(placeholders, self._sources, strict=True)
            if source in only_read and x not in trained
        }
        compile_nodes = functools.partial(compile_fixed, placeholders, variables=variables)
        if not eager:
            return compile_nodes(outputs)
        return StagedGraph(placeholders, outputs, eager, compile_nodes, compile_section)

    def _specialize(self, inputs: Sequence[Array]) -> tuple[list[Node], list[Node], bool]:
        """Placeholders of these shapes, their outputs, and whether all sizes are then known."""
        placeholders = [
            placeholder(source.dtype, array.shape, source.label)
            for source, array in zip(self._sources, inputs, strict=True)
        ]
        while True:
            given = dict(zip(self._sources, placeholders, strict=True))
            for index in self._shape_inputs:
                given[self._sources[index]] = constant(inputs[index].copy())
            outputs = specialize(self._outputs, given, evaluate)
            nodes = computed_nodes(outputs)
            eager = eager_nodes(nodes)
            settings = shape_settings(nodes, eager) if eager else set()
            if not settings:
                return placeholders, outputs, not eager
            found = (index for index, x in enumerate(placeholders) if x in settings)
            self._shape_inputs = tuple(sorted({*found, *self._shape_inputs}))


def _settle_assignments(outputs: Sequence[Node]) -> tuple[list[Node], dict[Node, Node]]:
    """The graph without assignments, and each variable's new value. The last assignment wins."""
    assigned: dict[Node, Node] = {}

    def rule(node: Node, _shared: Container[Node]) -> Node | None:
        if isinstance(node.op, Assign):
            assigned[node.op.variable] = rounded(ensure_shape(node.inputs[0], node.shape))
            return assigned[node.op.variable]
        return assigned.get(node.inputs[0]) if isinstance(node.op, ReadVariable) else None

    return rewrite(outputs, rule), assigned
