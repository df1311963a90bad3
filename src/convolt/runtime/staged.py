"""A graph with shapes that depend on values: its fixed part compiled, and the rest run eagerly."""

from collections.abc import Callable, Sequence

import numpy as np

from convolt.arrays import Array
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.instructions import Summary
from convolt.ir.node import Node
from convolt.ir.stages import SectionCompiler, boundary


class StagedGraph:
    """It runs as a compiled graph does.

    Args:
        inputs: The placeholders, in the order in which a run takes their arrays.
        outputs: The nodes whose values a run returns.
        eager: The nodes that cannot be compiled, each after its inputs.
        compile_fixed: Compiles other nodes, from the same inputs.
        compile_section: For the layers among the eager nodes.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        eager: Sequence[Node],
        compile_fixed: Callable[[Sequence[Node]], CompiledGraph],
        compile_section: SectionCompiler,
    ) -> None:
        from convolt.runtime.eager import EagerGraph  # most networks never need it

        elsewhere = {*inputs, *eager}
        wanted = dict.fromkeys([*boundary(eager), *(y for y in outputs if y.value is None)])
        handed_over = [x for x in wanted if x not in elsewhere]
        self._fixed = compile_fixed(handed_over)
        self._eager = EagerGraph([*inputs, *handed_over], outputs, compile_section)
        self.instructions = self._fixed.instructions
        """Those of the fixed part."""

    def __len__(self) -> int:
        return len(self._fixed) + len(self._eager.summaries())

    def summaries(self) -> list[Summary]:
        return self._fixed.summaries() + self._eager.summaries()

    def run(self, inputs: Sequence[Array], seconds: list[float] | None = None) -> list[Array]:
        """Returns new C-contiguous arrays. The time of each summary's work goes to `seconds`."""
        fixed = self._fixed.run(inputs, seconds)
        with np.errstate(all="ignore"):
            results = self._eager.run([*inputs, *fixed], seconds)
        return [np.array(result, order="C") for result in results]
