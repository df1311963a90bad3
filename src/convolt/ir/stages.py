"""Cuts a graph where shapes come to depend on values.

The *fixed* part has all its sizes, and is compiled. The rest runs *eagerly*, op by op, but for its
layers. Those and all between them form *sections*, which are compiled for the shapes that come.
"""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from convolt.arrays import Array
from convolt.ir.deferred import Deferred, RunTimeBuilder
from convolt.ir.node import Node, NotKnownError
from convolt.ir.ops.convolution import WeightedOp, WeightGradient
from convolt.ir.ops.dynamic import Dynamic
from convolt.ir.ops.pooling import Pool
from convolt.ir.ops.quantization import IntegerLayer
from convolt.ir.ops.recurrent import Recurrence
from convolt.ir.ops.sources import Placeholder
from convolt.ir.walk import walk

# Enough for the region of a resized image, and for two paddings on each of 32 axes.
_MOST_FLOATS, _MOST_INTEGERS = 8, 64


class Section(NamedTuple):
    """Nodes that are compiled together, by what they read and by those that others read."""

    inputs: list[Node]
    outputs: list[Node]


SectionCompiler = Callable[[Section], Callable[..., Sequence[Array]]]
"""Makes the function that runs a section."""


def computed_nodes(outputs: Iterable[Node], given: Container[Node] = ()) -> list[Node]:
    """Each node that is neither given nor a constant, after its inputs."""

    def is_there(node: Node) -> bool:
        return node.value is not None or node in given

    return [node for node in walk(outputs, is_there) if not is_there(node)]


def downstream(nodes: Sequence[Node], seeds: Iterable[Node]) -> set[Node]:
    """The seeds, and those of the nodes that depend on one. The nodes come after their inputs."""
    found = set(seeds)
    if found:
        found.update(node for node in nodes if not found.isdisjoint(node.inputs))
    return found


def eager_nodes(nodes: Sequence[Node]) -> set[Node]:
    """Those of a specialized graph's nodes that are not in its fixed part."""
    return downstream(nodes, (x for x in nodes if isinstance(x.op, Dynamic | Deferred)))


def is_layer(node: Node) -> bool:
    """Whether a node has weights or windows, or may turn out to."""
    if isinstance(node.op, Deferred):
        return not isinstance(node.op.build, RunTimeBuilder) or node.op.build.is_layer
    return isinstance(node.op, WeightedOp | WeightGradient | IntegerLayer | Pool | Recurrence)


def shape_settings(nodes: Sequence[Node], eager: Container[Node]) -> set[Node]:
    """The placeholders for whose values it pays to compile: a few numbers that decide shapes.

    Where no layer follows such a shape, it is left to the run, so that a new value costs nothing.
    """
    settings: set[Node] = set()
    layers = set(filter(is_layer, nodes))
    for node in nodes:
        is_first_to_wait = node in eager and not any(x in eager for x in node.inputs)
        if not (is_first_to_wait and isinstance(node.op, Deferred)):
            continue
        try:
            node.op.build(*node.inputs)
        except NotKnownError as error:
            needed = computed_nodes([error.node])
            sources = [x for x in needed if not x.inputs]
            is_setting = all(map(_is_setting, sources)) and layers.isdisjoint(needed)
            if is_setting and (not layers or layers & downstream(nodes, [node])):
                settings.update(sources)
    return settings


def _is_setting(x: Node) -> bool:
    most = _MOST_FLOATS if x.dtype.kind == "f" else _MOST_INTEGERS
    return isinstance(x.op, Placeholder) and not x.dtype.hasobject and math.prod(x.sizes) <= most


def boundary(inside: Sequence[Node]) -> list[Node]:
    """The other nodes that these read, without constants."""
    own = set(inside)
    read = dict.fromkeys(x for node in inside for x in node.inputs)
    return [x for x in read if x not in own and x.value is None]


def schedule(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Node | Section]:
    """The order in which to run these nodes eagerly, with their layers gathered in sections."""
    # No section reaches across a dynamic op, which would cut it in two for each new shape.
    depths: dict[Node, int] = {}
    levels: dict[int, list[Node]] = {}
    for node in nodes:
        depth = max((depths.get(x, 0) for x in node.inputs), default=0)
        depths[node] = depth + isinstance(node.op, Dynamic)
        levels.setdefault(depths[node], []).append(node)

    steps: list[Node | Section] = []
    for _, level in sorted(levels.items()):
        layers = [node for node in level if is_layer(node) and not _lacks_values(node)]
        if not layers:
            steps += level
            continue
        after = downstream(level, layers)
        inside = after.intersection(walk(layers, set(boundary(list(after))).__contains__))
        read = {*outputs, *(x for node in nodes if node not in inside for x in node.inputs)}
        ordered = [node for node in level if node in inside]
        steps += [node for node in level if node not in after]
        steps.append(Section(boundary(ordered), [node for node in ordered if node in read]))
        steps += [node for node in level if node in after and node not in inside]
    return steps


def _lacks_values(node: Node) -> bool:
    """Whether it is still deferred with all sizes known, so that a section would get no further."""
    has_sizes = all(x.shape is not None and None not in x.shape for x in node.inputs)
    return isinstance(node.op, Deferred) and has_sizes
