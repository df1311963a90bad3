"""Visiting and rewriting graphs. Nothing here recurses, so a graph may be of any depth."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from convolt.errors import error_context
from convolt.ir.labels import labelled
from convolt.ir.node import Node

Rule = Callable[[Node, Container[Node]], Node | None]
"""Takes a node whose inputs are rewritten already, and the nodes that are fetched or that
several others read. It gives a node with the same values, or None to keep this one."""


def walk(
    outputs: Iterable[Node], stops: Callable[[Node], bool] = lambda _: False
) -> Iterator[Node]:
    """Each node after its inputs. The inputs of one that `stops` are not visited."""
    seen: set[Node] = set()
    path: list[Node] = []
    waiting = [iter(outputs)]  # the outputs, and then the inputs of each node on the path
    while waiting:
        for node in waiting[-1]:
            if node in seen:
                continue
            seen.add(node)
            if node.inputs and not stops(node):
                path.append(node)
                waiting.append(iter(node.inputs))
                break
            yield node
        else:
            waiting.pop()
            if path:
                yield path.pop()


def readers(nodes: Iterable[Node], outputs: Iterable[Node]) -> Counter[Node]:
    """How many nodes read each. Being fetched counts as one more."""
    sources = [source for node in nodes if node.inputs for source in set(node.inputs)]
    return Counter([*outputs, *sources])


def rewrite(
    outputs: Sequence[Node], rule: Rule, given: Mapping[Node, Node] | None = None
) -> list[Node]:
    """A new graph, with the `given` replacements, in which the rule was tried on every node."""
    new = dict(given or {})
    nodes = [node for node in walk(outputs, new.__contains__) if node not in new]
    counts = readers(nodes, outputs)
    shared = {result for node, result in new.items() if counts[node] > 1}
    for node in nodes:
        inputs = tuple(map(new.__getitem__, node.inputs))
        try:
            with labelled(node.label):
                rebuilt = node if inputs == node.inputs else node.op(*inputs)
                result = new[node] = rule(rebuilt, shared) or rebuilt
        except Exception:
            with error_context(node.label):  # only now, since entering it costs as much as a rule
                raise
        if counts[node] > 1:
            shared.add(result)
    return [new[node] for node in outputs]
