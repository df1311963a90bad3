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
    path: list[Tensor] = []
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


def readers(tensors: Iterable[Tensor], outputs: Iterable[Tensor]) -> Counter[Tensor]:
    """How many tensors read each. Being fetched counts as one more."""
    sources = [source for tensor in tensors if tensor.inputs for source in set(tensor.inputs)]
    return Counter([*outputs, *sources])


def rewrite(
    outputs: Sequence[Tensor], rule: Rule, given: Mapping[Tensor, Tensor] | None = None
) -> list[Tensor]:
    """A new graph, with the `given` replacements, in which the rule was tried on every tensor."""
    new = dict(given or {})
    tensors = [tensor for tensor in walk(outputs, new.__contains__) if tensor not in new]
    counts = readers(tensors, outputs)
    shared = {result for tensor, result in new.items() if counts[tensor] > 1}
    for tensor in tensors:
        inputs = tuple(map(new.__getitem__, tensor.inputs))
        try:
            rebuilt = tensor if inputs == tensor.inputs else tensor.op(*inputs)
            rebuilt.label = tensor.label
            result = new[tensor] = rule(rebuilt, shared) or rebuilt
        except Exception:
            with blamed_on(tensor.label):  # only now, since entering it costs as much as a rule
                raise
        if result is not rebuilt:
            label([result], tensor.label, set(inputs))
        if counts[tensor] > 1:
            shared.add(result)
    return [new[tensor] for tensor in outputs]


def label(outputs: Iterable[Tensor], text: str, inputs: Container[Tensor]) -> None:
    """Names what was built between the inputs and the outputs."""
    if text:
        for tensor in walk(outputs, lambda tensor: bool(tensor.label) or tensor in inputs):
            if not tensor.label and tensor not in inputs:
                tensor.label = text
