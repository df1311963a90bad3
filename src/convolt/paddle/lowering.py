"""A program as the engine's tensors, for certain feeds and fetches."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.ir.labels import labelled
from convolt.ir.node import Node, constant
from convolt.ir.ops.identity import CustomGradient, Identity
from convolt.ir.ops.sources import placeholder
from convolt.ir.walk import walk
from convolt.paddle.programs import Program


class Lowered(NamedTuple):
    sources: dict[str, Node]
    """The feeds and the stored variables that a run reads."""
    outputs: list[Node]
    """The fetches, and then the new values."""
    writes: list[str]


def lower(
    program: Program, feeds: Mapping[str, Array], fetches: Sequence[str], fixed: Mapping[str, Array]
) -> Lowered:
    """The `fixed` variables become constants, so that they are folded and packed once."""
    stored = [name for name, x in program.vars.items() if x.persistable]
    changed = {name for one in program.instructions for name in one.outputs}
    writes = [name for name in stored if name in changed]
    first = {
        name: placeholder(program.vars[name].dtype, program.vars[name].sizes, name)
        for name in stored
    }
    first |= {name: placeholder(array.dtype, array.shape, name) for name, array in feeds.items()}
    first |= {name: constant(array, first[name].dtype) for name, array in fixed.items()}
    nodes = dict(first)

    def node(name: str) -> Node:
        if name not in nodes:
            raise ValueError(f"the run needs {name!r}, but nothing is fed for it")
        return nodes[name]

    for call, inputs, outputs, _ in program.pruned([], [*fetches, *writes]).instructions:
        given = [node(name) for name in inputs]
        if call.kind == "gradients":  # of the values that the run began with
            given = [first.get(name, nodes[name]) for name in inputs]
        with error_context(outputs[0]), labelled(outputs[0]):
            results = call.build(given)
        for name, result in zip(outputs, results, strict=True):
            # A node of its own, through which a later loss still reaches an updated parameter.
            if name in first:
                nodes[name] = CustomGradient(lambda _, grad, *__: grad)(result, nodes[name])
            else:
                nodes[name] = Identity()(result)
    ends = [node(name) for name in (*fetches, *writes)]
    used = set(walk(ends))
    sources = {name: x for name, x in first.items() if x in used and name not in fixed}
    return Lowered(sources, ends, writes)
