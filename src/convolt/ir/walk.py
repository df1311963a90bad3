"""Visiting and rewriting graphs. Nothing here recurses, so a graph may be of any depth."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from convolt.errors import error_context
from convolt.ir.labels import current_label
from convolt.ir.node import Node

Rule = Callable[[Node, Container[Node]], Node | None]
"""Takes a node whose inputs are rewritten already, and the nodes that are fetched or that
several others read. It gives a node with the same values, or None to keep this one."""


def walk(outputs: Iterable[Node], stops: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each node after its inputs. The inputs of one that `stops` are not visited."""
    seen: set[Node] = set()
    path: list[Node] = []
    waiting = [iter(outputs)]  # the outputs, and then the inputs of each node on the path
    while waiting:
        for node in waiting[-1]:
            if node in seen:
                continue
            seen.add(node)
            if node.inputs and not (stops and stops(node)):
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
    sources = list(outputs)
    for node in nodes:
        sources += node.inputs if len(node.inputs) < 2 else set(node.inputs)
    return Counter(sources)


def rewrite(
    outputs: Sequence[Node], *rules: Rule, given: Mapping[Node, Node] | None = None
) -> list[Node]:
    """A new graph, with the `given` replacements, in which the rules were tried on every node.

    Each rule gets what the one before it has made of a node.
    """
    new = dict(given or {})
    nodes = list(walk(outputs, new.__contains__))
    if new:
        nodes = [node for node in nodes if node not in new]
    read_twice = {node for node, count in readers(nodes, outputs).items() if count > 1}
    shared = {result for node, result in new.items() if node in read_twice}
    outer_label, find_new = current_label.get(), new.__getitem__
    try:
        for node in nodes:
            result = node
            current_label.set(node.label or outer_label)
            if node.inputs and (inputs := tuple(map(find_new, node.inputs))) != node.inputs:
                result = node.with_inputs(inputs)
            for rule in rules:
                result = rule(result, shared) or result
            new[node] = result
            if node in read_twice:
                shared.add(result)
    except Exception:
        with error_context(node.label):
            raise
    finally:
        current_label.set(outer_label)
    return [new[node] for node in outputs]
