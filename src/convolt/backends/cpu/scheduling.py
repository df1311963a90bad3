"""The order in which a plan computes its tensors."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from convolt.ir.node import Node


def schedule(tensors: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """Keeps the given order, but for tensors that take little or no new memory.

    Those run as soon as they can. Their inputs are then still in cache, and are freed sooner: a
    weight's gradient does not wait for the whole backward pass.
    """
    pending, results = set(tensors), set(outputs)
    readers: defaultdict[Node, list[Node]] = defaultdict(list)
    missing: Counter[Node] = Counter()  # how many of each one's inputs are still to come
    for tensor in tensors:
        for source in pending.intersection(tensor.inputs):
            readers[source].append(tensor)
            missing[tensor] += 1

    def is_small(tensor: Node) -> bool:
        largest = max(math.prod(source.sizes) for source in tensor.inputs)
        return tensor in results or math.prod(tensor.sizes) < largest

    ordered, stack = [], list(reversed(tensors))
    while stack:
        tensor = stack.pop()
        if tensor not in pending:
            continue
        pending.remove(tensor)
        ordered.append(tensor)
        for reader in reversed(readers[tensor]):
            missing[reader] -= 1
            if not missing[reader] and is_small(reader):
                stack.append(reader)
    return ordered
