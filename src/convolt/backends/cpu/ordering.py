"""The order in which a compiled graph computes its nodes."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from convolt.ir.node import Node


def execution_order(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """Keeps the given order, but for nodes that take little or no new memory.

    Those run as soon as they can. Their inputs are then still in cache, and are freed sooner: a
    weight's gradient does not wait for the whole backward pass.
    """
    pending, results = set(nodes), set(outputs)
    readers: defaultdict[Node, list[Node]] = defaultdict(list)
    missing: Counter[Node] = Counter()  # how many of each one's inputs are still to come
    for node in nodes:
        for source in pending.intersection(node.inputs):
            readers[source].append(node)
            missing[node] += 1

    def is_small(node: Node) -> bool:
        largest = max(math.prod(source.sizes) for source in node.inputs)
        return node in results or math.prod(node.sizes) < largest

    ordered, stack = [], list(reversed(nodes))
    while stack:
        node = stack.pop()
        if node not in pending:
            continue
        pending.remove(node)
        ordered.append(node)
        for reader in reversed(readers[node]):
            missing[reader] -= 1
            if not missing[reader] and is_small(reader):
                stack.append(reader)
    return ordered
