"""A recurrent layer as the compiled graph of one step, which the core repeats."""

from collections.abc import Callable, Container, Sequence
from typing import ClassVar

import numpy as np

from convolt.arrays import Array, Shape
from convolt.backends.cpu.buffers import BufferView
from convolt.backends.cpu.compiled_graph import CompiledGraph
from convolt.backends.cpu.emitter import Emitter
from convolt.backends.cpu.instructions import HostCall
from convolt.backends.cpu.lowering import lower
from convolt.backends.cpu.memory import contiguous
from convolt.ir.node import Node, Op, TensorType
from convolt.ir.ops.recurrent import Recurrence
from convolt.ir.ops.sources import placeholder
from convolt.ir.walk import Rule


class _Steps(Op):
    """A recurrence with its step compiled. Constant weights are no longer its inputs."""

    source: Recurrence
    step: CompiledGraph
    advancing: int
    """How many inputs after the first state have an entry for each step."""
    shape: Shape
    foldable: ClassVar[bool] = False

    def infer(self, *inputs: Node) -> TensorType:
        return inputs[0].dtype, self.shape

    def compute(self, out: Array, first: Array, *others: Array) -> None:
        steps, is_reversed = len(out), self.source.is_reversed
        states = np.empty((steps + 1, *first.shape), out.dtype)
        before, after = (states[1:], states[:-1]) if is_reversed else (states[:-1], states[1:])
        before[-1 if is_reversed else 0] = first
        inputs = [before, *(contiguous(x, out.dtype) for x in others)]
        self.step.repeat(inputs, after, 1 + self.advancing, is_reversed=is_reversed)
        out[...] = after


@lower.register
def _steps(op: _Steps, emitter: Emitter, out: BufferView, *inputs: BufferView) -> None:
    name = op.source.name
    emitter.add(
        HostCall(out=out, reads=inputs, operation=name, function=op.compute, algorithm="steps")
    )


def step_compiler(compile_step: Callable[[Sequence[Node], Node], CompiledGraph]) -> Rule:
    """A rule that compiles the step of each recurrence, from its inputs and its result."""

    def rule(node: Node, _shared: Container[Node]) -> Node | None:
        if not isinstance(node.op, Recurrence):
            return None
        first, sums, mask, *weights = node.inputs
        advancing = [sums, mask] if mask.rank else [sums]
        fed = [first, *advancing, *(x for x in weights if x.value is None)]
        state = placeholder(first.dtype, first.sizes)
        entries = [placeholder(x.dtype, x.sizes[1:]) for x in advancing]
        fixed = [placeholder(x.dtype, x.sizes) if x.value is None else x for x in weights]
        result = node.op.step(state, entries[0], entries[1] if mask.rank else mask, *fixed)
        step = compile_step([state, *entries, *(x for x in fixed if x.value is None)], result)
        return _Steps(node.op, step, len(advancing), node.sizes)(*fed)

    return rule
