"""Visiting and rewriting graphs. Nothing here recurses, so a graph may be of any depth."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from convolt.errors import error_context
from convolt.ir.labels import labelled
from convolt.ir.node import Node

Rule = Callable[[Node, Container[Node]], Node | None]
"""Takes a tensor whose inputs are rewritten already, and the tensors that are fetched or that
several others read. It gives a tensor with the same values, or None to keep this one."""


def walk(
    outputs: Iterable[Node], stops: Callable[[Node], bool] = lambda _: False
) -> Iterator[Node]:
    """Each tensor after its inputs. The inputs of one that `stops` are not visited."""
    seen: set[Node] = set()
    path: list[Node] = []
    waiting = [iter(outputs)]  # the outputs, and then the inputs of each tensor on the path
    while waiting:
        for tensor in waiting[-1]:
            if tensor in seen:
                continue
            seen.add(tensor)
            if tensor.inputs and not stops(tensor):
                path.append(tensor)
                waiting.append(iter(tensor.inputs))
                break
            yield tensor
        else:
            waiting.pop()
            if path:
                yield path.pop()


def readers(tensors: Iterable[Node], outputs: Iterable[Node]) -> Counter[Node]:
    """How many tensors read each. Being fetched counts as one more."""
    sources = [source for tensor in tensors if tensor.inputs for source in set(tensor.inputs)]
    return Counter([*outputs, *sources])


def rewrite(
    outputs: Sequence[Node], rule: Rule, given: Mapping[Node, Node] | None = None
) -> list[Node]:
    """A new graph, with the `given` replacements, in which the rule was tried on every tensor."""
    new = dict(given or {})
    tensors = [tensor for tensor in walk(outputs, new.__contains__) if tensor not in new]
    counts = readers(tensors, outputs)
    shared = {result for tensor, result in new.items() if counts[tensor] > 1}
    for tensor in tensors:
        inputs = tuple(map(new.__getitem__, tensor.inputs))
        try:
            with labelled(tensor.label):
                rebuilt = tensor if inputs == tensor.inputs else tensor.op(*inputs)
                result = new[tensor] = rule(rebuilt, shared) or rebuilt
        except Exception:
            with error_context(tensor.label):  # only now, since entering it costs as much as a rule
                raise
        if counts[tensor] > 1:
            shared.add(result)
    return [new[tensor] for tensor in outputs]
