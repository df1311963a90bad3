"""Translates a program to engine nodes, for certain feeds and fetches."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from convolt.arrays import Array
from convolt.errors import error_context
from convolt.ir.labels import labelled
from convolt.ir.node import Node, constant
from convolt.ir.ops.identity import Identity
from convolt.ir.ops.sources import placeholder
from convolt.ir.walk import walk
from convolt.paddle.primitives.activations import with_gradient_to
from convolt.paddle.programs import Program


class LoweredProgram(NamedTuple):
    """The nodes of one kind of run."""

    sources: dict[str, Node]
    """The feeds and the persistable variables that the run reads, by name."""
    outputs: list[Node]
    """The fetches, and then the new values of `writes`."""
    writes: list[str]
    """The persistable variables that the run changes."""


def lower(
    program: Program,
    feeds: Mapping[str, Array],
    fetches: Sequence[str],
    constants: Mapping[str, Array],
) -> LoweredProgram:
    """Builds the nodes that compute the fetches and update the persistable variables.

    Args:
        program: The program to translate.
        feeds: The fed arrays, of which only the dtypes and shapes are used.
        fetches: The names of the variables to compute.
        constants: Values of persistable variables to build in, so that they are folded and packed
            only once.

    Raises:
        ValueError: A variable is needed but not fed, or the fed shapes do not fit an operator.
    """
    persistables = [x for x in program.vars.values() if x.persistable]
    written = program.written_names()
    writes = [x.name for x in persistables if x.name in written]

    initial = {x.name: placeholder(x.dtype, x.sizes, x.name) for x in persistables}
    initial |= {name: placeholder(array.dtype, array.shape, name) for name, array in feeds.items()}
    initial |= {name: constant(array, initial[name].dtype) for name, array in constants.items()}
    current = dict(initial)

    def read(name: str) -> Node:
        if name not in current:
            raise ValueError(f"the run needs {name!r}, but nothing is fed for it")
        return current[name]

    for call, inputs, outputs, _ in program.pruned([], [*fetches, *writes]).operators:
        nodes = [read(name) for name in inputs]
        if call.kind == "gradients":  # they are taken at the values that the run began with
            nodes = [initial.get(name, current[name]) for name in inputs]
        with error_context(outputs[0]), labelled(outputs[0]):
            results = call.build(nodes)
        # Each variable gets a node of its own, so that a gradient can stop at it or be asked of it.
        for name, result in zip(outputs, results, strict=True):
            if name in initial:  # a later loss must still reach a parameter that is updated here
                current[name] = with_gradient_to(result, current[name])
            else:
                current[name] = Identity()(result)

    results = [read(name) for name in (*fetches, *writes)]
    used = set(walk(results))
    sources = {name: x for name, x in initial.items() if x in used and name not in constants}
    return LoweredProgram(sources, results, writes)
