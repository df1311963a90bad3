"""The structure of a stored graph: the order of its nodes, their branches, and patterns in it."""

from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from convolt.tf1.files.graph_defs import GraphDef, NodeDef

SWITCHES, MERGES = ("Switch", "RefSwitch"), ("Merge", "RefMerge")
# Far more than the parts of any split. An op gets a tensor for each port up to its last.
MAX_PORTS = 4096


class Output(NamedTuple):
    """A stored tensor."""

    node: str
    port: int = 0

    @classmethod
    def named(cls, name: str) -> "Output":
        """From "node" or "node:port"."""
        node, colon, port = name.partition(":")
        if colon and not (port.isdecimal() and len(port) < 8 and int(port) < MAX_PORTS):
            raise ValueError(f"{name!r} is not the name of a tensor")
        return cls(node, int(port or 0))

    def __str__(self) -> str:
        return f"{self.node}:{self.port}"


def data_inputs(node: NodeDef) -> list[Output]:
    """The tensors that a node reads."""
    if node.op == "NextIteration":  # which closes the cycle of a loop
        return []
    return [Output.named(name) for name in node.input if not name.startswith("^")]


def control_inputs(node: NodeDef) -> list[str]:
    """The nodes that must run before it."""
    return [name[1:] for name in node.input if name.startswith("^")]


def _earlier_nodes(node: NodeDef) -> list[str]:
    return [x.node for x in data_inputs(node)] + control_inputs(node)


class StoredGraph:
    """A `GraphDef` whose nodes have different names, and inputs that exist."""

    def __init__(self, graph_def: GraphDef) -> None:
        self.has_scalar_placeholders = graph_def.has_scalar_placeholders
        self.nodes: dict[str, NodeDef] = {}
        for node in graph_def.node:
            if self.nodes.setdefault(node.name, node) is not node:
                raise ValueError(f"two nodes are named {node.name!r}")
        self.ports: dict[str, int] = {}
        """For each node that another one waits for, the number of outputs up to the last read."""
        for node in graph_def.node:
            for name, port in [*data_inputs(node), *((x, -1) for x in control_inputs(node))]:
                if name not in self.nodes:
                    raise ValueError(f"{node.name} reads {name!r}, but no node has that name")
                self.ports[name] = max(self.ports.get(name, 0), port + 1)
        self._branches: dict[str, dict[Output, tuple[bool, Output]]] = {}

    def in_order(self, ends: Iterable[str]) -> Iterator[NodeDef]:
        """Yields these nodes and all before them, each after its inputs."""
        done: set[str] = set()
        path: dict[str, Iterator[str]] = {"": iter(ends)}  # each with the inputs that are left
        while path:
            name, waiting = next(reversed(path.items()))
            earlier = next((one for one in waiting if one not in done), None)
            if earlier is None:
                del path[name]
                if path:
                    done.add(name)
                    self._note_branches(self.nodes[name])
                    yield self.nodes[name]
            elif earlier in path:
                raise ValueError(f"{earlier} is part of a cycle")
            else:
                path[earlier] = iter(_earlier_nodes(self.nodes[earlier]))

    def source(self, output: Output) -> Output:
        """The tensor that a chain of identities passes on."""
        for _ in self.nodes:
            node = self.nodes[output.node]
            if node.op != "Identity" or not (inputs := data_inputs(node)):
                break
            output = inputs[0]
        return output

    def branches(self, output: Output) -> dict[Output, tuple[bool, Output]]:
        """The conditions under which a tensor exists, once `in_order` has reached it.

        For the source of each there is the value that it must have, and the tensor that a switch
        reads for it.
        """
        node = self.nodes[output.node]
        if node.op not in SWITCHES or len(inputs := data_inputs(node)) != 2:
            return self._branches[node.name]
        return self._branches[node.name] | {self.source(inputs[1]): (output.port == 1, inputs[1])}

    def _note_branches(self, node: NodeDef) -> None:
        found = [self.branches(x) for x in data_inputs(node)]
        if node.op in MERGES:
            split = self._splitting_conditions(node)
            found = [{key: one[key] for key in one if key not in split} for one in found]
        found += [self._branches[name] for name in control_inputs(node)]
        self._branches[node.name] = {key: value for one in found for key, value in one.items()}

    def _splitting_conditions(self, merge: NodeDef) -> list[Output]:
        if len(inputs := data_inputs(merge)) != 2:
            return []
        first, second = map(self.branches, inputs)
        return [key for key in first if key in second and first[key][0] != second[key][0]]

    def choice(self, merge: NodeDef) -> list[Output]:
        """The condition of a `Merge`, its input if that holds, and its other input."""
        if not (conditions := self._splitting_conditions(merge)):
            raise ValueError("it does not join the two branches of a condition")
        first, second = data_inputs(merge)
        holds, condition = self.branches(first)[conditions[0]]
        return [condition, first, second] if holds else [condition, second, first]

    def dilated_convolution(
        self, node: NodeDef, replaced: Container[Output]
    ) -> tuple[str, list[Output]] | None:
        """The convolution's op and all inputs, if the node ends TensorFlow's form of a dilation.

        That moves the pixels between the taps into the batch, convolves, and moves them back.
        """
        if node.op != "BatchToSpaceND" or len(last := data_inputs(node)) != 3:
            return None
        conv = self.nodes[last[0].node]
        if conv.op not in ("Conv2D", "DepthwiseConv2dNative") or len(data_inputs(conv)) != 2:
            return None
        blocks, weight = data_inputs(conv)
        first = self.nodes[blocks.node]
        if first.op != "SpaceToBatchND" or len(inputs := data_inputs(first)) != 3:
            return None
        is_plain = (
            conv.attr.get("padding") == "VALID"
            and conv.attr.get("data_format", "NHWC") == "NHWC"
            and conv.attr.get("strides") == conv.attr.get("dilations", [1] * 4) == [1] * 4
        )
        rates: Any = [self.nodes[x.node].attr.get("value") for x in (inputs[1], last[1])]
        has_one_rate = np.shape(rates[0]) == (2,) and np.array_equal(*rates)
        if not (is_plain and has_one_rate) or last[0] in replaced or blocks in replaced:
            return None
        return conv.op, [*inputs, weight, last[2]]
