"""Visiting and rewriting graphs. Nothing here recurses, so a graph may be of any depth."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from convolt.errors import blamed_on
from convolt.ops.tensor import Tensor

Rule = Callable[[Tensor, Container[Tensor]], Tensor | None]
"""Takes a tensor whose inputs are rewritten already, and the tensors that are fetched or that
several others read. It gives a tensor with the same values, or None to keep this one."""


def walk(
    outputs: Iterable[Tensor], stops: Callable[[Tensor], bool] = lambda _: False
) -> Iterator[Tensor]:
    """Each tensor after its inputs. The inputs of one that `stops` are not visited."""
    seen: set[Tensor] = set()
    stack = [(tensor, False) for tensor in reversed(list(outputs))]
    while stack:
        tensor, ready = stack.pop()
        if ready:
            yield tensor
        elif tensor not in seen:
            seen.add(tensor)
            stack.append((tensor, True))
            if not stops(tensor):
                stack += ((source, False) for source in reversed(tensor.inputs))


def readers(tensors: Iterable[Tensor], outputs: Iterable[Tensor]) -> Counter[Tensor]:
    """How many tensors read each. Being fetched counts as one more."""
    return Counter([*outputs, *(source for tensor in tensors for source in set(tensor.inputs))])


def rewrite(
    outputs: Sequence[Tensor], rule: Rule, given: Mapping[Tensor, Tensor] | None = None
) -> list[Tensor]:
    """A new graph, with the `given` replacements, in which the rule was tried on every tensor."""
    new = dict(given or {})
    tensors = [tensor for tensor in walk(outputs, new.__contains__) if tensor not in new]
    counts = readers(tensors, outputs)
    shared = {result for tensor, result in new.items() if counts[tensor] > 1}
    for tensor in tensors:
        inputs = tuple(new[source] for source in tensor.inputs)
        with blamed_on(tensor.label):
            rebuilt = tensor if inputs == tensor.inputs else tensor.op(*inputs)
            rebuilt.label = tensor.label
            result = new[tensor] = rule(rebuilt, shared) or rebuilt
        if result is not rebuilt:
            label([result], tensor.label, inputs)
        if counts[tensor] > 1:
            shared.add(result)
    return [new[tensor] for tensor in outputs]


def label(outputs: Iterable[Tensor], text: str, inputs: Container[Tensor]) -> None:
    """Names what was built between the inputs and the outputs."""
    if text:
        for tensor in walk(outputs, lambda tensor: bool(tensor.label) or tensor in inputs):
            if not tensor.label and tensor not in inputs:
                tensor.label = text
