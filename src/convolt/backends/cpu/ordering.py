"""The order in which a compiled graph computes its nodes."""

import math
from collections import defaultdict
from collections.abc import Sequence

from convolt.ir.node import Node


def execution_order(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """Keeps the given order, but for nodes that take little or no new memory.

    Those run as soon as they can. Their inputs are then still in cache, and are freed sooner: a
    weight's gradient does not wait for the whole backward pass.
    """
    pending, results = set(nodes), set(outputs)
    readers: defaultdict[Node, list[Node]] = defaultdict(list)
    missing: dict[Node, int] = {}  # how many of each one's inputs are still to come
    for node in nodes:
        sources = pending.intersection(node.inputs)
        missing[node] = len(sources)
        for source in sources:
            readers[source].append(node)

    def is_small(node: Node) -> bool:
        largest = max([math.prod(source.sizes) for source in node.inputs])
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
            # The last test is the dearest, and moot for the node whose turn is next.
            if not missing[reader] and stack[-1] is not reader and is_small(reader):
                stack.append(reader)
    return ordered
