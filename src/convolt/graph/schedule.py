"""The order in which a plan computes its tensors."""

import math
from collections import defaultdict
from collections.abc import Sequence

from convolt.ops.tensor import Tensor


def schedule(tensors: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    """Keeps the given order, but for tensors that take little or no new memory.

    Those run as soon as they can. Their inputs are then still in cache, and are freed sooner: a
    weight's gradient does not wait for the whole backward pass.
    """
    pending, results = set(tensors), set(outputs)
    readers: defaultdict[Tensor, list[Tensor]] = defaultdict(list)
    for tensor in tensors:
        for source in tensor.inputs:
            readers[source].append(tensor)

    def is_eager(tensor: Tensor) -> bool:
        largest = max(math.prod(source.sizes) for source in tensor.inputs)
        small = tensor in results or math.prod(tensor.sizes) < largest
        return small and pending.isdisjoint(tensor.inputs)

    ordered, stack = [], list(reversed(tensors))
    while stack:
        tensor = stack.pop()
        if tensor in pending:
            pending.remove(tensor)
            ordered.append(tensor)
            stack += filter(is_eager, reversed(readers[tensor]))
    return ordered
