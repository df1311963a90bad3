"""The part of a graph between some named tensors. Nothing outside it is read, or need be known."""

from collections.abc import Iterator, Sequence

from convolt.arguments import check_tensor_names
from convolt.io import onnx_schema as schema
from convolt.io.protobuf import Message


def inner_graphs(node: Message) -> Iterator[Message]:
    """The branches or the body of a node."""
    for attribute in node.messages("attribute", schema.ATTRIBUTE):
        if attribute.parts("g"):
            yield attribute.message("g", schema.GRAPH)


def value_names(graph: Message, field: str) -> list[str]:
    """Of a graph's inputs or outputs."""
    return [value.text("name") for value in graph.messages(field, schema.VALUE)]


def _reads(node: Message) -> Iterator[str]:
    """Its inputs, and every name that is read within it."""
    pending = [node]
    while pending:
        yield from (one := pending.pop()).texts("input")
        for graph in inner_graphs(one):
            yield from value_names(graph, "output")
            pending += graph.messages("node", schema.NODE)


def cut(graph: Message, inputs: Sequence[str], outputs: Sequence[str]) -> Message:
    """The nodes, initializers and inputs that the outputs need, if these inputs are given.

    Raises:
        ValueError: The graph has no tensor of one of the names.
    """
    nodes = list(graph.messages("node", schema.NODE))
    makers = {name: index for index, node in enumerate(nodes) for name in node.texts("output")}
    stored = [tensor.text("name") for tensor in graph.messages("initializer", schema.TENSOR)]
    declared = value_names(graph, "input")
    check_tensor_names([*inputs, *outputs], {*makers, *stored, *declared} - {""})

    needed, kept, pending = {"", *inputs}, set(), list(outputs)
    while pending:
        name = pending.pop()
        if name not in needed and name in makers and makers[name] not in kept:
            kept.add(makers[name])
            pending += _reads(nodes[makers[name]])
        needed.add(name)

    def parts(field: str, names: list[str]) -> list[memoryview]:
        return [
            part for part, name in zip(graph.parts(field), names, strict=True) if name in needed
        ]

    return graph.with_parts(
        node=[graph.parts("node")[index] for index in sorted(kept)],
        initializer=parts("initializer", stored),
        input=parts("input", declared),
    )
