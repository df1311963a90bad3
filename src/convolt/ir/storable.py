"""Keeps functions that a pickle cannot hold out of a loaded model's graph."""

from collections.abc import Sequence

from convolt.ir.deferred import Builder, Deferred
from convolt.ir.node import Node
from convolt.ir.ops.host_functions import HostFunction
from convolt.ir.walk import walk


def storable(build: Builder, inputs: Sequence[Node]) -> list[Node]:
    """Returns build(*inputs), in a form that a pickle can hold if it can hold `build`.

    If the results hold functions of their own, they are deferred as a whole.
    """
    results, given = list(build(*inputs)), set(inputs)
    made = (x for x in walk(results, given.__contains__) if x not in given and x.value is None)
    if not any(isinstance(x.op, Deferred | HostFunction) for x in made):
        return results
    return [Deferred(build, at, (x.dtype, x.shape))(*inputs) for at, x in enumerate(results)]
