"""Runs graphs, and keeps their compiled graphs and their variables."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from convolt.arrays import Array
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.compiler import compile_graph
from convolt.backends.cpu.memory import contiguous
from convolt.backends.cpu.packing import Packings
from convolt.errors import ShapeError, UnsetVariableError
from convolt.ir.branches import open_conditions
from convolt.ir.node import Node
from convolt.ir.ops.sources import IsSet, Variable, placeholder
from convolt.ir.shapes import compatible, describe, of_rank
from convolt.ir.stages import Section
from convolt.ir.walk import rewrite
from convolt.lru import LruCache
from convolt.runtime.footprint import array_sizes, graph_cache, graph_sizes, section_cache
from convolt.runtime.staged import StagedGraph
from convolt.runtime.subgraph import Compiler, Subgraph

# An instruction with its views and its native form, as the resident size of a process shows it.
_INSTRUCTION_BYTES = 4096


class Executor:
    """Runs any nodes, and compiles them once for each set of input shapes.

    Any number of threads may use it. They may race to compile, which at worst repeats the work.
    """

    def __init__(
        self, instruction_set: str = "", algorithm: str = "auto", *, is_simplified: bool = False
    ) -> None:
        self._is_simplified = is_simplified
        """Whether the fetches are simplified already, and have no branch and no assignment."""
        self.variables: dict[Node, Array] = {}
        """Nobody may write into these arrays, since weights stay packed until one is replaced."""
        self._compiled: LruCache[CompiledGraph | StagedGraph] = graph_cache()
        self._subgraphs: WeakValueDictionary[Hashable, Subgraph] = WeakValueDictionary()
        """Each lives as long as one of its compiled graphs, in whose key it is."""
        self._conditions: LruCache[list[Node]] = graph_cache()
        """The conditions that a run with branches has to find next."""
        self._compile_fixed: Compiler = functools.partial(
            compile_graph,
            packings=Packings(),
            instruction_set=instruction_set,
            algorithm=algorithm,
        )

    def run(
        self, fetches: Sequence[Node], feeds: Mapping[Node, ArrayLike] | None = None
    ) -> list[Array]:
        """Returns new C-contiguous arrays. Any node may be fed; its value is cast to its dtype."""
        subgraph, compiled, inputs = self.prepare(fetches, feeds or {})
        results = compiled.run(inputs)
        if subgraph.writes:
            self.variables.update(zip(subgraph.writes, results[len(fetches) :], strict=False))
        return results[: len(fetches)]

    def prepare(
        self, fetches: Sequence[Node], feeds: Mapping[Node, ArrayLike]
    ) -> tuple[Subgraph, CompiledGraph | StagedGraph, list[Array]]:
        """Does all of a run but the running. Shapes are checked only when they are new."""
        subgraph = self._subgraph(tuple(fetches), feeds)
        inputs = [contiguous(np.asarray(values), x.dtype) for x, values in feeds.items()]
        inputs += map(self.read, subgraph.reads)
        compiled = self._compiled.get(subgraph.key(inputs))
        if compiled is None:
            for node, array in zip([*feeds, *subgraph.reads], inputs, strict=True):
                _check_shape(node, array)
            compiled = self._compile(subgraph, inputs)
        return subgraph, compiled, inputs

    def read(self, variable: Node) -> Array:
        """Returns a variable's value. Raises UnsetVariableError if it has none."""
        if variable in self.variables:
            return contiguous(self.variables[variable], variable.dtype)
        if isinstance(variable.op, Variable) and variable.op.start is not None:
            return np.full(variable.sizes, variable.op.start, variable.dtype)
        if isinstance(variable.op, IsSet):
            return np.array(variable.op.variable in self.variables)
        raise UnsetVariableError(
            f"the variable {variable} is read before anything was assigned to it"
        )

    def _compile(self, subgraph: Subgraph, inputs: Sequence[Array]) -> CompiledGraph | StagedGraph:
        compile_section = functools.partial(Executor._section_function, self._compile_fixed)
        compiled = subgraph.compile(inputs, self._compile_fixed, compile_section)
        instructions = compiled.instructions
        shared = subgraph.sizes | array_sizes(x for one in instructions for x in one.arrays())
        for instruction in instructions:
            shared |= instruction.packed_sizes()
        own_bytes = (1 + len(compiled)) * _INSTRUCTION_BYTES + subgraph.key_bytes(inputs)
        self._compiled.put(subgraph.key(inputs), compiled, own_bytes, shared)
        return compiled

    @staticmethod
    def _section_function(compile_fixed: Compiler, section: Section) -> Callable[..., list[Array]]:
        """A section has an executor of its own, so new shapes there evict nothing else."""
        executor = Executor(is_simplified=True)
        executor._compile_fixed, executor._compiled = compile_fixed, section_cache()
        fed = [placeholder(x.dtype, x.shape, x.label) for x in section.inputs]
        fetches = rewrite(section.outputs, given=dict(zip(section.inputs, fed, strict=True)))
        return lambda *arrays: executor.run(fetches, dict(zip(fed, arrays, strict=True)))

    def _subgraph(self, fetches: tuple[Node, ...], feeds: Mapping[Node, ArrayLike]) -> Subgraph:
        """It finds the conditions of any branches first, in runs that assign nothing."""
        fed = tuple(feeds)
        answers: dict[Node, bool] = {}
        while True:
            key = fetches, fed, *answers.values()
            if (subgraph := self._subgraphs.get(key)) is not None:
                return subgraph
            conditions = self._conditions.get(key)
            if conditions is None:
                conditions = open_conditions(fetches, fed, answers)
                if not conditions:
                    subgraph = self._subgraphs[key] = Subgraph(
                        fetches, fed, answers, self._is_simplified
                    )
                    return subgraph
                self._conditions.put(key, conditions, shared=graph_sizes(conditions, conditions))
            _, compiled, inputs = self.prepare(conditions, feeds)
            for condition, value in zip(conditions, compiled.run(inputs), strict=False):
                of_rank("the condition", value.shape, 0)
                answers[condition] = bool(value)


def _check_shape(node: Node, array: Array) -> None:
    if not compatible(array.shape, node.shape):
        raise ShapeError(
            f"{node.label or 'a fed value'} has shape {array.shape}, expected "
            f"{describe(node.shape)}"
        )
